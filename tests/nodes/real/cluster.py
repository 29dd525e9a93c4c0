"""A control plane on a bridge, its machines, and Helm."""

import contextlib
import itertools
import secrets
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from harness.control_plane import NODES, Kubernetes
from harness.machines import marks, readiness
from harness.processes import Process, until
from harness.rollcall import CHART, CLUSTER

from . import images
from .account import Account
from .machine import BRIDGE, GATEWAY, Machine, ip

NAMESPACE = "rollcall"
AGENT_PODS = f"/api/v1/namespaces/{NAMESPACE}/pods?labelSelector=app.kubernetes.io/name=rollcall-agent"
HARMLESS = {"CgroupV1", "MissingClusterDNS"}


class Cluster:
    def __init__(self, folder: Path, kubernetes: Kubernetes, account: Account) -> None:
        self.folder, self.kubernetes, self.account = folder, kubernetes, account
        self.busybox = images.busybox(folder)
        self.numbers = itertools.count(1)

    def add(self, name: str, *more_images: Path, **facts: Any) -> Machine:
        """Boots a machine, of which EC2 says `facts`. The agent may run on it if it has images."""
        machine = Machine(
            name, next(self.numbers), self.folder, self.kubernetes.kubeconfig, [self.busybox, *more_images]
        )
        self.account.describe(machine, **facts)
        machine.process.printed("Successfully registered node", pause=0.5)
        until(lambda: self.readiness(name) == "True")
        if more_images:
            self.label(name, "agent")
        return machine

    def label(self, node: str, key: str) -> None:
        self.kubernetes.patch(f"{NODES}/{node}", {"metadata": {"labels": {key: "here"}}})

    def readiness(self, node: str) -> str:
        return readiness(self.kubernetes.node(node))

    def marks(self, node: str) -> set[str]:
        """All that the agent has left on a Node."""
        found = self.kubernetes.node(node)
        is_closed = found["status"]["allocatable"]["pods"] == "0"
        return set(marks(found)) | ({"no room"} if is_closed else set())

    def helm(self, *arguments: object, program: str = "helm") -> str:
        command = [program, f"--kubeconfig={self.kubernetes.kubeconfig}", "-n", NAMESPACE, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def install(self, values: str, *flags: str, chart: Path = CHART, program: str = "helm") -> None:
        """Installs or upgrades."""
        given = f"endpoint={self.account.url},cluster={CLUSTER},image.pullPolicy=Never,nodeSelector.agent=here,{values}"
        self.helm("upgrade", "--install", "rollcall", chart, "--set", given, *flags, program=program)

    def agents(self) -> list[Any]:
        return list(self.kubernetes.items(AGENT_PODS))

    def report(self) -> str:
        """What a failed test should show."""
        logs = sorted(self.folder.glob(f"*/logs/{NAMESPACE}_*/*/*.log"))
        events = self.kubernetes.items("/api/v1/events")
        events = [event for event in events if event["type"] == "Warning" and event["reason"] not in HARMLESS]
        lines = [f"{event['involvedObject']['name']} {event['reason']}: {event['message']}" for event in events]
        return "\n".join(lines + [f"{log}\n{log.read_text()}" for log in logs])


@contextlib.contextmanager
def cluster(folder: Path) -> Iterator[Cluster]:
    interfaces = [interface for _, interface in socket.if_nameindex()]
    assert interfaces == ["lo"], f"a kubelet must not see {interfaces}; use tests/nodes/run"
    ip(
        f"link add {BRIDGE} address 02:00:00:00:00:01 type bridge",
        f"address add {GATEWAY}/24 dev {BRIDGE}",
        f"link set {BRIDGE} up",
    )
    kubernetes = Kubernetes(f"https://{GATEWAY}", secrets.token_hex(), folder)
    (folder / "tokens.csv").write_text(f"{kubernetes.token},admin,admin,system:masters\n")
    key, pem = (
        folder / "service-accounts.key",
        (serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL),
    )
    key.write_bytes(ec.generate_private_key(ec.SECP256R1()).private_bytes(*pem, serialization.NoEncryption()))
    controller = f"--kubeconfig={kubernetes.kubeconfig} --leader-elect=false --secure-port=0"

    with contextlib.ExitStack() as running:

        def start(program: str, flags: str) -> None:
            running.enter_context(Process([program, *flags.split()], folder / f"{program}.log"))

        start("etcd", f"--data-dir={folder}/etcd --unsafe-no-fsync")
        # Its own address is the first of the Services' range, so that pods reach it with no kube-proxy.
        start(
            "kube-apiserver",
            f"""--etcd-servers=http://127.0.0.1:2379 --advertise-address={GATEWAY} --secure-port=443 --cert-dir={folder}
            --service-cluster-ip-range={GATEWAY}/24 --token-auth-file={folder}/tokens.csv --authorization-mode=RBAC
            --service-account-issuer=https://issuer.example --service-account-key-file={key}
            --service-account-signing-key-file={key}""",
        )
        until(lambda: kubernetes.request("GET", "/readyz").ok)
        start("kube-controller-manager", f"{controller} --root-ca-file={folder}/apiserver.crt")
        start("kube-scheduler", controller)
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        kubernetes.create("/api/v1/namespaces", {"metadata": {"name": NAMESPACE, "labels": labels}})
        until(lambda: kubernetes.get(f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts/default"))
        started = Cluster(folder, kubernetes, running.enter_context(Account(folder)))
        try:
            yield started
        finally:
            for machine, _ in started.account.machines.values():
                machine.cut_power()
