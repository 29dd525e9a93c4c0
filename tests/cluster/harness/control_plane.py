"""etcd, kube-apiserver and, if asked for, kube-controller-manager and kube-scheduler."""

import contextlib
import json
import secrets
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import urllib3
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from .processes import Process, free_port, session, until

# The API server signs its own certificate.
urllib3.disable_warnings()

NODES = "/api/v1/nodes"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
ATTACHMENTS = "/apis/storage.k8s.io/v1/volumeattachments"
PODS = "/api/v1/namespaces/default/pods"
EVENTS = "/api/v1/namespaces/default/events"
VOLUMES = "/api/v1/persistentvolumes"
CLAIMS = "/api/v1/namespaces/default/persistentvolumeclaims"


class Kubernetes:
    """An administrator's client."""

    def __init__(self, url: str, token: str, folder: Path) -> None:
        self.url, self.token, self.folder = url, token, folder
        self.local = threading.local()
        self.kubeconfig = self.write_kubeconfig("admin", token)

    def write_kubeconfig(self, name: str, token: str) -> Path:
        path = self.folder / f"{name}.kubeconfig"
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": self.url, "insecure-skip-tls-verify": True}}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        }
        path.write_text(json.dumps(config))
        return path

    def request(self, method: str, path: str, body: Any = None, **options: Any) -> Any:
        if not hasattr(self.local, "session"):
            self.local.session = session()
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"authorization": f"Bearer {self.token}", "content-type": kind}
        return self.local.session.request(method, self.url + path, json=body, headers=headers, verify=False, **options)

    def call(self, method: str, path: str, body: Any = None) -> Any:
        """The reply, or None if there is no such object."""
        reply = self.request(method, path, body, timeout=120)
        if reply.status_code == 404 and method != "POST":
            return None
        assert reply.ok, f"{method} {path}: {reply.text}"
        return reply.json()

    def get(self, path: str) -> Any:
        return self.call("GET", path)

    def items(self, path: str) -> Any:
        return self.get(path)["items"]

    def create(self, path: str, body: Any) -> Any:
        return self.call("POST", path, body)

    def patch(self, path: str, body: Any) -> Any:
        return self.call("PATCH", path, body)

    def delete(self, path: str) -> Any:
        return self.call("DELETE", path, {"gracePeriodSeconds": 0})

    def watch(self, path: str) -> Iterator[Any]:
        """Every change from now on, in order."""
        version = self.get(f"{path}?limit=1")["metadata"]["resourceVersion"]

        def changes(version: str) -> Iterator[Any]:
            # The API server ends a watch whose reader falls behind.
            while True:
                reply = self.request("GET", f"{path}?watch=1&resourceVersion={version}", stream=True)
                for change in map(json.loads, reply.iter_lines(chunk_size=None)):
                    version = change["object"]["metadata"]["resourceVersion"]
                    yield change

        return changes(version)

    def node(self, name: str) -> Any:
        return self.get(f"{NODES}/{name}")

    def bind_volume(self, name: str, source: dict[str, Any]) -> dict[str, Any]:
        """Binds a claim to a new volume of the same name, and returns it as a pod names it.

        Call it before the pod exists. The scheduler can miss a binding, and then tries again only after five minutes.
        """
        named, kind = {"metadata": {"name": name}}, {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
        self.create(VOLUMES, named | {"spec": kind | source | {"capacity": {"storage": "1Gi"}}})
        # A claim on a volume that the controller has not seen waits for its next round, of 15 s.
        until(lambda: self.get(f"{VOLUMES}/{name}")["status"]["phase"] == "Available")
        request = {"volumeName": name, "resources": {"requests": {"storage": "1Gi"}}}
        self.create(CLAIMS, named | {"spec": kind | request})
        until(lambda: self.get(f"{CLAIMS}/{name}")["status"]["phase"] == "Bound")
        return {"name": "data", "persistentVolumeClaim": {"claimName": name}}

    def events_of(self, node: str) -> dict[str, str]:
        """Each of the agent's Events on a Node: its message, by reason."""
        found = self.items(f"{EVENTS}?fieldSelector=involvedObject.name={node},source=rollcall-agent")
        return {event["reason"]: event["message"] for event in found}


@contextlib.contextmanager
def control_plane(folder: Path, controllers: bool = True) -> Iterator[Kubernetes]:
    client, peer, port = (free_port() for _ in range(3))
    etcd, peers, token = f"http://127.0.0.1:{client}", f"http://127.0.0.1:{peer}", secrets.token_hex()
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    key = folder / "service-accounts.key"
    pem, layout = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
    key.write_bytes(ec.generate_private_key(ec.SECP256R1()).private_bytes(pem, layout, serialization.NoEncryption()))
    kubernetes = Kubernetes(f"https://127.0.0.1:{port}", token, folder)

    with contextlib.ExitStack() as running:

        def start(program: str, flags: str) -> None:
            running.enter_context(Process([program, *flags.split()], folder / f"{program}.log"))

        start(
            "etcd",
            f"""--data-dir={folder}/etcd --unsafe-no-fsync --listen-client-urls={etcd} --advertise-client-urls={etcd}
            --listen-peer-urls={peers} --initial-advertise-peer-urls={peers} --initial-cluster=default={peers}""",
        )
        start(
            "kube-apiserver",
            f"""--etcd-servers={etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port}
            --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24 --cert-dir={folder}
            --token-auth-file={folder}/tokens.csv --authorization-mode=RBAC --service-account-key-file={key}
            --service-account-issuer=https://issuer.example --service-account-signing-key-file={key}""",
        )
        until(lambda: kubernetes.request("GET", "/readyz").ok and kubernetes.get("/api/v1/namespaces/kube-node-lease"))
        if controllers:
            for program in ["kube-controller-manager", "kube-scheduler"]:
                start(program, f"--kubeconfig={kubernetes.kubeconfig} --leader-elect=false --secure-port=0")
            until(lambda: kubernetes.get("/api/v1/namespaces/default/serviceaccounts/default"))
        yield kubernetes
