"""Each way that a machine dies, side by side in one cluster with every level on. There are never two writers."""

import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness.control_plane import ATTACHMENTS, EVENTS, LEASES, NODES, PODS, VOLUMES
from harness.machines import Machines, new_instance, provider_id, timestamp
from harness.manual import blocks, follow
from harness.processes import until
from harness.rollcall import command
from real import images
from real.cluster import NAMESPACE
from real.database import SPARE, Database

REPAIR_AFTER = 120
LEVELS = f"fencing.enabled=true,fencing.stopped=true,repair.enabled=true,repair.after={REPAIR_AFTER}s"
# Stand-ins that never die, so that the deaths here are not an outage, in which nothing is repaired.
BYSTANDERS = 70
POOLS = [
    {"name": "rebooting", "selector": "rebooting", "actions": ["reboot", "terminate"], "escalateAfter": "90s"},
    {"name": "draining", "selector": "draining", "conditions": [{"type": "Ready", "status": "False", "for": "1m"}]},
]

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
def drilled_as_the_manual_says(cluster, machine, database):
    (drill,) = blocks("docs/repair.md", "A live drill")
    access = {"KUBECONFIG": cluster.kubernetes.kubeconfig, "ROLLCALL_ENDPOINT": cluster.account.url}
    done = follow(drill, machine.disk, node=machine.name, **access)
    assert done.returncode == 0, done.stderr
    assert "rollcall/repair=now" in done.stdout
    until(lambda: SPARE in database.writers())
    database.assert_moved_once()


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


def await_reboot(cluster, machine):
    cluster.label(machine.name, "rebooting")
    machine.freeze()
    until(lambda: machine.instance in cluster.account.aws.reboots(), seconds=300, pause=1)
    machine.cut_power()


@scenario()
def hung_with_local_data_and_rebooted(cluster, machine, database):
    (disk := machine.disk / "nvme").mkdir()
    (disk / "rows").write_text("kept")
    here = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [machine.name]}]}]
    spec = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "local": {"path": str(disk)}}
    spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": here}}
    cluster.kubernetes.create(VOLUMES, {"metadata": {"name": "nvme"}, "spec": spec})
    await_reboot(cluster, machine)
    machine.boot()
    time.sleep(120)
    assert_spared(cluster, machine, database)
    assert (disk / "rows").read_text() == "kept"
    assert set(cluster.kubernetes.events_of(machine.name)) == {"NodeSilent", "Repairing"}


@scenario()
def still_hung_after_its_reboot(cluster, machine, database):
    await_reboot(cluster, machine)
    time.sleep(80)
    assert machine.instance not in cluster.account.terminated
    assert_repaired(cluster, machine, database)


@scenario()
def containerd_stopped(cluster, machine, database):
    """Its containers go on writing, and its kubelet cannot stop them."""
    cluster.label(machine.name, "draining")
    machine.send(signal.SIGKILL, "containerd")
    await_event(cluster, machine, "Draining")
    until(lambda: "deletionTimestamp" in cluster.kubernetes.get(database.pod)["metadata"])
    database.await_writes()
    assert_repaired(cluster, machine, database)


