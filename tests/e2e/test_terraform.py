"""The module in infra/terraform, run by OpenTofu."""

import json
import os
import shutil
from pathlib import Path

import pytest
from conftest import PARAMETERS
from emulators import REPO, VERSION, client, environment, free_port, run
from stack import Stack


@pytest.fixture
def tofu(ministack, tmp_path):
    """Runs OpenTofu in a folder of a copy of infra/, with the providers that scripts/install-tools fetched."""
    tools = Path(os.environ.get("ROLLCALL_TOOLS", REPO / ".tools"))
    mirror = tmp_path / "providers"
    for name in ["aws", "helm"]:
        (provider,) = tools.glob(f"terraform-provider-{name}/plugins/*/hashicorp/{name}/*/*")
        link = mirror.joinpath("registry.opentofu.org", *provider.parts[-4:])
        link.parent.mkdir(parents=True)
        link.symlink_to(provider)
    shutil.copytree(REPO / "infra", tmp_path / "infra", ignore=shutil.ignore_patterns(".terraform*", "*.tfstate*"))
    # Nothing listens there, so a call that misses the emulator fails.
    nowhere = f"http://127.0.0.1:{free_port()}"
    env = environment(ministack, HTTP_PROXY=nowhere, HTTPS_PROXY=nowhere, TF_CLI_ARGS_init=f"-plugin-dir={mirror}")
    return lambda folder, *arguments: run("tofu", *arguments, "-no-color", cwd=tmp_path / "infra" / folder, env=env)


def test_the_module_applies_updates_and_destroys(tofu, ministack, dist, tmp_path):
    s3 = client("s3", ministack)
    s3.create_bucket(Bucket="terraform", CreateBucketConfiguration={"LocationConstraint": s3.meta.region_name})
    module = tmp_path / "infra/terraform"
    (module / "provider.tf").write_text('provider "aws" {\n  s3_use_path_style = true\n}\n')

    def apply(repair_clusters=(), **parameters):
        inputs = {"name": "terraformed", "release_dir": str(dist), "bucket": "terraform", "clusters": ["prod"]}
        inputs |= {"repair_clusters": repair_clusters, "parameters": PARAMETERS | parameters}
        (module / "terraform.tfvars.json").write_text(json.dumps(inputs))
        tofu("terraform", "apply", "-auto-approve")
        return {name: output["value"] for name, output in json.loads(tofu("terraform", "output", "-json")).items()}

    def for_prod(policy):
        text = (REPO / f"infra/{policy}.json").read_text()
        return text.replace("API_ARN", stack.outputs["ApiArn"]).replace("CLUSTER_NAME", "prod")

    def repair_functions():
        resources = stack.client("cloudformation").list_stack_resources(StackName=stack.name)["StackResourceSummaries"]
        return [found for found in resources if found["LogicalResourceId"] == "RepairFunction"]

    tofu("terraform", "init")
    outputs = apply()
    stack = Stack("terraformed", ministack)
    instance = stack.assert_an_event_becomes_an_answer()

    assert (outputs["endpoint"], outputs["release_version"]) == (stack.outputs["Endpoint"], VERSION)
    for policy, name in [
        (outputs["read_policy"], "controller-read"),
        (outputs["mark_policies"]["prod"], "controller-mark"),
        (outputs["agent_policies"]["prod"], "agent-policy"),
        (outputs["observer_policies"]["prod"], "observer-policy"),
        (outputs["operator_policies"]["prod"], "operator-policy"),
        (outputs["proxy_policy"], "proxy-policy"),
    ]:
        assert policy == for_prod(name)
    assert (outputs["repair_policies"], repair_functions()) == ({}, [])
    # This fails if the plan is not empty.
    tofu("terraform", "plan", "-detailed-exitcode")

    outputs = apply(repair_clusters=["prod"], AbsenceGrace="7m")
    assert outputs["repair_policies"] == {"prod": for_prod("repair-policy")}
    assert len(repair_functions()) == 1
    assert stack.json("/v1/status")["settings"]["ABSENCE_GRACE"] == "7m"
    stack.assert_reasons({instance: "terminated"})

    tofu("terraform", "destroy", "-auto-approve")
    stacks = stack.client("cloudformation").list_stacks()["StackSummaries"]
    assert {found["StackStatus"] for found in stacks if found["StackName"] == stack.name} == {"DELETE_COMPLETE"}
    assert s3.list_objects_v2(Bucket="terraform")["KeyCount"] == 0
    assert stack.client("dynamodb").scan(TableName=stack.outputs["TableName"])["Count"] > 0


def test_the_example_is_valid(tofu):
    """Applying it takes an EKS cluster."""
    tofu("terraform/example", "init")
    assert json.loads(tofu("terraform/example", "validate", "-json"))["valid"]
