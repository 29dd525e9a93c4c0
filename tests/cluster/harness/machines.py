"""Stand-ins for the two parts that need real machines: the kubelet and the CSI attacher."""

import datetime
import itertools
import threading
import time
from typing import Any

from .background import Background
from .control_plane import ATTACHMENTS, LEASES, NODES, PODS, Kubernetes
from .processes import REGION, until

DRIVER = "ebs.csi.aws.com"
serials = itertools.count(1)


def timestamp(seconds_ago: float = 0, precise: bool = False) -> str:
    at = datetime.datetime.now(datetime.UTC) - datetime.timedelta(seconds=seconds_ago)
    return at.strftime("%Y-%m-%dT%H:%M:%S.%fZ" if precise else "%Y-%m-%dT%H:%M:%SZ")


def new_instance() -> str:
    return f"i-{next(serials):017x}"


def provider_id(instance: str) -> str:
    return f"aws:///{REGION}a/{instance}"


def taints(node: Any) -> set[str]:
    return {taint["key"] for taint in node["spec"].get("taints", [])}


def readiness(node: Any) -> str:
    return next(str(found["status"]) for found in node["status"]["conditions"] if found["type"] == "Ready")


def marks(node: Any) -> list[str]:
    """All that the agent has put on a Node."""
    metadata = node["metadata"]
    names = [*metadata.get("annotations", {}), *metadata.get("finalizers", [])]
    own_taints = [taint["key"] for taint in node["spec"].get("taints", []) if taint.get("value") == "rollcall"]
    return [name for name in names if name.startswith("rollcall/") and name != "rollcall/skip-fencing"] + own_taints


