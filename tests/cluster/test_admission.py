"""The chart's admission policy, enforced by a real API server."""

import pytest
from harness.control_plane import NODES, Kubernetes
from harness.processes import until
from harness.rollcall import kubectl, render

NODE = f"{NODES}/guarded"
THEIRS = {"key": "dedicated", "value": "storage", "effect": "NoSchedule"}
OURS = {"key": "node.kubernetes.io/out-of-service", "value": "rollcall", "effect": "NoExecute"}
OWNER = {"apiVersion": "v1", "kind": "Namespace", "name": "gone", "uid": "0"}


def annotated(key, value="true"):
    return {"metadata": {"annotations": {key: value}}}


@pytest.fixture(scope="module")
def agent(kubernetes):
    """A client with the agent's account."""
    values = "endpoint=https://api.example,cluster=prod,replicas=0,serviceAccount.name=confined"
    objects = render("confined", f"{values},fencing.enabled=true,admissionPolicy.enabled=true")
    applied = kubectl(kubernetes, "apply", "-f", "-", objects=objects)
    assert applied.returncode == 0, applied.stderr
    token = kubernetes.create("/api/v1/namespaces/kube-system/serviceaccounts/confined/token", {"spec": {}})
    (kubernetes.folder / "confined").mkdir()
    agent = Kubernetes(kubernetes.url, token["status"]["token"], kubernetes.folder / "confined")

    metadata = {"name": "guarded", "finalizers": ["example.com/theirs"], "annotations": {"theirs": "true"}}
    room = {"cpu": "2", "pods": "110"}
    kubernetes.create(NODES, {"metadata": metadata, "status": {"capacity": room, "allocatable": room}})
    until(lambda: "Rollcall's agent" in agent.request("DELETE", f"{NODE}?dryRun=All").text)
    yield agent
    kubernetes.patch(NODE, {"metadata": {"finalizers": None}})
    kubernetes.delete(NODE)


def attempt(kubernetes, agent, path, patch):
    """Starts from the same Node each time, whatever Kubernetes' own controllers have done to it."""

    def undisturbed():
        version = kubernetes.patch(NODE, {"spec": {"taints": [THEIRS]}})["metadata"]["resourceVersion"]
        guarded = patch | {"metadata": patch.get("metadata", {}) | {"resourceVersion": version}}
        reply = agent.request("PATCH", f"{NODE}{path}?dryRun=All", guarded)
        return reply.status_code != 409 and [reply]

    return until(undisturbed)[0]


@pytest.mark.parametrize(
    ("path", "patch"),
    [
        ("", annotated("rollcall/fencing", "claimed")),
        ("", annotated("k8s.io/cluster-autoscaler-enabled", "false")),
        ("", {"spec": {"taints": [THEIRS, OURS]}}),
        ("", annotated("rollcall/cordoned") | {"spec": {"unschedulable": True}}),
        ("", {"metadata": {"finalizers": ["example.com/theirs", "rollcall/fencing"]}}),
        ("/status", {"status": {"allocatable": {"pods": "0"}}}),
    ],
)
def test_it_may_make_its_own_marks(kubernetes, agent, path, patch):
    reply = attempt(kubernetes, agent, path, patch)
    assert reply.ok, reply.text


@pytest.mark.parametrize(
    ("path", "patch"),
    [
        ("", annotated("rollcall/skip-fencing")),
        ("", annotated("theirs", None)),
        ("", annotated("theirs", "false")),
        ("", {"metadata": {"labels": {"role": "trusted"}}}),
        ("", {"metadata": {"finalizers": None}}),
        ("", {"metadata": {"ownerReferences": [OWNER]}}),
        ("", {"spec": {"taints": [OURS]}}),
        ("", {"spec": {"taints": [THEIRS, OURS | {"value": "other"}]}}),
        ("", {"spec": {"unschedulable": True}}),
        ("/status", {"metadata": {"labels": {"role": "trusted"}}}),
        ("/status", {"status": {"allocatable": {"cpu": "0"}}}),
        ("/status", {"status": {"addresses": [{"type": "InternalIP", "address": "192.0.2.1"}]}}),
    ],
)
def test_it_may_change_nothing_else(kubernetes, agent, path, patch):
    assert "Rollcall's agent may change only" in attempt(kubernetes, agent, path, patch).text
    assert kubernetes.request("PATCH", f"{NODE}{path}?dryRun=All", patch).ok, "nobody else is confined"


@pytest.mark.parametrize(("phase", "is_allowed"), [(None, False), ("claimed", False), ("tainted", True)])
def test_it_may_delete_only_a_node_that_it_has_tainted(kubernetes, agent, phase, is_allowed):
    kubernetes.patch(NODE, annotated("rollcall/fencing", phase))
    assert agent.request("DELETE", f"{NODE}?dryRun=All").ok == is_allowed


def test_it_may_neither_lift_nor_adopt_another_cordon(kubernetes, agent):
    kubernetes.patch(NODE, {"spec": {"unschedulable": True}})
    for patch in [{"spec": {"unschedulable": False}}, annotated("rollcall/cordoned")]:
        assert "only its own cordon" in attempt(kubernetes, agent, "", patch).text


@pytest.mark.parametrize(
    ("metadata", "more"),
    [
        ({}, {}),
        ({"annotations": {}}, {}),
        ({"labels": {"role": "trusted"}}, {}),
        ({}, {"spec": {}}),
        ({}, {"spec": {"unschedulable": True, "providerID": "aws:///us-west-2a/i-0123abcd"}}),
        ({}, {"status": {"addresses": [{"type": "InternalIP", "address": "192.0.2.1"}]}}),
    ],
)
def test_it_may_create_only_a_stand_in(agent, metadata, more):
    own = {"name": "stand-in", "annotations": {"rollcall/stand-in": "true"}, "ownerReferences": [OWNER]}
    node = {"metadata": own | metadata, "spec": {"unschedulable": True}} | more
    reply = agent.request("POST", f"{NODES}?dryRun=All", node)
    assert "may create only a stand-in" in reply.text if metadata or more else reply.ok, reply.text
