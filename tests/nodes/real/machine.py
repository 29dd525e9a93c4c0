"""One machine: a kubelet and containerd in namespaces, with a disk, a cable and a power switch."""

import contextlib
import json
import os
import signal
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.processes import REGION, Process

from .images import BUSYBOX, TOOLS

BRIDGE = "cluster"
# The API server's address, and that of everything else outside the machines.
GATEWAY = "10.99.0.1"


def ip(*commands: str, inside: str | None = None) -> None:
    namespace = ["-netns", inside] if inside else []
    subprocess.run(["ip", *namespace, "-batch", "-"], input="\n".join(commands), text=True, check=True)


def descendants(pid: int) -> Iterator[int]:
    """Each parent comes before its children are looked for."""
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for child in map(int, children.read_text().split()):
                yield child
                yield from descendants(child)


class Machine:
    def __init__(self, name: str, number: int, folder: Path, kubeconfig: Path, images: Sequence[Path]) -> None:
        self.name, self.instance, self.cable = name, f"i-a{number:016x}", f"cable{number}"
        self.disk, self.kubeconfig, self.images = folder / name, kubeconfig, images
        address, pods = f"10.99.0.{number + 1}", f"10.100.{number}.0/24"
        ip(
            f"netns add {name}",
            f"link add {self.cable} type veth peer name eth0 netns {name}",
            f"link set {self.cable} master {BRIDGE} up",
            f"route add {pods} via {address}",
        )
        routing = [f"address add {address}/24 dev eth0", "link set eth0 up", f"route add default via {GATEWAY}"]
        ip("link set lo up", *routing, inside=name)
        self.configure(pods)
        self.boot()

    def configure(self, pods: str) -> None:
        (self.disk / "cni").mkdir(parents=True)
        addresses = {"type": "host-local", "subnet": pods, "routes": [{"dst": "0.0.0.0/0"}]}
        network = {"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": addresses}]}
        (self.disk / "cni/pods.conflist").write_text(json.dumps(network))
        (self.disk / "containerd.toml").write_text(f"""
            version = 2
            root = "{self.disk}/containerd"
            disabled_plugins = ["io.containerd.internal.v1.opt"]
            [plugins."io.containerd.grpc.v1.cri"]
            disable_cgroup = true
            disable_apparmor = true
            restrict_oom_score_adj = true
            sandbox_image = "{BUSYBOX}"
            cni = {{bin_dir = "{TOOLS}/runtime/usr/lib/cni", conf_dir = "{self.disk}/cni"}}
        """)
        off = ["cgroupsPerQOS", "failSwapOn", "localStorageCapacityIsolation", "makeIPTablesUtilChains", "enableServer"]
        kubelet = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "featureGates": {"KubeletInUserNamespace": True},
            "enforceNodeAllocatable": [],
            "resolvConf": "",
            # The disk and the memory are the real machine's, however full.
            "evictionHard": {"memory.available": "1Mi"},
            "imageGCHighThresholdPercent": 100,
            "podLogsDir": f"{self.disk}/logs",
            "volumePluginDir": f"{self.disk}/plugins",
            "providerID": f"aws:///{REGION}a/{self.instance}",
        }
        (self.disk / "kubelet.json").write_text(json.dumps(kubelet | dict.fromkeys(off, False)))

    def boot(self) -> None:
        own = ["nsenter", f"--net=/run/netns/{self.name}", "unshare", "--mount-proc", "--uts", "--pid", "--kill-child"]
        command = [*own, Path(__file__).with_name("boot"), self.name, self.disk, self.kubeconfig, *self.images]
        self.process = Process(command, self.disk / "console.log", {"TMPDIR": "/run"})

    def cut_power(self) -> None:
        """When it returns, nothing on the machine runs."""
        if self.process.child.poll() is None:
            os.kill(next(descendants(self.process.child.pid)), signal.SIGKILL)
            self.process.child.wait()

    def set_cable(self, is_plugged_in: bool) -> None:
        ip(f"link set {self.cable} {'up' if is_plugged_in else 'down'}")

    def freeze(self, only: str | None = None) -> None:
        self.send(signal.SIGSTOP, only)

    def thaw(self) -> None:
        self.send(signal.SIGCONT, None)

    def send(self, number: int, only: str | None) -> None:
        for pid in self.processes(only):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def processes(self, named: str | None) -> Iterator[int]:
        # Not the first process, whose parent would stop with it.
        for pid in descendants(next(descendants(self.process.child.pid))):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                if named in (None, Path(f"/proc/{pid}/comm").read_text().strip()):
                    yield pid
