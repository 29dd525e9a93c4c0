"""Repair and what runs on the machine, with real pods, budgets and controllers."""

from harness.control_plane import EVENTS, PODS
from harness.machines import new_instance, provider_id, timestamp
from harness.processes import until

REPAIR = "fencing.enabled=true,repair.enabled=true,repair.after=1m,admissionPolicy.enabled=true"
APPS = "/apis/apps/v1/namespaces/default"
CONTAINER = {"name": "app", "image": "app"}


def join(machines, aws, rollcall, **labels):
    """One Node for each name, among enough healthy ones that their silence is no outage."""
    ids = {name: new_instance() for name in [*labels, *(f"healthy-{number}" for number in range(5 * len(labels)))]}
    aws.put(*ids.values(), group="workers", launched_at=timestamp(3600))
    rollcall.sweep()
    for name, instance in ids.items():
        machines.join(name, provider_id(instance), labels={"runs": labels.get(name, "nothing")})
    return ids


def start(kubernetes, pod):
    """As a kubelet would. Returns its Node."""
    node = until(lambda: (kubernetes.get(f"{PODS}/{pod}") or {}).get("spec", {}).get("nodeName"))
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    kubernetes.patch(f"{PODS}/{pod}/status", {"status": status})
    return node


def deploy(kubernetes, kind, name, replicas):
    labels = {"app": name}
    apart = [{"labelSelector": {"matchLabels": labels}, "topologyKey": "host"}]
    pod = {"containers": [CONTAINER], "nodeSelector": {"runs": name}}
    pod["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}}
    spec = {
        "replicas": replicas,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    }
    for node in kubernetes.items("/api/v1/nodes"):
        kubernetes.patch(
            f"/api/v1/nodes/{node['metadata']['name']}", {"metadata": {"labels": {"host": node["metadata"]["name"]}}}
        )
    return kubernetes.create(f"{APPS}/{kind}", {"metadata": {"name": name}, "spec": spec})


def hang(machines, *names):
    for name in names:
        machines.silence(name)
        machines.set_ready(name, "Unknown")


def refusal(kubernetes, node):
    return until(lambda: kubernetes.events_of(node).get("NotRepaired"), seconds=240, pause=1)


def test_a_budgets_pods_go_one_at_a_time_and_a_pods_word_and_data_are_kept(
    kubernetes, machines, aws, rollcall, install
):
    ids = join(machines, aws, rollcall, **{f"db-{n}": "db" for n in "abcde"}, job="job", storage="storage")
    deploy(kubernetes, "statefulsets", "db", 3)
    budget = {"maxUnavailable": 1, "selector": {"matchLabels": {"app": "db"}}}
    kubernetes.create(
        "/apis/policy/v1/namespaces/default/poddisruptionbudgets", {"metadata": {"name": "db"}, "spec": budget}
    )
    first, second, _ = [start(kubernetes, f"db-{ordinal}") for ordinal in range(3)]
    machines.run_pod("job", annotations={"karpenter.sh/do-not-disrupt": "true"})
    mounting = CONTAINER | {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    machines.run_pod(
        "storage", {"containers": [mounting], "volumes": [{"name": "data", "hostPath": {"path": "/var/lib/data"}}]}
    )
    release = install(REPAIR)
    for replica in [release.start(), release.start()]:
        replica.await_ready()
    hang(machines, second, first, "job", "storage")

    assert refusal(kubernetes, "job").startswith("do_not_disrupt: ")
    assert "hostPath /var/lib/data" in refusal(kubernetes, "storage")
    assert "PodDisruptionBudget default/db cannot spare" in refusal(kubernetes, second)
    until(aws.terminations)
    rollcall.announce("terminated", ids[first])
    until(lambda: not kubernetes.node(first))
    assert set(aws.terminations()) == {ids[first]}
    start(kubernetes, "db-0")
    until(lambda: set(aws.terminations()) == {ids[first], ids[second]})


def test_a_deployment_under_which_a_third_node_hangs_is_named(kubernetes, machines, aws, rollcall, install):
    ids = join(machines, aws, rollcall, third="leaky")
    # Two repairs as agents would have asked for them, each of a Node that took over from the last.
    for run in [1, 2]:
        takes = {"troubled_since": timestamp(60), "workloads": {"Deployment default/leaky": run}}
        request = {"id": ids[f"healthy-{run}"], "reserve": True, "takes": takes, "weighed_until": timestamp(-60)}
        assert rollcall.post("/v1/clusters/prod/repairs", request)["refused"] is None
    uid = deploy(kubernetes, "deployments", "leaky", 1)["metadata"]["uid"]
    start(kubernetes, until(lambda: kubernetes.items(PODS))[0]["metadata"]["name"])
    install(REPAIR).start().await_ready()
    hang(machines, "third")

    assert refusal(kubernetes, "third").startswith("repeated_hang: ")
    (named,) = until(
        lambda: kubernetes.items(f"{EVENTS}?fieldSelector=involvedObject.uid={uid},reason=SuspectWorkload")
    )
    assert named["message"].startswith(until(lambda: kubernetes.events_of("third").get("SuspectWorkload")))
    assert ("lacks a memory limit" in named["message"], aws.terminations()) == (True, [])
