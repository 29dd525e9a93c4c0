"""Who may call what. The emulator has no session tags, so this evaluates the deployed policies by IAM's rules."""

import json
import re
from fnmatch import fnmatchcase

import pytest
from conftest import PARAMETERS
from emulators import ACCOUNT, REGION, REPO
from stack import Stack

INSTANCES = ["i-0123abcd", "i-0123456789abcdef0"]
ROUTES = [
    f"{method.upper()}{path}"
    for path, methods in json.loads((REPO / "docs/openapi.json").read_text())["paths"].items()
    for method in methods
]
CALLS = {it.format(id=id, cluster=cluster) for it in ROUTES for id in INSTANCES for cluster in ["prod", "prod-2"]}


@pytest.fixture(scope="module", params=[{}, {"VpcEndpointIds": "vpce-0123abcd"}], ids=["public", "private"])
def stack(released, ministack, request):
    name = f"roles-{len(request.param)}"
    released.deploy(name, **request.param, **PARAMETERS)
    with Stack(name, ministack) as stack:
        yield stack


def allowed(policy, api, **tags):
    """The calls that a session with these tags may make. A resource that names a missing tag matches nothing."""
    assert {(it["Effect"], "Condition" in it) for it in policy["Statement"]} == {("Allow", False)}
    resources = [resource for statement in policy["Statement"] for resource in statement["Resource"]]
    patterns = [re.sub(r"\$\{aws:PrincipalTag/(.*?)}", lambda tag: tags.get(tag[1], "\0"), it) for it in resources]
    return {call for call in CALLS if any(fnmatchcase(f"{api}/{call}", pattern) for pattern in patterns)}


def role(stack):
    name = stack.outputs["AgentRoleArn"].rpartition("/")[2]
    iam = stack.client("iam")
    assert iam.list_role_policies(RoleName=name)["PolicyNames"] == ["agent"]
    policy = iam.get_role_policy(RoleName=name, PolicyName="agent")["PolicyDocument"]
    return policy, iam.get_role(RoleName=name)["Role"]["AssumeRolePolicyDocument"]


def test_each_clusters_agent_writes_only_for_its_own_and_cannot_pause_or_read_a_console(stack):
    policy, api = role(stack)[0], stack.outputs["ApiArn"]
    reads = {"GET/v1/status", "GET/v1/changes", "GET/v1/instances", "POST/v1/has-instance"}
    assert allowed(policy, api) == reads
    for cluster in ["prod", "prod-2"]:
        own = {f"POST/v1/clusters/{cluster}/{route}" for route in ["marks", "notes", "recoveries", "repairs"]}
        assert allowed(policy, api, **{"eks-cluster-name": cluster}) == reads | own


def test_only_the_agents_service_account_in_this_account_and_region_may_take_the_role(stack):
    (trust,) = role(stack)[1]["Statement"]
    conditions = trust["Condition"]["StringEquals"] | trust["Condition"]["StringLike"]
    cluster = f"arn:aws:eks:{REGION}:{ACCOUNT}:cluster/prod"
    own = {
        "eks-cluster-arn": cluster,
        "kubernetes-namespace": "rollcall",
        "kubernetes-service-account": "rollcall-agent",
    }

    def admits(tags):
        return all(fnmatchcase(tags[key.removeprefix("aws:RequestTag/")], it) for key, it in conditions.items())

    assert (trust["Principal"], admits(own)) == ({"Service": "pods.eks.amazonaws.com"}, True)
    assert not admits(own | {"kubernetes-namespace": "default"})
    assert not admits(own | {"kubernetes-service-account": "default"})
    assert not admits(own | {"eks-cluster-arn": cluster.replace(ACCOUNT, "444455556666")})
    assert not admits(own | {"eks-cluster-arn": cluster.replace(REGION, "eu-west-1")})


@pytest.mark.parametrize("path", sorted((REPO / "infra").glob("*.json")), ids=lambda path: path.stem)
def test_of_the_policy_files_only_the_operators_pauses_or_reads_a_console(path):
    calls = allowed(json.loads(path.read_text().replace("CLUSTER_NAME", "prod")), "API_ARN")
    steering = {"POST/v1/clusters/prod/pause", *(f"GET/v1/instances/{id}/console" for id in INSTANCES)}
    assert calls & steering == (steering if path.stem == "operator-policy" else set())
    assert [call for call in calls if "prod-2" in call] == []
    if path.stem.startswith("controller"):
        assert {call for call in CALLS if call.startswith("GET")} - steering <= calls
