"""The record of a recovery, with real controllers making the replacements."""

from harness.control_plane import NODES, PODS
from harness.gateway import Gateway
from harness.machines import new_instance, provider_id
from harness.processes import until


def test_a_refused_record_holds_up_no_fence_and_arrives_whole(kubernetes, machines, aws, rollcall, install):
    aws.put(dead := new_instance(), spare := new_instance())
    rollcall.sweep()
    machines.starts_pods = True
    machines.join("recorded", provider_id(dead), labels={"runs": "recorded"})
    machines.run_database("recorded")
    machines.run_pod("recorded", name="bare")
    labels, pod = {"app": "web"}, {"containers": [{"name": "app", "image": "app"}]}
    spec = {
        "replicas": 2,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    }
    kubernetes.create("/apis/apps/v1/namespaces/default/deployments", {"metadata": {"name": "web"}, "spec": spec})
    until(lambda: len(kubernetes.items(f"{PODS}?fieldSelector=status.phase=Running")) == 4)
    machines.join("spare", provider_id(spare), labels={"runs": "recorded"})

    with Gateway(rollcall) as gateway:
        gateway.forbidden_route = "/v1/clusters/prod/recoveries"
        release = install("fencing.enabled=true", endpoint=gateway.url)
        replicas = [release.start(), release.start()]
        for replica in replicas:
            replica.await_ready()
        machines.silence("recorded")
        rollcall.announce("terminated", dead)
        until(lambda: all(it.metrics()['rollcall_recoveries_total{stage="recovered"}'] for it in replicas))
        assert (kubernetes.get(f"{NODES}/recorded"), rollcall.recoveries("recorded")) == (None, [])
        assert all(replica.get("/readyz").ok for replica in replicas)

        gateway.forbidden_route = None
        (record,) = until(lambda: [it for it in rollcall.recoveries("recorded") if it["pods"]])
    pods = {pod["name"]: pod for pod in record["pods"]}
    assert (record["stage"], record["volumes"], pods.pop("bare")["abandoned"]) == ("recovered", ["recorded"], True)
    assert {pod["replacement"] for pod in pods.values()} == {pod["metadata"]["name"] for pod in kubernetes.items(PODS)}
    assert [pod["down_seconds"] >= 15 for pod in pods.values()] == [True] * 3
