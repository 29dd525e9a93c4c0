"""`--fence` on a real control plane. The simulation's tests have the cases that are a matter of timing."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

from harness.cloud_controller import CloudController
from harness.control_plane import EVENTS, LEASES, NODES, PODS
from harness.machines import marks, new_instance, provider_id, taints
from harness.processes import until

FENCING = "fencing.enabled=true"
OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"
HOUR = 3600
JOBS = "/apis/batch/v1/namespaces/default/jobs"


def test_a_node_is_held_against_the_cloud_controller_until_its_volumes_have_moved(
    kubernetes, machines, rollcall, install
):
    ids = {name: new_instance() for name in ["plain", "tolerant"]}
    for name, instance in ids.items():
        machines.join(name, provider_id(instance), labels={"runs": name})
        machines.run_database(name, tolerations=[{"operator": "Exists"}] if name == "tolerant" else [])
        machines.join(f"{name}-spare", provider_id(new_instance()), labels={"runs": name})
    machines.run_pod("plain", name="kept", finalizers=["example.com/held"])
    # The scheduler would rather bind to the dead Node, which is emptier.
    machines.run_pod(
        "tolerant-spare", {"containers": [{"name": "a", "image": "a", "resources": {"requests": {"cpu": "1"}}}]}
    )
    for name in ids:
        machines.silence(name)
        machines.set_ready(name, "Unknown")
    rollcall.announce("shutting-down", *ids.values())
    release = install(FENCING)
    replicas = [release.start(), release.start()]
    until(lambda: all("NodeSilent" in kubernetes.events_of(name) for name in ids))

    with CloudController(kubernetes) as cloud:
        cloud.terminated += ids
        until(lambda: all("deletionTimestamp" in kubernetes.node(name)["metadata"] for name in ids))
    rollcall.announce("terminated", *ids.values())

    until(lambda: all((name, f"{name}-spare") in machines.attached() and not kubernetes.node(name) for name in ids))
    assert until(lambda: kubernetes.events_of("plain").get("Fenced")) == (
        "Pods deleted: default/kept, default/plain-0. Volumes released: plain. The Node is deleted. "
        "Pods that remain, as a finalizer can make them: default/kept."
    )
    assert "Fencing" in kubernetes.events_of("plain")
    (why,) = until(lambda: kubernetes.items(f"{EVENTS}?fieldSelector=involvedObject.name=plain-0,reason=NodeFenced"))
    assert ids["plain"] in why["message"]
    assert sum(replica.metrics()["rollcall_time_to_fence_seconds_count"] for replica in replicas) >= 2


def test_every_machine_that_may_be_alive_keeps_its_pods_while_a_dead_one_is_fenced(
    kubernetes, machines, aws, rollcall, install
):
    silent = ["partitioned", "stopped", "shutting-down", "pooled", "marked", "launched", "opted-out", "no-lease"]
    ids = {name: new_instance() for name in ["dead", "renewing", "slow", "absent-just-now", *silent]}
    aws.put(*(instance for name, instance in ids.items() if name != "launched"), group="workers")
    aws.put(ids["stopped"], state="stopped")
    aws.put(ids["pooled"], state="stopped", group="workers", lifecycle="Warmed:Stopped")
    rollcall.sweep()
    aws.script(forget=[ids["absent-just-now"]])
    rollcall.sweep()
    assert rollcall.answer(ids["absent-just-now"])["reason"] == "not_found"
    rollcall.post("/v1/marks", {"ids": [ids["marked"]], "by": "test"})
    rollcall.announce("shutting-down", ids["shutting-down"])
    rollcall.announce("terminated", *(ids[name] for name in ["dead", "renewing", "slow", "opted-out", "no-lease"]))

    machines.join("renewing", provider_id(ids["renewing"]))
    machines.join("absent-just-now", provider_id(ids["absent-just-now"]), alive=False, not_ready_for=60)
    for name in [*silent, "slow", "dead"]:
        annotations = {"rollcall/skip-fencing": "true"} if name == "opted-out" else {}
        machines.join(name, provider_id(ids[name]), alive=False, lease=name != "no-lease", annotations=annotations)
    kubernetes.patch(f"{LEASES}/slow", {"spec": {"leaseDurationSeconds": HOUR}})
    foreign = {
        "fargate-ip-10-0-0-1": "aws:///us-west-2a/0a1b/fargate-ip-10-0-0-1.us-west-2.compute.internal",
        "hybrid": "eks-hybrid:///us-west-2/prod/mi-0abc",
        "other-cloud": f"gce://project/zone/{ids['dead']}",
    }
    for name, provider in foreign.items():
        machines.join(name, provider, alive=False, not_ready_for=2 * HOUR)
    kept = {name: machines.run_pod(name) for name in [*silent, *foreign, "renewing", "slow", "absent-just-now"]}
    replica = install(FENCING).start()

    # Every Lease has been read for as long as the dead one's.
    until(lambda: "Fenced" in kubernetes.events_of("dead"))
    assert {name: machines.pod_uid(name) for name in kept} == kept
    assert [name for name in kept if "rollcall/fencing" in kubernetes.node(name)["metadata"]["annotations"]] == []
    assert "RollcallContradicted" in kubernetes.events_of("renewing")
    assert "skip-fencing" in until(lambda: kubernetes.events_of("opted-out").get("NotFenced"))
    assert "Lease cannot be read" in kubernetes.events_of("no-lease")["NotFenced"]
    assert [kubernetes.events_of(name) for name in foreign] == [{}] * 3
    assert replica.metrics()["rollcall_contradicted_nodes"] == 1


def test_each_step_is_finished_by_the_next_replica_when_one_is_killed_after_it(kubernetes, machines, rollcall, install):
    instance = new_instance()
    machines.join("relay", provider_id(instance), labels={"runs": "relay"}, finalizers=["example.com/held"])
    machines.run_database("relay")
    machines.silence("relay")
    rollcall.announce("terminated", instance)
    release = install(FENCING)

    for step in ["claim", "taint", "delete_pods", "delete_node"]:
        replica = release.start()
        # A slow kill can let a replica take the following step too.
        if not any(f'"action":"{step}"' in earlier.log.read_text() for earlier in release.replicas):
            replica.printed(f'"action":"{step}"', pause=0.002)
        replica.kill()

    release.start()
    until(lambda: kubernetes.node("relay")["metadata"]["annotations"].get("rollcall/fencing") == "done")
    node = kubernetes.node("relay")
    assert (node["metadata"]["finalizers"], "deletionTimestamp" in node["metadata"]) == (["example.com/held"], True)
    assert (machines.database_node("relay"), machines.attachments("relay")) == (None, [])


def test_a_deleted_node_loses_its_pods_only_if_it_was_silent_and_its_attachments_in_any_case(
    kubernetes, machines, rollcall, install
):
    ids = {name: new_instance() for name in ["unreachable", "drained", "reborn"]}
    for name, instance in ids.items():
        machines.join(name, provider_id(instance), labels={"runs": name})
        machines.run_database(name)
    replica = install(FENCING).start()
    replica.await_ready()

    for name in ids:
        machines.silence(name)
    machines.set_ready("unreachable", "Unknown")
    machines.set_ready("reborn", "Unknown")
    for name in ids:
        kubernetes.delete(f"{NODES}/{name}")
    machines.join("reborn", provider_id(new_instance()), alive=False)
    rollcall.announce("terminated", *ids.values())

    assert until(lambda: kubernetes.events_of("drained").get("Fenced")).startswith(
        "Pods deleted: none. Volumes released: drained."
    )
    assert "Volumes released: unreachable." in until(lambda: kubernetes.events_of("unreachable").get("Fenced"))
    assert not any("deletionTimestamp" in found["metadata"] for found in machines.attachments("reborn"))
    assert (bool(machines.pod_uid("reborn-0")), kubernetes.events_of("reborn")) == (True, {})


def test_a_volume_moves_although_karpenter_deleted_its_node_first(kubernetes, machines, rollcall, install):
    instance = new_instance()
    machines.join("spot", provider_id(instance), labels={"runs": "spot"}, finalizers=["karpenter.sh/termination"])
    machines.run_database("spot")
    machines.join("spot-spare", provider_id(new_instance()), labels={"runs": "spot"})
    replica = install(f"{FENCING},admissionPolicy.enabled=true").start()
    replica.await_ready()
    machines.silence("spot")
    kubernetes.delete(f"{NODES}/spot")
    rollcall.announce("shutting-down", instance)
    machines.set_ready("spot", "Unknown")
    until(lambda: "NodeSilent" in kubernetes.events_of("spot"))
    kubernetes.patch(f"{NODES}/spot", {"metadata": {"finalizers": None}})
    rollcall.announce("terminated", instance)

    until(lambda: ("spot", "spot-spare") in machines.attached())
    assert replica.metrics()['rollcall_actions_total{action="stand_in",outcome="done"}'] == 1
    until(lambda: not kubernetes.node("spot"))


def test_a_job_that_ignores_disruptions_goes_on_and_its_node_is_cordoned_with_the_taint(
    kubernetes, machines, rollcall, install
):
    instance = new_instance()
    machines.join("batch", provider_id(instance))
    pod = {
        "restartPolicy": "Never",
        "tolerations": [{"operator": "Exists"}],
        "containers": [{"name": "a", "image": "a"}],
    }
    ignoring = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}
    spec = {"backoffLimit": 0, "podFailurePolicy": ignoring, "template": {"spec": pod}}
    kubernetes.create(JOBS, {"metadata": {"name": "batch"}, "spec": spec})
    (first,) = until(lambda: kubernetes.items(f"{PODS}?fieldSelector=spec.nodeName=batch"))
    kubernetes.patch(f"{PODS}/{first['metadata']['name']}/status", {"status": {"phase": "Running"}})
    machines.join("batch-spare", provider_id(new_instance()))
    changes = kubernetes.watch(NODES)
    machines.silence("batch")
    rollcall.announce("terminated", instance)
    install(FENCING).start()

    until(lambda: kubernetes.items(f"{PODS}?fieldSelector=spec.nodeName=batch-spare"))
    assert "failed" not in kubernetes.get(f"{JOBS}/batch")["status"]
    tainted = next(change["object"] for change in changes if OUT_OF_SERVICE in taints(change["object"]))
    assert tainted["spec"]["unschedulable"], "or the autoscaler would take it as its group's template"


def test_a_fence_that_release_0_3_began_is_finished(kubernetes, machines, rollcall, install):
    ids = {phase: new_instance() for phase in ["claimed", "tainted"]}
    for phase, instance in ids.items():
        annotations = {"rollcall/fencing": phase}
        machines.join(
            phase,
            provider_id(instance),
            labels={"runs": phase},
            annotations=annotations,
            finalizers=["rollcall/fencing"],
        )
        machines.run_database(phase)
        machines.join(f"{phase}-spare", provider_id(new_instance()), labels={"runs": phase})
        machines.silence(phase)
    contents = {"pods": ["default/freed-already"], "pod_count": 1, "volumes": {"0": "tainted"}}
    taint = {"key": OUT_OF_SERVICE, "value": "rollcall", "effect": "NoExecute"}
    annotated = {"annotations": {"rollcall/freeing": json.dumps(contents)}}
    kubernetes.patch(f"{NODES}/tainted", {"metadata": annotated, "spec": {"taints": [taint]}})
    rollcall.announce("terminated", *ids.values())
    install(FENCING).start()

    until(lambda: all((name, f"{name}-spare") in machines.attached() and not kubernetes.node(name) for name in ids))
    assert kubernetes.events_of("tainted")["Fenced"].startswith("Pods deleted: default/freed-already. Volumes released")


def test_a_renewal_takes_off_the_agents_own_taint_and_no_other(kubernetes, machines, rollcall, install):
    instance = new_instance()
    machines.join("revived", provider_id(instance), annotations={"rollcall/fencing": "tainted"})
    own, others = [{"key": key, "value": "rollcall", "effect": "NoExecute"} for key in [OUT_OF_SERVICE, "other"]]
    kubernetes.patch(f"{NODES}/revived", {"spec": {"taints": [own, others]}})
    rollcall.announce("terminated", instance)
    install(FENCING).start()
    until(lambda: marks(kubernetes.node("revived")) == ["other"])


def test_absence_fences_only_an_old_silence_and_an_unlisted_suspect_only_if_asked(
    kubernetes, machines, aws, rollcall, install
):
    known, absent, namesake = new_instance(), new_instance(), new_instance()
    aws.put(known, absent)
    aws.put(namesake, address="10.1.0.1")
    rollcall.sweep()
    aws.script(forget=[absent])
    aws.put(namesake, state="terminated")
    rollcall.sweep()
    machines.join("known", provider_id(known))
    machines.join("absent", provider_id(absent), alive=False, not_ready_for=600)
    machines.join("unlisted", provider_id(new_instance()), alive=False, not_ready_for=2 * HOUR)
    machines.join("ip-10-1-0-1.ec2.internal", "", alive=False, not_ready_for=2 * HOUR)

    cautious = install(FENCING).start()
    until(lambda: not kubernetes.node("absent") and "WouldFence" in kubernetes.events_of("unlisted"))
    suspects = [cautious.metrics()[f'rollcall_suspect_nodes{{kind="{kind}"}}'] for kind in ["unlisted", "name"]]
    assert suspects == [1, 1]
    assert marks(kubernetes.node("unlisted")) == []

    install(f"{FENCING},fencing.unlisted=true").start()
    until(lambda: not kubernetes.node("unlisted"))
    assert marks(kubernetes.node("ip-10-1-0-1.ec2.internal")) == []
    assert list(kubernetes.events_of("ip-10-1-0-1.ec2.internal")) == ["InstanceSuspect"]


def test_a_crowd_of_deaths_all_end_although_two_replicas_race(kubernetes, machines, rollcall, install):
    ids = {f"crowd-{number}": new_instance() for number in range(200)}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: machines.join(name, provider_id(ids[name]), alive=False), ids))
        list(pool.map(machines.run_pod, list(ids)[::4]))
    changes, was_tainted = kubernetes.watch(NODES), {}

    def follow():
        for change in changes:
            if change["type"] == "DELETED":
                was_tainted[change["object"]["metadata"]["name"]] = OUT_OF_SERVICE in taints(change["object"])
            if len(was_tainted) == len(ids):
                return

    threading.Thread(target=follow, daemon=True).start()
    rollcall.announce("terminated", *ids.values())
    release = install(FENCING)
    replicas = [release.start(), release.start()]

    until(lambda: len(was_tainted) == len(ids), seconds=600, pause=1)
    assert all(was_tainted.values())
    assert kubernetes.items(PODS) == []
    claims = 'rollcall_actions_total{action="claim",outcome="done"}'
    assert all(replica.metrics()[claims] > 0 for replica in replicas), "they did race"
