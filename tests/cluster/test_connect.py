"""`rollcall connect`, against a scripted EKS and a real API server."""

import subprocess

import pytest
import yaml
from harness.eks import ScriptedEks
from harness.processes import REGION, aws_environment
from harness.rollcall import CHART, command

ROLE = "arn:aws:iam::111122223333:role/agent"
ENDPOINT = "https://abc.execute-api.us-west-2.amazonaws.com"


@pytest.fixture
def eks(kubernetes):
    with ScriptedEks("prod", kubernetes.url) as eks:
        eks.outputs = {"Endpoint": ENDPOINT, "AgentRoleArn": ROLE, "AgentNamespace": "ops", "AgentServiceAccount": "no"}
        eks.connect = lambda name="prod": command(
            "connect", name, KUBECONFIG=kubernetes.kubeconfig, **aws_environment(eks.url)
        )
        yield eks


def helm(values, namespace="ops"):
    rendering = ["helm", "template", "rollcall", CHART, "--namespace", namespace, "--values=-"]
    return subprocess.run(rendering, input=values, capture_output=True, text=True)


def agent_pod(values):
    (agent,) = [it for it in yaml.safe_load_all(helm(values).stdout) if it and it["kind"] == "Deployment"]
    return agent["spec"]["template"]["spec"]


def test_it_can_be_repeated_and_its_values_give_the_pods_the_role_without_the_webhook(eks):
    eks.cluster["name"] = "1e3"
    first, second = eks.connect("1e3"), eks.connect("1e3")
    assert (first.returncode, first.stderr, first.stdout) == (0, "", second.stdout)
    assert [(it["namespace"], it["serviceAccount"], it["roleArn"]) for it in eks.associations] == [("ops", "no", ROLE)]

    pod = agent_pod(first.stdout)
    (container,), (volume,) = pod["containers"], pod["volumes"]
    token, env = (
        volume["projected"]["sources"][0]["serviceAccountToken"],
        {it["name"]: it["value"] for it in container["env"]},
    )
    assert container["args"][:2] == [f"--endpoint={ENDPOINT}", "--cluster=1e3"]
    assert (pod["serviceAccountName"], token["audience"]) == ("no", "pods.eks.amazonaws.com")
    assert env == {
        "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": f"{container['volumeMounts'][0]['mountPath']}/{token['path']}",
        "AWS_CONTAINER_CREDENTIALS_FULL_URI": "http://169.254.170.23/v1/credentials",
        "AWS_REGION": REGION,
    }
    assert "pass --namespace ops" in helm(first.stdout, namespace="rollcall").stderr


def test_an_auto_mode_cluster_needs_no_add_on_and_an_ipv6_one_gets_its_own_addresses(eks):
    eks.has_add_on = False
    eks.cluster |= {"computeConfig": {"enabled": True}, "kubernetesNetworkConfig": {"ipFamily": "ipv6"}}
    (container,) = agent_pod(eks.connect().stdout)["containers"]
    assert "--listen=[::]:8080" in container["args"]
    assert "http://[fd00:ec2::23]/v1/credentials" in [it["value"] for it in container["env"]]


OTHER = {"associationId": "0", "namespace": "ops", "serviceAccount": "no", "roleArn": "arn:other"}


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda eks: eks.cluster.update(name="production"), 'no EKS cluster "prod" in us-west-2, which has production'),
        (lambda eks: eks.cluster.update(endpoint="https://elsewhere.example"), "update-kubeconfig --name prod"),
        (lambda eks: setattr(eks, "has_add_on", False), "lacks the Pod Identity add-on"),
        (lambda eks: eks.associations.append(OTHER), "already has the role arn:other"),
        (lambda eks: eks.outputs.pop("AgentRoleArn"), "upgrade it first"),
    ],
)
def test_a_failure_names_its_cause_prints_no_values_and_fails_a_first_install(eks, fault, cause):
    fault(eks)
    done = eks.connect()
    assert (done.returncode, done.stdout, eks.associations in ([], [OTHER])) == (2, "", True)
    assert cause in done.stderr
    assert "`rollcall connect` prints it" in helm(done.stdout).stderr
