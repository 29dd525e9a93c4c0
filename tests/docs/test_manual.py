"""The manual's length, its commands and its reference, held to the programs and files that they describe."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import botocore.session
import pytest
import yaml
from botocore import xform_name

REPO = Path(__file__).resolve().parents[2]
PAGES = [REPO / "README.md", *sorted((REPO / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)
REFERENCE = (REPO / "docs/reference.md").read_text()
TEMPLATE = yaml.load((REPO / "template.yaml").read_text(), yaml.BaseLoader)
CHART = REPO / "charts/rollcall"
VALUES = yaml.load((CHART / "values.yaml").read_text(), yaml.BaseLoader)
VERSION = yaml.safe_load((CHART / "Chart.yaml").read_text())["version"]
PATH = f"{os.environ['CARGO_TARGET_DIR']}/debug:{os.environ['PATH']}"

# Each of these refuses an unknown command or flag before it acts on --help.
PARSE_BEFORE_HELP = {"rollcall", "helm", "kubectl", "sam", "cargo", "tar", "curl"}
# The aws command's own, beside those of each operation.
AWS_FLAGS = {"--cli-read-timeout", "--cli-binary-format"}
S3_CP_FLAGS = {"--recursive", "--exclude", "--include"}


def run(*words):
    done = subprocess.run(words, env=os.environ | {"PATH": PATH}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def flags(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", text))


def commands():
    blocks = re.findall(r"^```sh\n(.*?)^```", MANUAL.replace("\\\n", ""), re.MULTILINE | re.DOTALL)
    return [command for block in blocks for command in re.split(r"\n| \| ", block.strip())]


def check_aws(service, operation, *words):
    known = S3_CP_FLAGS
    if (service, operation) != ("s3", "cp"):
        model = botocore.session.get_session().get_service_model(service)
        name = {xform_name(name, "-"): name for name in model.operation_names}[operation]
        known = {f"--{xform_name(member, '-')}" for member in model.operation_model(name).input_shape.members}
    assert flags(" ".join(words)) <= known | AWS_FLAGS


def check(command):
    program, *words = shlex.split(command, comments=True)
    for path in re.findall(r"\b(?:scripts|infra|events/[a-z]+)[\w/.-]*", command):
        assert (REPO / path).exists()
    assert set(re.findall(r"rollcall[-/](\d+\.\d+\.\d+)", command)) <= {VERSION}
    assert set(re.findall(r"--parameter-overrides (\w+)=", command)) <= set(TEMPLATE["Parameters"])
    assert set(re.findall(r"\$([A-Z][a-z]\w+)", command)) <= set(TEMPLATE["Outputs"])
    for value in re.findall(r"--set (\S+)", command):
        run("helm", "template", CHART, f"--set=endpoint=https://api.example,cluster=prod,{value}")
    if program == "aws":
        check_aws(*words)
    elif program.startswith("scripts/"):
        assert flags(" ".join(words)) <= flags((REPO / program).read_text())
    else:
        assert program in PARSE_BEFORE_HELP
        run(program, *words[: words.index("--") if "--" in words else None], "--help")


@pytest.mark.parametrize("command", commands())
def test_each_command_is_one_that_its_program_takes(command):
    check(command)


@pytest.mark.parametrize(
    "command",
    [
        "rollcall pause --cluster prod --during 2h",
        "rollcall local --replay events/day",
        "helm upgrade rollcall chart --set fencing.enable=true",
        "helm upgrade rollcall chart --keep-values",
        "kubectl wait node/a --until=delete",
        "sam deploy --stack rollcall",
        "sam deploy --parameter-overrides RepairCluster=prod",
        "aws sqs start-message-move-task --source x",
        "scripts/release --registry x",
        "tar -xzf dist/rollcall-0.0.1-x86_64-linux.tar.gz",
    ],
)
def test_a_wrong_command_is_noticed(command):
    with pytest.raises(AssertionError):
        check(command)


def test_it_has_at_most_15000_words():
    assert len(MANUAL.split()) <= 15_000


def rows(heading):
    """The names in each row's first cell, and its other cells."""
    section = REFERENCE.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    for row in re.findall(r"^\| (`.*)\|$", section, re.MULTILINE):
        names, *cells = [cell.replace("`", "").strip() for cell in row.split("|")]
        yield from ((name, cells) for name in names.split(", "))


def own_flags(*program):
    return set(re.findall(r"^ +(?:-\w, )?(--[a-z-]+)", run(*program, "-h"), re.MULTILINE)) - {"--help", "--version"}


def test_the_reference_has_each_command_and_flag():
    names = set(re.findall(r"^  ([a-z][a-z-]+)  ", run("rollcall", "--help"), re.MULTILINE)) - {"help"}
    shared = own_flags("rollcall")
    listed = {name: flags(cells[0]) for name, cells in rows("The command")}
    assert listed == {name: own_flags("rollcall", name) - shared for name in names}
    assert {flag for _, cells in rows("The chart") for flag in flags(cells[1])} == own_flags("rollcall-agent")
    assert shared | own_flags("rollcall-proxy") <= flags(REFERENCE)


def test_the_reference_has_each_parameter_with_its_default_and_each_output():
    listed = {name: cells[0] for name, cells in rows("The stack")}
    assert listed == {name: parameter["Default"] for name, parameter in TEMPLATE["Parameters"].items()}
    assert set(re.findall(r"`(\w+)`", re.search("The outputs are.*", REFERENCE)[0])) == set(TEMPLATE["Outputs"])


def test_the_reference_has_each_value_with_its_default():
    listed = {name: cells[0] for name, cells in rows("The chart")}
    others = set(re.findall(r"`(\w+)`", re.search("The others are.*", REFERENCE)[0]))
    actual = {}
    for name in VALUES.keys() - others:
        is_group = isinstance(VALUES[name], dict)
        actual |= {f"{name}.{key}": it or "" for key, it in VALUES[name].items()} if is_group else {name: VALUES[name]}
    assert listed == actual
    assert others <= set(json.loads((CHART / "values.schema.json").read_text())["properties"])


def test_each_route_and_alert_is_named():
    paths = json.loads((REPO / "docs/openapi.json").read_text())["paths"]
    routes = {f"{method.upper()} {path.removeprefix('/v1')}" for path in paths for method in paths[path]}
    alerts = set(re.findall(r"alert: (\w+)", (CHART / "files/alerts.yaml").read_text()))
    assert {name for name in routes | alerts if f"`{name}`" not in MANUAL} == set()
