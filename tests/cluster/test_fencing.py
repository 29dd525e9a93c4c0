"""`--fence`: a dead Node's pods and volumes are freed, and a live machine's never are."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from harness.control_plane import LEASES, NODES, PODS
from harness.machines import new_instance, provider_id, taints
from harness.processes import until

FENCING = "fencing.enabled=true"
OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"
HOUR = 3600

# A poll and the two reads of a Lease, after which an agent that was going to act has begun to.
TIME_TO_ACT = 28


def is_untouched(node):
    annotations = node["metadata"].get("annotations", {})
    return OUT_OF_SERVICE not in taints(node) and "rollcall/fencing" not in annotations


def test_a_dead_nodes_pod_and_volume_are_freed_while_every_live_machine_keeps_its_pods(
    kubernetes, machines, aws, rollcall, install
):
    silent = ["partitioned", "stopped", "shutting-down", "pooled", "marked", "launched", "opted-out", "no-lease"]
    ids = {name: new_instance() for name in ["dead", "spare", "renewing", "reborn", "absent-just-now", *silent]}
    aws.put(*(instance for name, instance in ids.items() if name != "launched"), group="workers")
    aws.put(ids["stopped"], state="stopped")
    aws.put(ids["pooled"], state="stopped", group="workers", lifecycle="Warmed:Stopped")
    rollcall.sweep()

    machines.join("dead", provider_id(ids["dead"]), labels={"runs": "dead"})
    first_pod = machines.run_database("dead")
    machines.join("spare", provider_id(ids["spare"]), labels={"runs": "dead"})
    for name in ["renewing", "reborn"]:
        machines.join(name, provider_id(ids[name]))
    machines.join("absent-just-now", provider_id(ids["absent-just-now"]), alive=False, not_ready_for=60)
    for name in silent:
        annotations = {"rollcall/skip-fencing": "true"} if name == "opted-out" else {}
        machines.join(name, provider_id(ids[name]), alive=False, lease=name != "no-lease", annotations=annotations)
    foreign = {
        "fargate-ip-10-0-0-1": "aws:///us-west-2a/0a1b/fargate-ip-10-0-0-1.us-west-2.compute.internal",
        "hybrid": "eks-hybrid:///us-west-2/prod/mi-0abc",
        "other-cloud": f"gce://project/zone/{ids['dead']}",
    }
    for name, provider in foreign.items():
        machines.join(name, provider, alive=False, not_ready_for=2 * HOUR)
    kept = {name: machines.run_pod(name) for name in [*silent, *foreign, "renewing", "absent-just-now"]}
    release = install(FENCING)
    replicas = [release.start(), release.start()]
    for replica in replicas:
        replica.await_ready()

    machines.silence("dead")
    machines.silence("reborn")
    aws.script(forget=[ids["absent-just-now"]])
    rollcall.sweep()
    assert rollcall.answer(ids["absent-just-now"])["reason"] == "not_found"
    rollcall.post("/v1/marks", {"ids": [ids["marked"]], "by": "test"})
    rollcall.announce("shutting-down", ids["shutting-down"])
    rollcall.warn(ids["dead"])
    rollcall.announce("terminated", *(ids[name] for name in ["dead", "renewing", "reborn", "opted-out", "no-lease"]))
    until(lambda: "InstanceGone" in kubernetes.events_of("reborn"))
    kubernetes.delete(f"{NODES}/reborn")
    machines.join("reborn", provider_id(new_instance()), alive=False)
    kept["reborn"] = machines.run_pod("reborn")

    until(lambda: machines.database_node("dead") == "spare" and not kubernetes.node("dead"))
    assert machines.pod_uid("dead-0") != first_pod
    assert machines.attachments("dead") == []
    until(lambda: machines.attachments("spare"))
    assert "Cause: spot_interruption" in until(lambda: kubernetes.events_of("dead").get("InstanceGone"))
    until(lambda: "Fenced" in kubernetes.events_of("dead"))

    time.sleep(10)
    assert {name: machines.pod_uid(name) for name in kept} == kept
    assert [name for name in kept if not is_untouched(kubernetes.node(name))] == []
    assert "RollcallContradicted" in kubernetes.events_of("renewing")
    assert "skip-fencing" in kubernetes.events_of("opted-out")["NotFenced"]
    assert "Lease cannot be read" in kubernetes.events_of("no-lease")["NotFenced"]
    assert [kubernetes.events_of(name) for name in foreign] == [{}] * 3
    metrics = [replica.metrics() for replica in replicas]
    assert [found["rollcall_contradicted_nodes"] for found in metrics] == [1, 1]
    assert sum(found["rollcall_time_to_fence_seconds_count"] for found in metrics) >= 1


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
    until(lambda: kubernetes.node("relay")["metadata"]["annotations"]["rollcall/fencing"] == "done")
    node = kubernetes.node("relay")
    assert (node["metadata"]["finalizers"], "deletionTimestamp" in node["metadata"]) == (["example.com/held"], True)
    assert (machines.database_node("relay"), machines.attachments("relay")) == (None, [])


def test_what_a_deleted_node_left_is_freed_and_a_contradicted_fence_is_undone(kubernetes, machines, rollcall, install):
    deleted, revived = new_instance(), new_instance()
    machines.join("deleted", provider_id(deleted), labels={"runs": "deleted"})
    first_pod = machines.run_database("deleted")
    machines.join("revived", provider_id(revived), annotations={"rollcall/fencing": "tainted"})
    own, others = [{"key": key, "value": "rollcall", "effect": "NoExecute"} for key in [OUT_OF_SERVICE, "other"]]
    kubernetes.patch(f"{NODES}/revived", {"spec": {"taints": [own, others]}})
    replica = install(FENCING).start()
    replica.await_ready()

    machines.silence("deleted")
    kubernetes.patch(f"{NODES}/deleted/status", {"status": {"conditions": [{"type": "Ready", "status": "False"}]}})
    rollcall.announce("terminated", deleted, revived)
    kubernetes.delete(f"{NODES}/deleted")
    until(lambda: not kubernetes.get(f"{LEASES}/deleted"))

    until(lambda: not machines.attachments("deleted") and machines.pod_uid("deleted-0") != first_pod)
    assert replica.metrics()['rollcall_actions_total{action="delete_pods",outcome="done"}'] == 1
    until(lambda: is_untouched(kubernetes.node("revived")))
    assert "other" in taints(kubernetes.node("revived"))


def test_nothing_is_fenced_while_rollcall_is_down_and_the_pod_stays_live(kubernetes, machines, rollcall, install):
    instance = new_instance()
    machines.join("waiting", provider_id(instance), alive=False)
    pod = machines.run_pod("waiting")
    rollcall.announce("terminated", instance)
    replica = install(FENCING).start()
    until(lambda: "InstanceGone" in kubernetes.events_of("waiting"))

    rollcall.kill()
    time.sleep(TIME_TO_ACT)
    assert is_untouched(kubernetes.node("waiting"))
    assert machines.pod_uid("waiting") == pod
    assert (replica.get("/healthz").status_code, replica.get("/readyz").status_code) == (200, 503)
    assert len(replica.logged("ERROR")) == 1

    rollcall.start()
    until(lambda: not kubernetes.node("waiting"))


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
    assert is_untouched(kubernetes.node("unlisted"))

    install(f"{FENCING},fencing.unlisted=true").start()
    until(lambda: not kubernetes.node("unlisted"))
    assert is_untouched(kubernetes.node("ip-10-1-0-1.ec2.internal"))
    assert list(kubernetes.events_of("ip-10-1-0-1.ec2.internal")) == ["InstanceSuspect"]


def test_a_thousand_deaths_all_end_within_the_limit_although_two_replicas_race(kubernetes, machines, rollcall, install):
    limit, ids = 20, {f"crowd-{number}": new_instance() for number in range(1000)}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: machines.join(name, provider_id(ids[name]), alive=False), ids))
        list(pool.map(machines.run_pod, list(ids)[::10]))
    changes, left, tainted, counts = kubernetes.watch(NODES), set(ids), set(), []

    def count_fences():
        for change in changes:
            name = change["object"]["metadata"]["name"]
            if change["type"] == "DELETED":
                counts.append(len(tainted) if name in tainted else "deleted without a taint")
                tainted.discard(name)
                left.discard(name)
            elif OUT_OF_SERVICE in taints(change["object"]):
                tainted.add(name)
            if not left:
                return

    threading.Thread(target=count_fences, daemon=True).start()
    rollcall.announce("terminated", *ids.values())
    release = install(f"{FENCING},fencing.max={limit}")
    replicas = [release.start(), release.start()]

    until(lambda: not left, seconds=900, pause=1)
    assert "deleted without a taint" not in counts
    assert 1 < max(counts) <= limit
    assert kubernetes.items(PODS) == []
    deletions = 'rollcall_actions_total{action="delete_node",outcome="done"}'
    assert all(replica.metrics()[deletions] > 0 for replica in replicas), "they did race"
