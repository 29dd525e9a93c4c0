"""scripts/demo, as a newcomer runs it."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from harness.manual import blocks
from harness.processes import REPO, until


def start(folder):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
    return subprocess.Popen([REPO / "scripts/demo"], env=os.environ | {"TMPDIR": str(folder)}, **options)


def assert_nothing_is_left(demo, folder):
    with pytest.raises(ProcessLookupError):
        os.killpg(demo.pid, 0)
    assert list(folder.iterdir()) == []


def without_times(text):
    return " ".join(re.sub(r"\d[\d:.Tms-]*Z?", "0", text).split())


def test_it_prints_what_the_readme_shows(tmp_path):
    with start(tmp_path) as demo:
        output = demo.stdout.read()
    assert demo.returncode == 0, output
    assert_nothing_is_left(demo, tmp_path)
    (shown,) = blocks("README.md", "Try it", "text")
    lines = [without_times(line) for line in shown.splitlines() if line != "…"]
    assert [line for line in lines if line not in without_times(output)] == [], output


@pytest.mark.parametrize(("moment", "send"), [("Starting the cluster", os.kill), ("EC2 takes back", os.killpg)])
def test_an_interrupt_leaves_nothing_running(tmp_path, moment, send):
    with start(tmp_path) as demo:
        assert any(moment in line for line in demo.stdout)
        # At the first moment, this meets a program as it starts.
        until(Path(f"/proc/{demo.pid}/task/{demo.pid}/children").read_text, pause=0)
        send(demo.pid, signal.SIGINT)
        assert demo.stdout.read() == ""
    assert demo.returncode == 130
    assert_nothing_is_left(demo, tmp_path)
