"""Stopped and hung machines, through the real service."""

import subprocess

from harness.control_plane import NODES, VOLUMES
from harness.machines import marks, new_instance, provider_id, timestamp
from harness.processes import built, until

HOUR = 3600
REPAIR = "fencing.enabled=true,repair.enabled=true,repair.after=1m"


def test_a_stopped_machines_volume_moves_and_its_node_returns_to_service(kubernetes, machines, aws, rollcall, install):
    ids = {name: new_instance() for name in ["stopped", "hibernated", "warned"]}
    aws.put(ids["stopped"], ids["warned"], hibernation=False)
    aws.put(ids["hibernated"], hibernation=True)
    rollcall.sweep()
    machines.join("stopped", provider_id(ids["stopped"]), labels={"runs": "stopped"})
    machines.run_database("stopped")
    sleepers = {}
    for name in ["hibernated", "warned"]:
        machines.join(name, provider_id(ids[name]))
        sleepers[name] = machines.run_pod(name)
    rollcall.warn(ids["warned"], action="hibernate")
    machines.join("spare", provider_id(new_instance()), labels={"runs": "stopped"})
    for name in ids:
        machines.silence(name)
    # As the cloud controller does.
    kubernetes.patch(f"{NODES}/stopped", {"spec": {"taints": [{"key": "shutdown", "effect": "NoSchedule"}]}})
    rollcall.announce("stopped", *ids.values())
    replica = install("fencing.enabled=true,fencing.stopped=true").start()

    until(lambda: ("stopped", "spare") in machines.attached())
    assert "The Node is kept" in until(lambda: kubernetes.events_of("stopped").get("Fenced"))
    for name, sleeper in sleepers.items():
        assert "hibernate" in until(lambda name=name: kubernetes.events_of(name).get("NotFenced"))
        assert (machines.pod_uid(name), marks(kubernetes.node(name))) == (sleeper, [])
    until(lambda: replica.metrics()['rollcall_silent_nodes{state="stopped"}'] == 3)
    assert kubernetes.node("stopped")["spec"]["unschedulable"]

    machines.resume("stopped")
    until(lambda: marks(kubernetes.node("stopped")) == [])
    assert "unschedulable" not in kubernetes.node("stopped")["spec"]


def test_a_hung_machine_is_terminated_and_each_refusal_reaches_its_node(kubernetes, machines, aws, rollcall, install):
    ids = {name: new_instance() for name in ["hung", "protected", "local", "cordoned"]}
    healthy = {f"healthy-{number}": new_instance() for number in range(16)}
    old = {"group": "workers", "launched_at": timestamp(HOUR)}
    aws.put(*ids.values(), *healthy.values(), **old)
    aws.put(ids["hung"], failed_checks=["system"], **old)
    aws.put(ids["protected"], is_protected=True, **old)
    rollcall.sweep()
    for name, instance in (ids | healthy).items():
        machines.join(name, provider_id(instance), labels={"disk": name})
    kubernetes.patch(f"{NODES}/cordoned", {"spec": {"unschedulable": True}})
    on_node = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "disk", "operator": "In", "values": ["local"]}]}]}
    disk = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "local": {"path": "/disk"}}
    kubernetes.create(
        VOLUMES,
        {"metadata": {"name": "nvme"}, "spec": disk | {"nodeAffinity": {"required": on_node}}},
    )
    install(REPAIR).start().await_ready()

    for name in ids:
        machines.silence(name)
        machines.set_ready(name, "Unknown")
    assert "its host has failed" in until(lambda: kubernetes.events_of("hung").get("NodeSilent"))
    rollcall.sweep()
    until(lambda: "Repairing" in kubernetes.events_of("hung"), seconds=240)
    for name, why in [("protected", "protected: "), ("local", "PersistentVolume nvme"), ("cordoned", "is cordoned")]:
        assert why in until(lambda name=name: kubernetes.events_of(name).get("NotRepaired"))
    assert set(aws.terminations()) - {ids["protected"]} == {ids["hung"]}
    assert "Fencing" not in kubernetes.events_of("hung"), "the fence waits for EC2's word"

    rollcall.announce("terminated", ids["hung"])
    until(lambda: not kubernetes.node("hung"))
    assert rollcall.answer(ids["hung"])["cause"] == "repair"


def join_all(machines, aws, prefix, count, **facts):
    ids = {f"{prefix}-{number}": new_instance() for number in range(count)}
    aws.put(*ids.values(), launched_at=timestamp(HOUR), **facts)
    for name, instance in ids.items():
        machines.join(name, provider_id(instance))
    return ids


def hang(machines, names):
    for name in names:
        machines.silence(name)
        machines.set_ready(name, "Unknown")


def await_word(kubernetes, name, word):
    until(lambda: any(word in message for message in kubernetes.events_of(name).values()), seconds=240, pause=1)


def test_fargate_nodes_do_not_dilute_an_outage(kubernetes, machines, aws, rollcall, install):
    # In groups and zones so small that only the cluster as a whole shows it.
    ids = {f"alone-{number}": new_instance() for number in range(6)}
    for number, (name, instance) in enumerate(ids.items()):
        aws.put(instance, launched_at=timestamp(HOUR), group=name, zone=number % 3)
        machines.join(name, f"aws:///us-west-2{'abc'[number % 3]}/{instance}")
    for name in [f"fargate-ip-10-0-0-{number}" for number in range(40)]:
        machines.join(name, f"aws:///us-west-2a/0a1b/{name}")
    rollcall.sweep()
    install(REPAIR).start().await_ready()
    hang(machines, silent := list(ids)[1:])
    for name in silent:
        await_word(kubernetes, name, "looks like an outage")
    assert aws.terminations() == []


def test_a_silent_pool_a_leftover_node_and_a_labelled_one_are_kept_while_a_hang_is_repaired(
    kubernetes, machines, aws, rollcall, install
):
    pool = join_all(machines, aws, "unmapped", 6, tags={"karpenter.sh/nodepool": "unmapped"})
    ids = join_all(machines, aws, "worker", 46, group="workers")
    machines.join("renamed", provider_id(ids["worker-0"]))
    kubernetes.patch(f"{NODES}/worker-1", {"metadata": {"labels": {"rollcall/skip-fencing": "true"}}})
    rollcall.sweep()
    install(REPAIR).start().await_ready()
    hang(machines, [*pool, "worker-0", "worker-1", "worker-2"])
    words = dict.fromkeys(pool, "looks like an outage") | {"worker-0": "is a leftover", "worker-1": "skip-fencing"}
    for name, word in (words | {"worker-2": "EC2 is terminating"}).items():
        await_word(kubernetes, name, word)
    assert aws.terminations() == [ids["worker-2"]]


def test_repair_needs_fencing_and_a_wait_of_a_minute():
    for flags, why in [(["--repair"], "--fence"), (["--fence", "--repair", "--repair-after=59s"], "at least 1m")]:
        command = [built("rollcall-agent"), "--endpoint=http://127.0.0.1:1", "--cluster=prod", *flags]
        refused = subprocess.run(command, env={}, capture_output=True, text=True, timeout=60)
        assert (refused.returncode, why in refused.stderr) == (2, True)
