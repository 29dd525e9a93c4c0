"""How long a volume takes to reach another Node, for each way that a Node dies, with the agent and without."""

import tempfile
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

from harness.cloud_controller import CloudController
from harness.control_plane import NODES, PODS, control_plane
from harness.machines import Machines, new_instance, provider_id, timestamp
from harness.processes import until
from harness.rollcall import CLUSTER, Release, Rollcall, ScriptedAws
from targets import judge

PATIENCE = 540
# Status checks run each minute.
CHECK_FAILS_AFTER = 60
# So that the silent Nodes stay under a fifth of the cluster, as repair requires.
BYSTANDERS = 100
KARPENTER = "karpenter.sh/termination"
DISRUPTED = {"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}
LEVELS = "fencing.enabled=true,fencing.stopped=true,repair.enabled=true"


@dataclass
class Death:
    kind: str
    """`terminated`, `deleted` by Karpenter first, `stopped`, `impaired` or `hung`."""
    shutdown: int = 0
    is_stock: bool = False
    name: str = ""
    instance: str = field(default_factory=new_instance)
    # What the time is counted from, and what it came to.
    began: float = 0
    seconds: float | None = None


# Each row with its number of Nodes, and its target in seconds. One more Node in each is left to Kubernetes.
ROWS = [
    *((f"terminated after {seconds} s of shutting down", "terminated", seconds, 3, 5) for seconds in [30, 60, 90]),
    *((f"the same after {seconds} s, its Node deleted by Karpenter", "deleted", seconds, 3, 5) for seconds in [30, 70]),
    ("terminated with no warning", "terminated", 0, 5, 30),
    ("stopped", "stopped", 0, 5, 30),
    ("hung, with a failed status check", "impaired", 0, 3, 30),
    ("hung, with every check passing", "hung", 0, 3, 195),
]


@dataclass
class Timeline:
    machines: Machines
    aws: ScriptedAws
    rollcall: Rollcall
    cloud: CloudController

    def put(self, death: Death, **facts: object) -> None:
        self.aws.put(death.instance, group="workers", launched_at=timestamp(3600), hibernation=False, **facts)

    def announce(self, death: Death, state: str) -> None:
        self.put(death, state=state)
        self.rollcall.announce(state, death.instance)
        if state == "terminated":
            self.cloud.terminated.append(death.name)

    def play(self, death: Death, delay: float) -> None:
        """EC2 takes no time to stop or terminate, unless the row says so."""
        time.sleep(delay)
        death.began = self.machines.silence(death.name)
        kubernetes, node = self.machines.kubernetes, f"{NODES}/{death.name}"
        if death.kind == "deleted":
            # Karpenter hears the same event as Rollcall, and has no poll to wait for.
            kubernetes.patch(node, {"metadata": {"finalizers": [KARPENTER]}, "spec": {"taints": [DISRUPTED]}})
            kubernetes.delete(node)
            kubernetes.call("DELETE", f"{PODS}/{death.name}-0")
        if death.shutdown:
            self.announce(death, "shutting-down")
            time.sleep(death.shutdown)
            death.began = time.monotonic()
        if death.kind == "deleted":
            kubernetes.patch(node, {"metadata": {"finalizers": None}})
            return self.announce(death, "terminated")
        if death.kind in ("terminated", "stopped"):
            return self.announce(death, death.kind)
        if death.kind == "impaired":
            time.sleep(CHECK_FAILS_AFTER)
            self.put(death, failed_checks=["system"])
            until(lambda: self.rollcall.answer(death.instance)["failed_checks"], pause=0.2)
            death.began = time.monotonic()
        if death.is_stock:
            return
        while death.instance not in self.aws.terminations():
            time.sleep(0.5)
        self.announce(death, "terminated")


def measure(folder: Path, deaths: list[Death]) -> None:
    with (
        control_plane(folder) as kubernetes,
        ScriptedAws(folder) as aws,
        Rollcall(folder, aws.url, REPAIR_CLUSTERS=CLUSTER, REPAIRS_PER_HOUR="10") as rollcall,
        Machines(kubernetes, renew_every=10) as machines,
        CloudController(kubernetes) as cloud,
        Release(kubernetes, rollcall.url, LEVELS) as release,
    ):
        timeline = Timeline(machines, aws, rollcall, cloud)
        healthy = {f"bystander-{number}": "" for number in range(BYSTANDERS)}
        for number, death in enumerate(deaths):
            death.name = f"victim-{number}"
            timeline.put(death)
            opt_out = {"rollcall/skip-fencing": "true"} if death.is_stock else {}
            machines.join(death.name, provider_id(death.instance), labels={"runs": death.name}, annotations=opt_out)
            machines.run_database(death.name)
            healthy[f"{death.name}-spare"] = death.name
        for name, runs in healthy.items():
            aws.put(instance := new_instance(), group="workers")
            machines.join(name, provider_id(instance), labels={"runs": runs})
        rollcall.sweep()
        for replica in [release.start(), release.start()]:
            replica.await_ready()

        # A machine that is shutting down makes the agent poll faster, so those go after the others.
        for number, death in enumerate(deaths):
            delay = 2.1 * (number % 5) + (30 if death.shutdown else 0)
            threading.Thread(target=timeline.play, args=(death, delay), daemon=True).start()
        deadline = time.monotonic() + 30 + PATIENCE
        while time.monotonic() < deadline:
            attached = machines.attached()
            for death in deaths:
                if death.seconds is None and (death.name, f"{death.name}-spare") in attached:
                    death.seconds = time.monotonic() - death.began
            time.sleep(0.2)


def main(folder: Path) -> None:
    rows = [[Death(kind, shutdown, is_stock=n == 0) for n in range(count + 1)] for _, kind, shutdown, count, _ in ROWS]
    measure(folder, [death for row in rows for death in row])
    print("Seconds until the volume is attached on another Node,")
    print("from `terminated`, the sweep that sees a failed check, or else the last heartbeat")
    targets = {}
    for (title, *_, target), (stock, *own) in zip(ROWS, rows, strict=True):
        seconds = sorted(death.seconds or float("inf") for death in own)
        beside = f"{stock.seconds:.0f}" if stock.seconds else f"not in {time.monotonic() - stock.began:.0f}"
        print(f"{title}: {seconds[0]:.1f} to {seconds[-1]:.1f} in {len(own)}; stock {beside}")
        targets[f"{title}, under {target} s"] = seconds[-1] < target
    judge(targets)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
