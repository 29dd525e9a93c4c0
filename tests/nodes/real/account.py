"""Rollcall, and a scripted EC2 whose instances are the machines."""

import threading
from pathlib import Path
from typing import Any

from harness.processes import aws_environment, built, session, until
from harness.rollcall import CLUSTER, Rollcall, ScriptedAws

from .machine import GATEWAY, Machine

LAUNCHED = {"launched_at": "2020-01-01T00:00:00Z"}


class Account(Rollcall):
    """It listens where pods can reach it. EC2 cuts a machine's power when it is told to terminate it."""

    def __init__(self, folder: Path) -> None:
        self.aws, self.folder, self.url = ScriptedAws(folder), folder, f"http://{GATEWAY}:7070"
        self.command = [built("rollcall"), "local", "--aws", "--listen", f"{GATEWAY}:7070", "--data", folder / "table"]
        self.env = aws_environment(self.aws.url) | {"REPAIR_CLUSTERS": CLUSTER, "REPAIRS_PER_HOUR": "20"}
        self.machines: dict[str, tuple[Machine, dict[str, Any]]] = {}
        self.terminated: set[str] = set()
        self.closed = threading.Event()
        self.start()
        self.obeying = threading.Thread(target=self.obey)
        self.obeying.start()

    def __exit__(self, *_: object) -> None:
        self.closed.set()
        self.obeying.join()
        self.aws.kill()
        self.kill()

    def obey(self) -> None:
        while not self.closed.wait(0.5):
            for instance in self.aws.terminations():
                if instance not in self.terminated:
                    self.terminated.add(instance)
                    self.terminate(self.machines[instance][0])

    def sweep(self) -> None:
        """A scheduled sweep may be under way."""
        until(lambda: session().post(f"{self.url}/local/reconcile", json={}).json().get("complete"), pause=1)

    def describe(self, machine: Machine, **facts: Any) -> None:
        """Changes what EC2 says of it, and announces a new state."""
        known = self.machines.setdefault(machine.instance, (machine, dict(LAUNCHED)))[1]
        known |= facts
        self.aws.put(machine.instance, **known)
        if "state" in facts:
            self.announce(facts["state"], machine.instance)

    def terminate(self, machine: Machine) -> None:
        machine.cut_power()
        self.describe(machine, state="terminated")