@scenario()
def two_of_three_replicas_partitioned(cluster, machine, database):
    kubernetes, machines = cluster.kubernetes, {machine.name: machine}
    machines |= {name: cluster.add(name, group="workers") for name in ["quorum-b", "quorum-c"]}
    for name in machines:
        cluster.label(name, "quorum")
    labels, probe = {"app": "quorum"}, {"exec": {"command": ["busybox", "true"]}, "initialDelaySeconds": 15}
    container = {
        "name": "member",
        "image": images.BUSYBOX,
        "command": ["busybox", "sleep", "9999"],
        "readinessProbe": probe,
    }
    apart = {
        "topologyKey": "kubernetes.io/hostname",
        "maxSkew": 1,
        "whenUnsatisfiable": "DoNotSchedule",
        "nodeTaintsPolicy": "Honor",
    }
    pod = {"nodeSelector": {"quorum": "here"}, "containers": [container]}
    pod["topologySpreadConstraints"] = [apart | {"labelSelector": {"matchLabels": labels}}]
    spec = {
        "replicas": 3,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    }
    kubernetes.create("/apis/apps/v1/namespaces/default/statefulsets", {"metadata": {"name": "quorum"}, "spec": spec})

    def ready_on(ordinal):
        found = kubernetes.get(f"{PODS}/quorum-{ordinal}") or {"status": {}}
        is_ready = any((it["type"], it["status"]) == ("Ready", "True") for it in found["status"].get("conditions", []))
        return is_ready and found["spec"]["nodeName"]

    first, second, _ = [machines[until(lambda n=n: ready_on(n))] for n in range(3)]
    cluster.account.sweep()
    second.set_cable(False)
    first.set_cable(False)
    until(lambda: second.instance in cluster.account.terminated, seconds=420)
    assert first.instance in cluster.account.terminated
    assert ready_on(0) not in (False, first.name)
    assert kubernetes.events_of(second.name)["NotRepaired"].startswith("workload_busy: ")
    until(lambda: ready_on(1) not in (False, second.name))
    database.await_writes()
    assert database.writers() in ([machine.name], [machine.name, SPARE])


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
        cluster.install(
            f"{LEVELS},admissionPolicy.enabled=true,{spread}", "--wait", f"--set-json=repair.pools={json.dumps(POOLS)}"
        )
        yield {name: pool.submit(SCENARIOS[name][0], cluster, *prepared[name]) for name in SCENARIOS}


@pytest.mark.parametrize("name", SCENARIOS)
def test_there_is_one_writer_at_a_time(outcomes, name):
    outcomes[name].result()


@pytest.mark.usefixtures("outcomes")
def test_a_record_outlives_the_node_its_events_and_the_agents_and_has_the_pods_own_downtime(cluster):
    kubernetes, machine = cluster.kubernetes, cluster.add("recorded", group="workers")
    database = Database(cluster, machine)
    cluster.account.describe(machine, console="Out of memory: Killed process 7 (java)")
    cluster.account.sweep()
    # The last heartbeat is all that dates a hang, so a later one is overstated by the time since.
    heartbeat = kubernetes.get(f"{LEASES}/recorded")
    until(lambda: kubernetes.get(f"{LEASES}/recorded") != heartbeat, pause=0.05)
    machine.freeze()
    last_write = database.file.stat().st_mtime
    until(lambda: cluster.readiness("recorded") == "Unknown")
    kubernetes.patch(f"{NODES}/recorded", {"metadata": {"annotations": {"rollcall/repair": "now"}}})
    until(lambda: SPARE in database.writers(), seconds=300, pause=0.05)
    gap = database.file.stat().st_mtime - last_write
    until(lambda: is_gone(cluster, machine) and cluster.account.recoveries("recorded")[0]["ended_at"])

    cluster.helm("uninstall", "rollcall", "--no-hooks")
    kubernetes.delete(f"/api/v1/namespaces/{NAMESPACE}/pods")
    kubernetes.delete(EVENTS)
    why = command("why", "recorded", "--json", ROLLCALL_ENDPOINT=cluster.account.url)
    (record,) = json.loads(why.stdout)["recoveries"]
    (pod,) = record["pods"]
    print(f"recorded: {pod['down_seconds']} s of downtime on record, and {gap:.1f} s between its writes")
    assert {"last_heartbeat", "asked_now", "repaired", "gone", "freed"} <= {step["step"] for step in record["steps"]}
    assert (record["stage"], record["finding"]) == ("recovered", "out of memory: killed java")
    assert (pod["name"], pod["down_seconds"]) == ("recorded-0", pytest.approx(gap, abs=3))
