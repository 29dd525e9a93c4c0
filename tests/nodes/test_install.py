"""The manual's install, as written, with the stack on the emulator, a scripted EKS and a registry on loopback."""

import contextlib
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from emulators import Sam, client, free_port, ministack, run
from harness.eks import ScriptedEks
from harness.manual import blocks, follow
from harness.processes import REPO, until
from images import registry
from real.cluster import NAMESPACE
from real.database import SPARE, Database
from real.machine import BRIDGE, ip
from real.relays import Relays
from stack import Stack

# Here it is an address of the tests' own bridge.
POD_IDENTITY = "169.254.170.23"


class PodIdentity(BaseHTTPRequestHandler):
    """The emulator has no session tags, so this gives keys that have the role's policy with the tag filled in."""

    def do_GET(self):
        server, audience = self.server, ["pods.eks.amazonaws.com"]
        review = {"spec": {"token": self.headers["authorization"], "audiences": audience}}
        user = server.kubernetes.create("/apis/authentication.k8s.io/v1/tokenreviews", review)["status"]["user"]
        account = "system:serviceaccount:{namespace}:{serviceAccount}"
        (role,) = [it["roleArn"] for it in server.eks.associations if account.format(**it) == user["username"]]
        policy = server.iam.get_role_policy(RoleName=role.rpartition("/")[2], PolicyName="agent")["PolicyDocument"]
        policy = json.dumps(policy).replace("${aws:PrincipalTag/eks-cluster-name}", server.eks.cluster["name"])
        name = server.iam.create_user(UserName=os.urandom(8).hex())["User"]["UserName"]
        server.iam.put_user_policy(UserName=name, PolicyName="agent", PolicyDocument=policy)
        key = server.iam.create_access_key(UserName=name)["AccessKey"]
        keys = {name: key[name] for name in ["AccessKeyId", "SecretAccessKey"]}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(keys | {"Token": "", "Expiration": "2099-01-01T00:00:00Z"}).encode())


@pytest.fixture
def user(cluster, tmp_path):
    """Yields the emulator's address, the scripted EKS, and a shell in a folder that has a release."""
    port, kubernetes, machine = free_port(), cluster.kubernetes, cluster.add(SPARE)
    ip(f"address add {POD_IDENTITY}/32 dev {BRIDGE}")
    with contextlib.ExitStack() as running:
        address, logins = running.enter_context(registry(tmp_path))
        run(REPO / "scripts/release", "--push", address, tmp_path / "dist", env=logins | {"ROLLCALL_BUILDS": "debug"})
        emulator = running.enter_context(ministack(tmp_path, cluster.account.aws.url, port))
        eks = running.enter_context(ScriptedEks("prod", kubernetes.url))
        running.enter_context(Relays(machine, "containerd", int(address.partition(":")[2])))
        running.enter_context(Relays(machine, "rollcall-agent", port))
        identity = running.enter_context(ThreadingHTTPServer((POD_IDENTITY, 80), PodIdentity))
        identity.kubernetes, identity.eks, identity.iam = kubernetes, eks, client("iam", emulator)
        threading.Thread(target=identity.serve_forever, daemon=True).start()
        running.callback(identity.shutdown)
        env = Sam(emulator, tmp_path, None).env | {"AWS_ENDPOINT_URL_EKS": eks.url, "KUBECONFIG": kubernetes.kubeconfig}
        yield emulator, eks, lambda commands: follow(commands, tmp_path, **env)


def test_installing_again_keeps_fencing_and_repair_on(cluster, user):
    emulator, eks, shell = user
    _, install = blocks("README.md", "Install")
    connect = install[install.index("rollcall connect") :]

    def succeed(*commands):
        for done in map(shell, [*commands, f"kubectl -n {NAMESPACE} rollout status deployment --timeout=4m"]):
            assert done.returncode == 0, done.stdout + done.stderr

    def values():
        return json.loads(cluster.helm("get", "values", "rollcall", "--output=json"))

    eks.has_add_on = False
    failed = shell(install)
    assert (failed.returncode, "lacks the Pod Identity add-on" in failed.stderr) == (1, True), failed.stderr
    assert cluster.helm("list", "--short") == ""
    eks.has_add_on = True

    succeed(install)
    succeed(*blocks("docs/fencing.md", "Turn it on"), *blocks("docs/repair.md", "Turn it on"))
    chosen = values()
    assert (chosen["fencing"]["enabled"], chosen["repair"]["enabled"]) == (True, True)
    succeed(install)
    succeed(connect.replace("connect prod", "connect prdo"))
    assert (values(), len(eks.associations)) == (chosen, 1)

    stack, machine = Stack("rollcall", emulator), cluster.add("doomed")
    assert stack.json("/v1/status")["settings"]["REPAIR_CLUSTERS"] == "prod,staging"
    database = Database(cluster, machine)
    cluster.account.terminate(machine)
    database.await_move()
    until(lambda: [it for it in stack.json("/v1/recoveries?node=doomed")["recoveries"] if it["ended_at"]])
