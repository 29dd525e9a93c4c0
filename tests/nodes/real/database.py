"""A StatefulSet whose pod appends to a file that every machine can reach, as a volume attached twice would be."""

import itertools
import time
from datetime import datetime

from harness.control_plane import LEASES, PODS
from harness.processes import until

from .cluster import Cluster
from .images import BUSYBOX
from .machine import Machine

SPARE = "spare"


class Database:
    """It starts on `machine`, and may then move to the spare."""

    def __init__(self, cluster: Cluster, machine: Machine) -> None:
        self.cluster, self.name = cluster, machine.name
        self.file, self.pod = cluster.folder / f"{self.name}.volume", f"{PODS}/{self.name}-0"
        self.file.touch()
        volume = cluster.kubernetes.bind_volume(self.name, {"hostPath": {"path": f"/var/log/shared/{self.file.name}"}})
        container = {
            "name": "writer",
            "image": BUSYBOX,
            "command": ["busybox", "sh", "-c", "while echo $NODE >>/volume; do busybox sleep 0.5; done"],
            "env": [{"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
            "volumeMounts": [{"name": volume["name"], "mountPath": "/volume"}],
        }
        pod = {"nodeSelector": {self.name: "here"}, "containers": [container], "volumes": [volume]}
        labels = {"app": self.name}
        spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
        cluster.label(self.name, self.name)
        sets = "/apis/apps/v1/namespaces/default/statefulsets"
        cluster.kubernetes.create(sets, {"metadata": {"name": self.name}, "spec": spec})
        until(self.writers)
        cluster.label(SPARE, self.name)
        self.first_pod = self.pod_uid()

    def pod_uid(self) -> str:
        return str(self.cluster.kubernetes.get(self.pod)["metadata"]["uid"])

    def writers(self) -> list[str]:
        """In the order in which they wrote. Two that write at once take turns."""
        return [node for node, _ in itertools.groupby(self.file.read_text().split())]

    def await_writes(self, count: int = 6) -> None:
        wanted = len(self.file.read_text().split()) + count
        until(lambda: len(self.file.read_text().split()) >= wanted)

    def await_move(self) -> None:
        """Call it once the kubelet is silent. It prints how long the move took."""
        lease = self.cluster.kubernetes.get(f"{LEASES}/{self.name}")
        until(lambda: SPARE in self.writers(), seconds=420, pause=0.5)
        took = time.time() - datetime.fromisoformat(lease["spec"]["renewTime"]).timestamp()
        print(f"{self.name}: writing on the spare {took:.0f} s after the last heartbeat")
        self.assert_moved_once()

    def assert_moved_once(self) -> None:
        self.await_writes()
        assert self.writers() == [self.name, SPARE]

    def assert_left_alone(self) -> None:
        self.await_writes()
        assert (self.writers(), self.pod_uid()) == ([self.name], self.first_pod)
