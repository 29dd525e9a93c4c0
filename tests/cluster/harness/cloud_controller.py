"""A stand-in for the cloud controller, which deletes a Node that is not Ready once its instance is terminated."""

from .background import Background
from .control_plane import NODES, Kubernetes
from .machines import readiness


class CloudController(Background):
    def __init__(self, kubernetes: Kubernetes) -> None:
        super().__init__(interval=5)
        self.kubernetes = kubernetes
        # It asks EC2 itself, so it knows of these Nodes at once.
        self.terminated: list[str] = []

    def take_turn(self) -> None:
        for name in list(self.terminated):
            node = self.kubernetes.node(name)
            if node and readiness(node) != "True":
                self.kubernetes.delete(f"{NODES}/{name}")
