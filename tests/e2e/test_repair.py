"""The stack with and without repair, and the upgrade that brings it."""

import json
import re
from pathlib import Path
from typing import Any

import pytest
from aged_moto import OLD_IMAGE
from conftest import PARAMETERS
from emulators import REPO, Sam, eventually, run
from stack import Stack, sample

LAST_RELEASE = "13c5bb3"
ROUTE = "/v1/clusters/prod/repairs"
PROBE = {"id": "", "dry_run": True}


def launch(ec2: Any, cluster: str, image: str = "ami-12345678") -> str:
    tags = [{"Key": "eks:eks-cluster-name", "Value": cluster}, {"Key": "karpenter.sh/nodepool", "Value": "default"}]
    specifications = [{"ResourceType": "instance", "Tags": tags}]
    reply = ec2.run_instances(ImageId=image, MinCount=1, MaxCount=1, TagSpecifications=specifications)
    return str(reply["Instances"][0]["InstanceId"])


def roles_that_may_repair(stack: Stack) -> list[str]:
    iam = stack.client("iam")

    def policies(role: str) -> list[Any]:
        names = iam.list_role_policies(RoleName=role)["PolicyNames"]
        return [iam.get_role_policy(RoleName=role, PolicyName=name)["PolicyDocument"] for name in names]

    roles = stack.resources("AWS::IAM::Role")
    return [name for name, role in roles.items() if re.search("ec2:(Terminate|Reboot)", json.dumps(policies(role)))]


def test_by_default_there_is_no_function_and_no_permission(stack: Stack) -> None:
    assert [name for name in stack.resources() if name.startswith("Repair")] == ["RepairsRoute"]
    assert roles_that_may_repair(stack) == []
    assert stack.json(ROUTE, PROBE)["refused"] == "not_enabled"


@pytest.mark.parametrize("api", [{}, {"VpcEndpointIds": "vpce-0123abcd"}], ids=["public", "private"])
def test_with_repair_one_function_asks_ec2_and_guards_it(
    released: Sam, ministack: str, ec2: Any, api: dict[str, str]
) -> None:
    name = f"repairing-{len(api)}"
    released.deploy(name, RepairClusters="dev,prod", **api, **PARAMETERS)
    own, old, foreign = launch(ec2, "prod"), launch(ec2, "prod", OLD_IMAGE), launch(ec2, "staging", OLD_IMAGE)
    with Stack(name, ministack) as stack:
        eventually(stack.sweep)
        assert roles_that_may_repair(stack) == ["RepairRole"]
        assert stack.call(ROUTE, PROBE, signed=False).status_code == 403
        assert stack.json(ROUTE, PROBE)["refused"] is None
        assert stack.json("/v1/clusters/staging/repairs", {"id": foreign})["refused"] == "not_enabled"
        assert stack.json(ROUTE, {"id": foreign})["refused"] == "other_cluster"
        assert stack.json(ROUTE, {"id": own})["refused"] == "too_young"
        assert stack.json(ROUTE, {"id": foreign, "action": "reboot"})["refused"] == "other_cluster"
        assert any("too_young" in it["what"] for it in stack.json(f"/v1/instances/{own}/history")["history"])
        assert stack.json(ROUTE, {"id": old, "action": "reboot"})["rebooted"]
        assert stack.json(f"/v1/instances/{old}")["rebooted_at"]
        assert stack.json(ROUTE, {"id": old})["terminated"]

        note = {"id": own, "node_name": "worker", "cause": "drift"}
        assert stack.json("/v1/clusters/prod/notes", {"notes": [note]}) == {"noted": 1}
    ec2.terminate_instances(InstanceIds=[own, old, foreign])


def test_the_last_releases_stack_upgrades_and_repair_goes_on_and_off(
    released: Sam, ministack: str, dist: Path, tmp_path: Path
) -> None:
    """The old template runs today's functions. tests/service opens the old records."""
    old = run("git", "show", f"{LAST_RELEASE}:template.yaml", cwd=REPO).replace("    CodeUri: .\n", "")
    built_by_sam = r"    Metadata:\n.*\n.*\{Binary: (.*)\}\n    Properties:\n"
    (tmp_path / "old.yaml").write_text(re.sub(built_by_sam, rf"    Properties:\n      CodeUri: {dist}/\1.zip\n", old))
    released.deploy("mended", tmp_path / "old.yaml", **PARAMETERS)

    with Stack("mended", ministack) as stack:
        stack.send(sample("samples/cloudtrail-terminate-instances.json"))
        eventually(lambda: stack.assert_reasons({"i-0e000000000000011": "shutting_down"}))
        for parameters, refused in [
            ({}, "not_enabled"),
            ({"RepairClusters": "prod"}, None),
            ({"RepairClusters": '""'}, "not_enabled"),
        ]:
            released.deploy("mended", **parameters, **PARAMETERS)
            assert Stack("mended", ministack).outputs.items() >= stack.outputs.items()
            assert stack.json(ROUTE, PROBE)["refused"] == refused
            assert roles_that_may_repair(stack) == ([] if refused else ["RepairRole"])
            stack.assert_reasons({"i-0e000000000000011": "shutting_down"})
