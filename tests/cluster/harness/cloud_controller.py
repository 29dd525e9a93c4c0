"""A stand-in for the cloud controller, which deletes a Node that is not Ready once its instance is terminated."""

import threading
from typing import Self

from .control_plane import NODES, Kubernetes
from .machines import readiness

INTERVAL = 5


class CloudController:
    def __init__(self, kubernetes: Kubernetes) -> None:
        self.kubernetes = kubernetes
        # It asks EC2 itself, so it knows of these Nodes at once.
        self.terminated: list[str] = []
        self.stopped = threading.Event()
        self.thread = threading.Thread(target=self.run)

    def __enter__(self) -> Self:
        self.thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stopped.set()
        self.thread.join()

    def run(self) -> None:
        while not self.stopped.wait(INTERVAL):
            for name in list(self.terminated):
                node = self.kubernetes.node(name)
                if node and readiness(node) != "True":
                    self.kubernetes.delete(f"{NODES}/{name}")
