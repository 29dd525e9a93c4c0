"""Installing, upgrading, rolling back and uninstalling, and the proxy as a sidecar."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml
from harness.control_plane import NODES, PODS
from harness.processes import REPO, aws_environment, until
from harness.rollcall import CHART
from real import images
from real.cluster import NAMESPACE
from real.database import SPARE, Database
from real.machine import GATEWAY

ADMISSION = "/apis/admissionregistration.k8s.io/v1"
OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"
VERSION = yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]


@pytest.fixture(scope="module", autouse=True)
def spare(cluster):
    cluster.add(SPARE, images.ROLLCALL, images.last_agent(cluster.folder))


@pytest.fixture
def dying(cluster):
    """Terminates a machine, and holds its fence at the last step, because admission will not delete its Node."""
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["nodes"], "operations": ["DELETE"]}
    constraints = {"resourceRules": [rule], "objectSelector": {"matchLabels": {"held": "here"}}}
    for kind, spec in {
        "validatingadmissionpolicies": {"matchConstraints": constraints, "validations": [{"expression": "false"}]},
        "validatingadmissionpolicybindings": {"policyName": "held", "validationActions": ["Deny"]},
    }.items():
        cluster.kubernetes.create(f"{ADMISSION}/{kind}", {"metadata": {"name": "held"}, "spec": spec})

    @contextlib.contextmanager
    def dying(name):
        machine = cluster.add(name)
        database = Database(cluster, machine)
        cluster.label(name, "held")
        cluster.account.sweep()
        cluster.account.terminate(machine)
        until(lambda: OUT_OF_SERVICE in cluster.marks(name))
        yield
        until(lambda: SPARE in database.writers())
        database.assert_moved_once()
        cluster.kubernetes.patch(f"{NODES}/{name}", {"metadata": {"labels": {"held": None}}})

    return dying


def await_agents(cluster, check):
    """Waits for exactly two replicas, with `check` true of each one's container."""
    until(lambda: [check(pod["spec"]["containers"][0]) for pod in cluster.agents()] == [True, True])


def test_an_upgrade_a_rollback_and_an_uninstall_may_each_come_in_the_middle_of_a_fence(cluster, dying):
    cluster.account.sweep()
    cluster.install(
        "fencing.enabled=true,image.tag=last", "--wait", chart=images.LAST_RELEASE / "source/charts/rollcall"
    )
    with dying("upgrade"):
        cluster.install(f"image.tag={VERSION},admissionPolicy.enabled=true", "--reuse-values", "--wait")
        await_agents(cluster, lambda container: container["image"] == f"rollcall:{VERSION}")
    until(lambda: not cluster.kubernetes.node("upgrade"), 180)

    with dying("rollback"):
        cluster.helm("rollback", "rollcall", 1, "--wait")
        await_agents(cluster, lambda container: container["image"] == "rollcall:last")
    until(lambda: not cluster.kubernetes.node("rollback"), 180)

    cluster.install("fencing.enabled=true", "--wait")
    with dying("uninstall"):
        on_spare = f"{PODS}?fieldSelector=metadata.name=uninstall-0,spec.nodeName={SPARE}"
        until(lambda: cluster.kubernetes.items(on_spare))
        cluster.helm("uninstall", "rollcall", "--wait")
    assert (cluster.marks("uninstall"), cluster.marks(SPARE)) == (set(), set())
    roles = cluster.kubernetes.items("/apis/rbac.authorization.k8s.io/v1/clusterroles")
    assert [role for role in roles if role["metadata"]["name"].startswith("rollcall")] == []
    cluster.kubernetes.delete(f"{NODES}/uninstall")
    assert cluster.kubernetes.node("uninstall") is None


@pytest.mark.parametrize(("program", "values"), [("helm3", ""), ("helm3", "fencing.enabled=true"), ("helm", "")])
def test_waiting_fails_when_no_replica_can_become_ready(cluster, program, values):
    with pytest.raises(AssertionError, match="deadline"):
        cluster.install(f"endpoint=http://{GATEWAY}:9,{values}", "--wait", "--timeout=10s", program=program)
    cluster.helm("uninstall", "rollcall", "--no-hooks", program=program)


def test_fencing_can_be_turned_off_while_rollcall_is_down(cluster):
    cluster.install("fencing.enabled=true", "--wait")
    cluster.account.kill()
    deployment = f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments/rollcall-agent"
    until(lambda: not cluster.kubernetes.get(deployment)["status"].get("readyReplicas"), 180)
    cluster.kubernetes.patch(f"{NODES}/{SPARE}", {"metadata": {"finalizers": ["rollcall/fencing"]}})
    cluster.install("fencing.enabled=false")
    await_agents(cluster, lambda container: "--fence" not in container["args"])
    assert cluster.marks(SPARE) == set()
    cluster.account.start()


class Ec2(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.headers["authorization"].encode())


def test_the_sidecar_is_up_before_karpenter_on_both_address_families_and_ends_after_it(cluster):
    text = (REPO / "infra/karpenter-values.yaml").read_text().replace("STACK_URL", cluster.account.url)
    values = yaml.safe_load(text.replace("IMAGE", f"rollcall:{VERSION}"))
    (sidecar,) = values["initContainers"]
    calls = [
        "busybox wget -O- --post-data Action=DescribeRegions $AWS_ENDPOINT_URL_EC2 | busybox grep /ec2/aws4_request",
        "busybox wget -O- http://[::1]:7072/healthz",
    ]
    karpenter = {"name": "controller", "image": images.BUSYBOX, "command": ["busybox", "sh", "-c", " && ".join(calls)]}
    karpenter |= values["controller"] | {"securityContext": sidecar["securityContext"]}
    spec = {"initContainers": [sidecar], "containers": [karpenter], "restartPolicy": "Never", "nodeName": SPARE}
    pods = f"/api/v1/namespaces/{NAMESPACE}/pods"

    with ThreadingHTTPServer((GATEWAY, 0), Ec2) as ec2:
        threading.Thread(target=ec2.serve_forever, daemon=True).start()
        settings = aws_environment(f"http://{GATEWAY}:{ec2.server_port}") | {"AWS_EC2_METADATA_DISABLED": "true"}
        sidecar["env"] += [{"name": name, "value": value} for name, value in settings.items()]
        cluster.kubernetes.create(pods, {"metadata": {"name": "karpenter"}, "spec": spec})
        until(lambda: cluster.kubernetes.get(f"{pods}/karpenter")["status"]["phase"] in ("Succeeded", "Failed"))
        ec2.shutdown()
    status = cluster.kubernetes.get(f"{pods}/karpenter")["status"]
    assert status["phase"] == "Succeeded", status
    assert status["initContainerStatuses"][0]["restartCount"] == 0
