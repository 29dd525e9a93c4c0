"""Every name that the last release documents is still there."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

REPO = Path(__file__).resolve().parents[2]
PROGRAMS = Path(os.environ["CARGO_TARGET_DIR"]) / "debug"


def run(*command):
    return subprocess.check_output(command, cwd=REPO, text=True)


def released(path):
    return run("git", "show", f"{os.environ['LAST_RELEASE']}:{path}")


def keys(value, path=""):
    """The path of each key, at any depth."""
    children = (
        value.items() if isinstance(value, dict) else [("", it) for it in value] if isinstance(value, list) else []
    )
    return {path} | {found for key, child in children for found in keys(child, f"{path}/{key}")}


@pytest.mark.parametrize("path", ["docs/openapi.json", "charts/rollcall/values.schema.json"])
def test_every_route_field_and_chart_value_remains(path):
    def names(text):
        return {key for key in keys(json.loads(text)) if re.fullmatch(r"/paths//.*/(get|post)|.*/properties/\w+", key)}

    assert len(names(released(path))) > 40
    assert names(released(path)) - names((REPO / path).read_text()) == set()


def test_every_flag_remains():
    commands = re.findall(r"^  ([a-z][a-z-]+)  ", run(PROGRAMS / "rollcall", "--help"), re.MULTILINE)
    programs = [["rollcall-agent"], ["rollcall-proxy"], *(["rollcall", it] for it in commands if it != "help")]
    helps = "".join(run(PROGRAMS / program, *command, "--help") for program, *command in programs)
    rows = [
        row for page in ["command", "chart", "proxy"] for row in re.findall(r"^\|.*", released(f"docs/{page}.md"), re.M)
    ]
    documented = set(re.findall(r"--[a-z][a-z-]+", " ".join(rows))) - {"--wait", "--atomic"}
    assert len(documented) > 25
    assert documented - set(re.findall(r"--[a-z][a-z-]+", helps)) == set()
