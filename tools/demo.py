"""Kills the machines under two StatefulSets, and narrates what Rollcall does for one of them. See scripts/demo."""

import os
import signal
import sys
import tempfile
import textwrap
import time
from pathlib import Path
from typing import Any

from harness.control_plane import EVENTS, PODS, Kubernetes, control_plane
from harness.machines import Machines, new_instance, provider_id
from harness.processes import Pod, built, until
from harness.rollcall import CLUSTER, Rollcall, command

CAST = """\
Real:      etcd, kube-apiserver, kube-controller-manager, kube-scheduler, Rollcall's service and its agent.
Stand-ins: EC2's events, the kubelets and the volumes' CSI driver. Nothing leaves this machine."""

RECOVERED, STUCK = "node-a", "node-b"
# Each StatefulSet's Node, and the spare to which it may move.
DATABASES = {"orders": (RECOVERED, "node-c"), "billing": (STUCK, "node-d")}


class Narrator:
    def __init__(self, kubernetes: Kubernetes) -> None:
        self.kubernetes, self.began = kubernetes, time.monotonic()
        self.told: set[str] = set()

    def say(self, text: str) -> None:
        print(textwrap.fill(f"{time.monotonic() - self.began:3.0f} s  {text}", 110, subsequent_indent=" " * 7))

    def relay_events(self) -> None:
        events = self.kubernetes.items(f"{EVENTS}?fieldSelector=source=rollcall-agent,involvedObject.kind=Node")
        for event in sorted(events, key=lambda event: int(event["metadata"]["resourceVersion"])):
            if event["metadata"]["uid"] not in self.told:
                self.told.add(event["metadata"]["uid"])
                self.say(f"{event['involvedObject']['name']} {event['reason']}: {event['message']}")


def serving_on(kubernetes: Kubernetes, database: str) -> Any:
    pod = kubernetes.get(f"{PODS}/{database}-0")
    return pod and pod["status"]["phase"] == "Running" and pod["spec"]["nodeName"]


def populate(machines: Machines, rollcall: Rollcall) -> dict[str, str]:
    """Returns each Node's instance."""
    instances = {node: new_instance() for nodes in DATABASES.values() for node in nodes}
    rollcall.announce("running", *instances.values())
    machines.starts_pods = True
    for database, (node, spare) in DATABASES.items():
        opt_out = {"rollcall/skip-fencing": "true"} if node == STUCK else {}
        machines.join(node, provider_id(instances[node]), labels={"runs": database}, annotations=opt_out)
        machines.run_database(node, database)
        machines.join(spare, provider_id(instances[spare]), labels={"runs": database})
    until(lambda: all(serving_on(machines.kubernetes, database) for database in DATABASES))
    return instances


def show_pods(machines: Machines) -> None:
    volumes = dict(machines.attached())
    print(f"\n{'POD':11}{'NODE':8}{'MACHINE':12}VOLUME_ON")
    for database in DATABASES:
        node = machines.database_node(database)
        state = "running" if node in machines.renewed_at else "terminated"
        print(f"{database + '-0':11}{node:8}{state:12}{volumes[database]}")
    print()


def recover(machines: Machines, rollcall: Rollcall, instances: dict[str, str]) -> None:
    narrator = Narrator(machines.kubernetes)
    narrator.say(f"EC2 takes back the Spot instances under {RECOVERED} and {STUCK}.")
    for node in [RECOVERED, STUCK]:
        rollcall.warn(instances[node])
        machines.silence(node)
        rollcall.announce("terminated", instances[node])

    def has_moved() -> bool:
        narrator.relay_events()
        return serving_on(machines.kubernetes, "orders") not in (None, False, RECOVERED)

    until(has_moved)
    narrator.say(f"orders-0 is Ready on {machines.database_node('orders')}, with its volume.")
    until(lambda: [record for record in rollcall.recoveries(RECOVERED) if record["ended_at"]])
    narrator.relay_events()


def main(folder: Path) -> None:
    print(f"{CAST}\n\nStarting the cluster...")
    with control_plane(folder) as kubernetes, Rollcall(folder, "") as rollcall, Machines(kubernetes) as machines:
        instances = populate(machines, rollcall)
        flags = [f"--endpoint={rollcall.url}", f"--cluster={CLUSTER}", "--fence", "--listen=127.0.0.1:0"]
        access = {"KUBECONFIG": str(kubernetes.kubeconfig)}
        with Pod([built("rollcall-agent"), *flags], folder / "agent.log", access) as agent:
            agent.await_ready()
            print(f"The agent has fencing on. {STUCK} has opted out, so it is left to stock Kubernetes.")
            show_pods(machines)
            recover(machines, rollcall, instances)
        show_pods(machines)
        print(f"billing-0 is still stuck on {STUCK}. Stock Kubernetes takes minutes to free it.\n")
        print(f"$ rollcall why {RECOVERED}")
        why = command("why", RECOVERED, ROLLCALL_ENDPOINT=rollcall.url)
        print(why.stdout + why.stderr, end="")
        why.check_returncode()


def stop(number: int, _: object) -> None:
    """A second Ctrl-C must not cut the clearing up short."""
    signal.signal(number, signal.SIG_IGN)
    sys.exit(128 + number)


def end_children() -> None:
    """An interrupt can come just as a program starts, before anything holds its ID."""
    for child in map(int, Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()):
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


if __name__ == "__main__":
    for number in [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]:
        signal.signal(number, stop)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            main(Path(scratch))
        finally:
            end_children()