class Machines(Background):
    """Renews the Lease of each Node that is alive, and reports each VolumeAttachment attached."""

    def __init__(self, kubernetes: Kubernetes, renew_every: float = 2) -> None:
        super().__init__(interval=0.3)
        self.kubernetes, self.renew_every = kubernetes, renew_every
        self.renewed_at: dict[str, float] = {}
        self.starts_pods = False
        self.lock = threading.Lock()

    def take_turn(self) -> None:
        with self.lock:
            for name in [name for name, at in self.renewed_at.items() if time.monotonic() - at > self.renew_every]:
                self.renew(name)
        for attachment in self.kubernetes.items(ATTACHMENTS):
            if not attachment["status"]["attached"]:
                path = f"{ATTACHMENTS}/{attachment['metadata']['name']}/status"
                self.kubernetes.patch(path, {"status": {"attached": True}})
        if self.starts_pods:
            self.start_pods()

    def start_pods(self) -> None:
        """Reports each pod of a live Node Ready, once its volumes are attached there."""
        for pod in self.kubernetes.items(f"{PODS}?fieldSelector=status.phase=Pending"):
            node = pod["spec"].get("nodeName")
            claims = [it["persistentVolumeClaim"] for it in pod["spec"]["volumes"] if "persistentVolumeClaim" in it]
            if node in self.renewed_at and {(claim["claimName"], node) for claim in claims} <= self.attached():
                ready = {"type": "Ready", "status": "True", "lastTransitionTime": timestamp()}
                status = {"phase": "Running", "conditions": [*pod["status"].get("conditions", []), ready]}
                self.kubernetes.patch(f"{PODS}/{pod['metadata']['name']}/status", {"status": status})

    def renew(self, name: str) -> None:
        self.kubernetes.patch(f"{LEASES}/{name}", {"spec": {"renewTime": timestamp(precise=True)}})
        self.renewed_at[name] = time.monotonic()

    def join(
        self,
        name: str,
        provider: str,
        *,
        alive: bool = True,
        lease: bool = True,
        not_ready_for: float | None = None,
        status: dict[str, Any] | None = None,
        **metadata: Any,
    ) -> Any:
        """Registers a Node, as its kubelet would."""
        ready = {"type": "Ready", "status": "Unknown" if not_ready_for else "True", "reason": "Test"}
        ready |= {"lastHeartbeatTime": timestamp(), "lastTransitionTime": timestamp(not_ready_for or 0)}
        room = {"cpu": "2", "memory": "8Gi", "pods": "110"}
        managed = {"volumes.kubernetes.io/controller-managed-attach-detach": "true"}
        metadata |= {"name": name, "annotations": managed | metadata.get("annotations", {})}
        status = {"conditions": [ready], "capacity": room, "allocatable": room} | (status or {})
        node = self.kubernetes.create(NODES, {"metadata": metadata, "spec": {"providerID": provider}, "status": status})
        if lease:
            owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": node["metadata"]["uid"]}
            spec = {"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": timestamp(precise=True)}
            self.kubernetes.delete(f"{LEASES}/{name}")
            self.kubernetes.create(LEASES, {"metadata": {"name": name, "ownerReferences": [owner]}, "spec": spec})
        if alive:
            with self.lock:
                self.renewed_at[name] = time.monotonic()
        return node

    def silence(self, name: str) -> float:
        """Ends a kubelet with one last heartbeat, and returns the time of that."""
        with self.lock:
            self.renew(name)
            return self.renewed_at.pop(name)

    def resume(self, name: str) -> None:
        with self.lock:
            self.renew(name)
        self.set_ready(name, "True")

    def set_ready(self, name: str, status: str, seconds_ago: float = 0, message: str = "") -> None:
        ready = {"type": "Ready", "status": status, "message": message}
        ready |= {"lastHeartbeatTime": timestamp(), "lastTransitionTime": timestamp(seconds_ago)}
        self.kubernetes.patch(f"{NODES}/{name}/status", {"status": {"conditions": [ready]}})

    def run_pod(self, node: str, spec: dict[str, Any] | None = None, **metadata: Any) -> Any:
        """Puts a pod on a Node, and returns its UID."""
        spec = {"nodeName": node, "containers": [{"name": "app", "image": "app"}]} | (spec or {})
        return self.kubernetes.create(PODS, {"metadata": {"name": node} | metadata, "spec": spec})["metadata"]["uid"]

    def run_database(self, node: str, name: str = "", **more: Any) -> Any:
        """Starts a StatefulSet with a volume on the only Node labelled `runs=NAME`, and returns its pod's UID."""
        name = name or node
        volume = self.kubernetes.bind_volume(name, {"csi": {"driver": DRIVER, "volumeHandle": f"vol-{name}"}})
        container = {"name": "app", "image": "app", "volumeMounts": [{"name": volume["name"], "mountPath": "/data"}]}
        pod = {"nodeSelector": {"runs": name}, "containers": [container], "volumes": [volume]} | more
        labels = {"app": name}
        spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
        sets = "/apis/apps/v1/namespaces/default/statefulsets"
        self.kubernetes.create(sets, {"metadata": {"name": name}, "spec": spec})
        until(lambda: self.kubernetes.node(node)["status"].get("volumesAttached"))
        # While the kubelet says that a volume is mounted, Kubernetes waits six minutes to detach it.
        in_use = [f"kubernetes.io/csi/{DRIVER}^vol-{name}"]
        self.kubernetes.patch(f"{NODES}/{node}/status", {"status": {"volumesInUse": in_use}})
        return self.pod_uid(f"{name}-0")

    def pod_uid(self, name: str) -> Any:
        """None once the pod is deleted, or being deleted."""
        metadata = (self.kubernetes.get(f"{PODS}/{name}") or {}).get("metadata", {})
        return None if "deletionTimestamp" in metadata else metadata.get("uid")

    def database_node(self, name: str) -> Any:
        return (self.kubernetes.get(f"{PODS}/{name}-0") or {}).get("spec", {}).get("nodeName")

    def attached(self) -> set[tuple[str, str]]:
        """Each volume that is attached, with its Node."""
        specs = [found["spec"] for found in self.kubernetes.items(ATTACHMENTS) if found["status"]["attached"]]
        return {(spec["source"]["persistentVolumeName"], spec["nodeName"]) for spec in specs}

    def attachments(self, node: str) -> list[Any]:
        return [found for found in self.kubernetes.items(ATTACHMENTS) if found["spec"]["nodeName"] == node]
