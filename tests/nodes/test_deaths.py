"""Each way that a machine dies, side by side in one cluster with every level on. There are never two writers."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness.control_plane import ATTACHMENTS, NODES
from harness.machines import Machines, new_instance, provider_id, timestamp
from harness.processes import until
from real import images
from real.database import SPARE, Database

REPAIR_AFTER = 120
LEVELS = f"fencing.enabled=true,fencing.stopped=true,repair.enabled=true,repair.after={REPAIR_AFTER}s"
# Stand-ins that never die, so that the deaths here are not an outage, in which nothing is repaired.
BYSTANDERS = 50

SCENARIOS = {}


def scenario(**facts):
    """EC2 says `facts` of its machine, which by default a group would replace."""
    return lambda play: SCENARIOS.setdefault(play.__name__.replace("_", "-"), (play, {"group": "workers"} | facts))


def is_gone(cluster, machine):
    return cluster.kubernetes.node(machine.name) is None


def await_event(cluster, machine, reason):
    until(lambda: reason in cluster.kubernetes.events_of(machine.name), seconds=420, pause=1)


def await_rejoining(cluster, machine):
    until(lambda: cluster.readiness(machine.name) == "True" and not cluster.marks(machine.name), 180, pause=1)


def assert_repaired(cluster, machine, database):
    database.await_move()
    assert machine.instance in cluster.account.terminated
    await_event(cluster, machine, "Repairing")
    until(lambda: is_gone(cluster, machine))


def assert_spared(cluster, machine, database):
    await_rejoining(cluster, machine)
    database.assert_left_alone()
    assert machine.instance not in cluster.account.terminated


def stop(cluster, machine):
    # EC2 takes a while, and its events are dated to the second.
    time.sleep(2)
    cluster.account.describe(machine, state="stopped")


def announce_start(cluster, machine):
    """EC2 dates the launch from the latest start."""
    cluster.account.describe(machine, state="running", launched_at=timestamp())


def start(cluster, machine):
    announce_start(cluster, machine)
    machine.boot()


def assert_rejoins_and_writes_nothing(cluster, machine, database):
    await_rejoining(cluster, machine)
    until(lambda: SPARE in database.writers())
    # Time for its kubelet to start the old pod, if it were going to.
    database.await_writes(40)
    database.assert_moved_once()


@scenario()
def power_cut(cluster, machine, database):
    cluster.account.terminate(machine)
    database.await_move()
    await_event(cluster, machine, "Fenced")
    until(lambda: is_gone(cluster, machine))


@scenario()
def power_cut_under_a_replica(cluster, machine, database):
    assert machine.name in {pod["spec"]["nodeName"] for pod in cluster.agents()}
    cluster.account.terminate(machine)
    database.await_move()
    until(lambda: is_gone(cluster, machine))


@scenario()
def frozen(cluster, machine, database):
    machine.freeze()
    assert_repaired(cluster, machine, database)


@scenario()
def hung_kubelet_with_a_failed_check(cluster, machine, database):
    machine.freeze(only="kubelet")
    cluster.account.describe(machine, failed_checks=["instance"])
    database.await_writes()
    assert_repaired(cluster, machine, database)


@scenario()
def partitioned(cluster, machine, database):
    machine.set_cable(False)
    database.await_writes()
    assert_repaired(cluster, machine, database)


@scenario(group=None)
def partitioned_and_not_to_be_repaired(cluster, machine, database):
    machine.set_cable(False)
    await_event(cluster, machine, "NotRepaired")
    database.assert_left_alone()
    machine.set_cable(True)
    assert_spared(cluster, machine, database)


@scenario(group=None)
def partitioned_and_freed_by_hand(cluster, machine, database):
    """The mistake that the agent must never make, which shows that these tests would notice it."""
    machine.set_cable(False)
    cluster.kubernetes.patch(f"{NODES}/{machine.name}", {"spec": {"unschedulable": True}})
    cluster.kubernetes.delete(database.pod)
    until(lambda: len(database.writers()) > 2)
    with pytest.raises(AssertionError):
        database.assert_moved_once()
    machine.set_cable(True)


@scenario()
def stopped_and_started_after_the_fence(cluster, machine, database):
    machine.cut_power()
    stop(cluster, machine)
    database.await_move()
    await_event(cluster, machine, "Fenced")
    start(cluster, machine)
    assert_rejoins_and_writes_nothing(cluster, machine, database)


@scenario()
def stopped_and_started_during_the_fence(cluster, machine, database):
    """A slow volume keeps the fence open, and a finalizer keeps the old pod where the kubelet sees it."""
    kubernetes = cluster.kubernetes
    spec = {"attacher": "slow.example", "nodeName": machine.name, "source": {"persistentVolumeName": machine.name}}
    kubernetes.create(ATTACHMENTS, {"metadata": {"name": machine.name}, "spec": spec})
    kubernetes.patch(database.pod, {"metadata": {"finalizers": ["example.com/slow"]}})
    machine.cut_power()
    stop(cluster, machine)
    until(lambda: "deletionTimestamp" in kubernetes.get(database.pod)["metadata"])
    until(lambda: kubernetes.node(machine.name)["metadata"]["annotations"].get("rollcall/fencing") == "tainted")
    written = database.file.read_text()
    # So that the pod's successor can only go to the spare.
    kubernetes.patch(f"{NODES}/{machine.name}", {"metadata": {"labels": {machine.name: None}}})
    start(cluster, machine)
    machine.process.printed("Successfully registered node", pause=0.5)
    time.sleep(10)
    assert database.file.read_text() == written
    kubernetes.patch(database.pod, {"metadata": {"finalizers": None}})
    kubernetes.delete(f"{ATTACHMENTS}/{machine.name}")
    assert_rejoins_and_writes_nothing(cluster, machine, database)


@scenario()
def rebooted(cluster, machine, database):
    machine.cut_power()
    until(lambda: cluster.readiness(machine.name) == "Unknown")
    machine.boot()
    time.sleep(REPAIR_AFTER)
    assert_spared(cluster, machine, database)


@scenario(hibernation=True)
def hibernated(cluster, machine, database):
    machine.freeze()
    stop(cluster, machine)
    await_event(cluster, machine, "NodeSilent")
    time.sleep(REPAIR_AFTER - 30)
    announce_start(cluster, machine)
    machine.thaw()
    assert_spared(cluster, machine, database)


@pytest.fixture(scope="module")
def outcomes(cluster):
    def prepare(name):
        hosts_a_replica = name.endswith("under-a-replica")
        machine = cluster.add(name, *[images.ROLLCALL] * hosts_a_replica, **SCENARIOS[name][1])
        return machine, Database(cluster, machine)

    with Machines(cluster.kubernetes, renew_every=8) as bystanders, ThreadPoolExecutor(len(SCENARIOS)) as pool:
        cluster.add(SPARE, images.ROLLCALL)
        prepared = dict(zip(SCENARIOS, pool.map(prepare, SCENARIOS), strict=True))
        for instance in [new_instance() for _ in range(BYSTANDERS)]:
            cluster.account.aws.put(instance, group="workers")
            bystanders.join(instance, provider_id(instance))
        cluster.account.sweep()
        apart = "topologySpreadConstraints[0]"
        spread = f"{apart}.topologyKey=kubernetes.io/hostname,{apart}.maxSkew=1,{apart}.whenUnsatisfiable=DoNotSchedule"
        cluster.install(f"{LEVELS},admissionPolicy.enabled=true,{spread}", "--wait")
        yield {name: pool.submit(SCENARIOS[name][0], cluster, *prepared[name]) for name in SCENARIOS}


@pytest.mark.parametrize("name", SCENARIOS)
def test_there_is_one_writer_at_a_time(outcomes, name):
    outcomes[name].result()
