"""Today's command over three stacks: today's, the last release's, and one that is down."""

import json
import os
import socket
import subprocess
from pathlib import Path

from harness.processes import REPO, Process, built

OLD_COMMAND = Path(os.environ["ROLLCALL_LAST"]) / "bin/rollcall"
LOST_BY_THE_OLD = "i-0aaaaaaaaaaaaaaa1"


def serve(program: Path, events: str, folder: Path) -> Process:
    return Process([program, "local", "--listen=127.0.0.1:0", f"--replay={REPO}/events/{events}"], folder / "log")


def test_the_older_and_the_missing_stack_are_named_and_the_total_is_not_called_complete(tmp_path: Path) -> None:
    for name in ["new", "old"]:
        (tmp_path / name).mkdir()
    with (
        serve(built("rollcall"), "night", tmp_path / "new") as new,
        serve(OLD_COMMAND, "stories/1-spot-interruption.jsonl", tmp_path / "old") as old,
        socket.socket() as refusing,
    ):
        refusing.bind(("127.0.0.1", 0))
        endpoints = [service.printed(r"listening on (\S+)")[1] for service in [new, old]]
        endpoints.append(f"http://127.0.0.1:{refusing.getsockname()[1]}")

        def ask(*arguments: str) -> subprocess.CompletedProcess[str]:
            command = [str(built("rollcall")), *arguments, *(f"--endpoint={endpoint}" for endpoint in endpoints)]
            done = subprocess.run(command, capture_output=True, text=True, env={})
            assert done.returncode == 2, done.stderr
            assert f"warning: --endpoint {endpoints[1]}: it is version 0.2.0, older" in done.stderr
            assert f"error: --endpoint {endpoints[2]}: cannot reach" in done.stderr
            return done

        since = ["--since", "2026-06-09T00:00:00Z"]
        assert ask("losses", *since).stdout.startswith("At least 41 instances went")
        losses = json.loads(ask("losses", *since, "--json").stdout)
        assert (losses["complete"], [bool(stack["error"]) for stack in losses["stacks"]]) == (
            False,
            [False, False, True],
        )
        assert "because of a spot interruption" in ask("why", LOST_BY_THE_OLD).stdout
        (answer,) = json.loads(ask("has", LOST_BY_THE_OLD, "--json").stdout)["answers"]
        assert (answer["reason"], answer["target"]) == ("terminated", f"--endpoint {endpoints[1]}")
