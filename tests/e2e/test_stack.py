"""Roles, parameters, updates and removal."""

import json
import re
import tomllib

import pytest
from conftest import PARAMETERS
from emulators import REGION, REPO, Sam, eventually
from stack import Stack, sample


def test_the_emulator_enforces_the_functions_roles(stack):
    """So every other test here shows that the roles allow the DynamoDB and SQS calls that are made."""
    iam = stack.client("iam")
    role = {"RoleName": stack.resource("QueryRole"), "PolicyName": "query"}
    policy = json.dumps(iam.get_role_policy(**role)["PolicyDocument"])
    iam.put_role_policy(**role, PolicyDocument=policy.replace("dynamodb:BatchGetItem", "dynamodb:GetItem"))
    try:
        reply = stack.call("/v1/instances/i-0123abcd")
    finally:
        iam.put_role_policy(**role, PolicyDocument=policy)
    assert reply.status_code == 503
    assert "AccessDenied" in reply.json()["detail"]


@pytest.mark.parametrize(
    ("parameter", "accepted", "rejected"),
    [
        ("ReconcileInterval", "1m 60s 90s 1h30m 1.5h 0h5m 7d", "off 59s 0m 500ms 60 1M 1m30 -1m"),
        ("SubnetRefreshInterval", "off 1m 10m", "30s 0s never"),
        ("SecurityGroupRefreshInterval", "off 1m 10m", "30s 0s never"),
        ("AbsenceGrace", "0 0s 500ms 5m", "off 5 1w"),
        ("TombstoneTtl", "1h 60m 3600s 7d", "59m 3599s 0d"),
    ],
)
def test_the_template_rejects_what_the_functions_would(stack, parameter, accepted, rejected):
    template = (REPO / "template.yaml").read_text()
    pattern = re.search(rf"  {parameter}:\n(?:    .*\n)*?    AllowedPattern: '(.*)'", template)[1]
    setting = re.search(rf"(\w+): !Ref {parameter}\n", template)[1]
    for value in accepted.split() + rejected.split():
        # The replay fails too, but only after the settings have been read.
        error = stack.rollcall("local", "--listen", "127.0.0.1:0", "--replay", "nowhere", **{setting: value}).stderr
        assert bool(re.fullmatch(pattern, value)) == (setting not in error) == (value in accepted.split()), value


def test_the_functions_are_built_for_the_templates_architecture_on_any_machine():
    """cargo-lambda builds for the machine that it runs on, unless the workspace names an architecture."""
    (architecture,) = set(re.findall(r"Architectures: \[(\w+)\]", (REPO / "template.yaml").read_text()))
    workspace = tomllib.loads((REPO / "Cargo.toml").read_text())["workspace"]
    assert workspace["metadata"]["lambda"]["build"] == {architecture: True}


def test_sam_finds_the_source_template_valid(ministack, tmp_path):
    assert "is a valid SAM Template" in Sam(ministack, tmp_path, None)("validate", "--lint", "--region", REGION)


def test_a_deploy_with_too_short_an_interval_fails(sam):
    # sam echoes its parameters, so the name alone would match any failure.
    with pytest.raises(AssertionError, match=r"Parameter 'SubnetRefreshInterval' must be at least 1m"):
        sam.deploy("hasty", SubnetRefreshInterval="30s")


def test_an_update_keeps_the_records_and_a_delete_keeps_the_table(sam, ministack):
    sam.deploy("passing", **PARAMETERS)
    stack = Stack("passing", ministack)
    stack.send(sample("samples/cloudtrail-terminate-instances.json"))
    eventually(lambda: stack.assert_reasons({"i-0e000000000000011": "shutting_down"}))

    sam.deploy("passing", **PARAMETERS, AbsenceGrace="10m")
    assert stack.json("/v1/status")["settings"]["ABSENCE_GRACE"] == "10m"
    stack.assert_reasons({"i-0e000000000000011": "shutting_down"})

    sam("delete", "--stack-name", "passing", "--region", REGION, "--no-prompts")
    assert stack.client("dynamodb").scan(TableName=stack.outputs["TableName"])["Count"] > 0
