"""Starting programs on loopback, with nothing in their environment that could lead to a real account."""

import atexit
import json
import os
import re
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

import requests

REPO = Path(__file__).resolve().parents[3]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", REPO / "target"))
ACCOUNT = "111122223333"
REGION = "us-west-2"

T = TypeVar("T")


def built(name: str) -> Path:
    """A binary of the workspace. The benchmarks set ROLLCALL_RELEASE to use the optimised ones."""
    return TARGET / "lambda" / name / "bootstrap" if os.environ.get("ROLLCALL_RELEASE") else TARGET / "debug" / name


def aws_environment(endpoint: str, region: str = REGION) -> dict[str, str]:
    keys = {"AWS_ACCESS_KEY_ID": "testing", "AWS_SECRET_ACCESS_KEY": "testing"}
    return keys | {"AWS_REGION": region, "AWS_ENDPOINT_URL": endpoint}


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def session() -> requests.Session:
    plain = requests.Session()
    plain.trust_env = False
    return plain


def until(check: Callable[[], T | None], seconds: float = 120, pause: float = 0.2) -> T:
    """Returns the first true result of `check`. The patience only ever delays a failure."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            result = check()
        except requests.ConnectionError:
            result = None
        if result:
            return result
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(pause)


class Process:
    def __init__(self, command: Sequence[object], log: Path, env: dict[str, str] | None = None) -> None:
        self.log = log
        isolated = {"PATH": os.environ["PATH"], "HOME": str(log.parent), "AWS_EC2_METADATA_DISABLED": "true"}
        with log.open("wb") as output:
            self.child = subprocess.Popen(
                [str(part) for part in command], env=isolated | (env or {}), stdout=output, stderr=output
            )
        # An interrupt can come before anything has taken charge of it.
        atexit.register(self.kill)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def kill(self) -> None:
        self.child.kill()
        self.child.wait()

    def printed(self, pattern: str, pause: float = 0.05) -> re.Match[str]:
        """Waits for the pattern in its output, and fails at once if it has ended."""

        def search() -> re.Match[str] | None:
            has_ended, output = self.child.poll() is not None, self.log.read_text()
            found = re.search(pattern, output)
            assert found or not has_ended, output[-3000:]
            return found

        return until(search, pause=pause)

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.child.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6

    def cpu_seconds(self) -> float:
        tasks = Path(f"/proc/{self.child.pid}/task").glob("*/schedstat")
        return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


class Pod(Process):
    """The agent or the proxy: it logs JSON, and serves metrics and health routes."""

    def __init__(self, command: Sequence[object], log: Path, env: dict[str, str]) -> None:
        super().__init__(command, log, env)
        self.url = "http://" + self.printed(r'"address":"([^"]+)"')[1]

    def get(self, path: str) -> requests.Response:
        return session().get(self.url + path, timeout=30)

    def await_ready(self) -> None:
        until(lambda: self.get("/readyz").ok)

    def logged(self, level: str) -> list[Any]:
        lines = map(json.loads, self.log.read_text().splitlines())
        return [line for line in lines if line["level"] == level]

    def metrics(self) -> dict[str, float]:
        """Each series by its name and labels."""
        lines = [line.rsplit(" ", 1) for line in self.get("/metrics").text.splitlines() if not line.startswith("#")]
        return {series: float(value) for series, value in lines}
