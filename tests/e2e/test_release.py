"""What scripts/release writes, used with no Rust."""

import json
import os
import shutil
import subprocess
import tarfile

import pytest
import yaml
from conftest import PARAMETERS
from emulators import ACCOUNT, REGION, REPO, VERSION, client, run
from images import registry
from stack import Stack


@pytest.fixture(scope="module")
def stack(released, ministack):
    released.deploy("released", **PARAMETERS)
    with Stack("released", ministack) as stack:
        yield stack


def test_the_checksums_cover_every_file(dist):
    checked = run("sha256sum", "--check", "--strict", "SHA256SUMS", cwd=dist).splitlines()
    assert set(checked) == {f"{path.name}: OK" for path in dist.iterdir() if path.name != "SHA256SUMS"}


def test_one_version_is_in_everything(dist, stack, released_command):
    assert stack.json("/v1/status")["version"] == VERSION
    assert run(released_command, "--version").split() == ["rollcall", VERSION]
    for name in ["template.yaml", "stackset.json"]:
        assert yaml.safe_load((dist / name).read_text())["Description"].endswith(f" Version {VERSION}.")

    values = ["--set", "endpoint=https://api.example", "--set", "cluster=prod"]
    rendered = yaml.safe_load_all(run("helm", "template", "rollcall", dist / f"rollcall-{VERSION}.tgz", *values))
    (agent,) = [found for found in rendered if found and found["kind"] == "Deployment"]
    with tarfile.open(dist / f"rollcall-image-{VERSION}.tar") as image:
        (tags,) = [entry["RepoTags"] for entry in json.load(image.extractfile("manifest.json"))]
    pod = agent["spec"]["template"]["spec"]
    assert [container["image"] for container in pod["containers"]] == tags == [f"rollcall:{VERSION}"]
    # The Pod Identity examples name it.
    assert pod["serviceAccountName"] == "rollcall-agent"


def test_the_bill_of_materials_lists_the_crates_and_what_else_is_in_the_image(dist):
    bill = json.loads((dist / f"rollcall-{VERSION}.cdx.json").read_text())
    versions = {component["name"]: component.get("version") for component in bill["components"]}
    assert bill["metadata"]["component"]["version"] == versions["rollcall-agent"] == VERSION
    assert {"aws-sdk-ec2", "kube", "sysroot_linux-64", "ca-certificates"} <= versions.keys()


def test_an_event_becomes_an_answer_and_the_command_finds_the_ghost(stack, released_command, tmp_path):
    instance = stack.assert_an_event_becomes_an_answer()
    node = {"kind": "Node", "metadata": {"name": "haunted"}, "spec": {"providerID": f"aws:///{REGION}a/{instance}"}}
    nodes = tmp_path / "nodes.json"
    nodes.write_text(json.dumps({"kind": "List", "items": [node]}))

    found = stack.rollcall("ghosts", nodes, "--stack", stack.name, program=released_command, PATH="")
    assert found.returncode == 1, found.stderr
    assert any("haunted" in line and "terminated" in line for line in found.stdout.splitlines()), found.stdout


def test_the_stack_sets_template_needs_no_transform_and_deploys_from_a_regions_bucket(dist, ministack):
    """The emulator has no stack sets, so this makes the one stack that a set would make in each account."""
    stacks = client("cloudformation", ministack)

    def create(name, template, **parameters):
        listed = [{"ParameterKey": key, "ParameterValue": value} for key, value in parameters.items()]
        stacks.create_stack(StackName=name, Parameters=listed, Capabilities=["CAPABILITY_IAM"], **template)
        stacks.get_waiter("stack_create_complete").wait(StackName=name, WaiterConfig={"Delay": 1})

    run("cfn-lint", dist / "stackset.json", dist / "template.yaml")
    assert "Transform" not in json.loads((dist / "stackset.json").read_text())
    bucket = {"TemplateBody": (REPO / "infra/release-bucket.yaml").read_text()}
    create("code", bucket, CodeBucketPrefix="code", OrganizationId="o-0123456789")
    for path in [*dist.glob("*.zip"), dist / "stackset.json"]:
        key = f"rollcall/{VERSION}/{path.name}"
        client("s3", ministack).put_object(Bucket=f"code-{REGION}", Key=key, Body=path.read_bytes())

    # As long as the names that a stack set gives.
    name = "StackSet-rollcall-01234567-89ab-cdef-0123-456789abcdef"
    url = f"https://s3.{REGION}.amazonaws.com/code-{REGION}/rollcall/{VERSION}/stackset.json"
    create(name, {"TemplateURL": url}, CodeBucketPrefix="code", AbsenceGrace="7m", **PARAMETERS)
    with Stack(name, ministack) as stack:
        stack.assert_an_event_becomes_an_answer()
        status = stack.json("/v1/status")
        assert (status["account"], status["region"], status["settings"]["ABSENCE_GRACE"]) == (ACCOUNT, REGION, "7m")


def test_the_published_chart_names_the_published_image(dist, tmp_path):
    with registry(tmp_path) as (address, env):
        copy = shutil.copytree(dist, tmp_path / "dist")
        image, chart = run(REPO / "scripts/publish", copy, f"{address}/team/", env=env).split()
        run("sha256sum", "--check", "--strict", "SHA256SUMS", cwd=copy)
        values = "--set=endpoint=https://api.example,cluster=prod"
        for source in [f"oci://{chart}", copy / f"rollcall-{VERSION}.tgz"]:
            rendered = run("helm", "template", source, "--plain-http", values, env=env)
            assert f'image: "{address}/team/rollcall:{VERSION}"' in rendered
        assert json.loads(run("crane", "manifest", image, env=env))["mediaType"].endswith("index.v1+json")


def test_a_wrong_tag_or_a_folder_in_use_is_refused(tmp_path):
    def refusal(**settings):
        command = [REPO / "scripts/release", tmp_path]
        done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
        assert done.returncode == 1
        return done.stderr

    assert f"the tag is v0.0.0, but the version in Cargo.toml is {VERSION}" in refusal(RELEASE_TAG="v0.0.0")
    (tmp_path / "precious").touch()
    assert "is not empty" in refusal()
    assert (tmp_path / "precious").exists()
