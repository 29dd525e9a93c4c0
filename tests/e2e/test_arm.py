"""The release's Arm programs under QEMU, with nothing but the image's own files. scripts/test-release runs this."""

import shutil
import tarfile

import pytest
from emulators import VERSION, run
from harness.control_plane import control_plane
from harness.machines import Machines, new_instance, provider_id
from harness.processes import Pod, aws_environment, session, until
from harness.rollcall import Release, Rollcall, ScriptedAws
from images import inside, unpack

QEMU = "qemu-aarch64-static"


@pytest.fixture(scope="module")
def image(dist, tmp_path_factory):
    """Its root, the start of a command that runs there, and its environment."""
    root, config = unpacked = unpack(dist, "arm64", tmp_path_factory.mktemp("arm"))
    shutil.copy(shutil.which(QEMU), root)
    return root, [*inside(unpacked), f"/{QEMU}"], dict(setting.split("=") for setting in config["Env"])


@pytest.fixture
def aws(tmp_path):
    with ScriptedAws(tmp_path) as aws:
        yield aws


@pytest.fixture
def rollcall(tmp_path, aws):
    with Rollcall(tmp_path, aws.url, "--no-schedule") as rollcall:
        yield rollcall


def test_the_agent_fences_a_dead_node_and_spares_a_live_one(image, aws, rollcall, tmp_path):
    root, emulated, env = image
    with (
        control_plane(tmp_path) as kubernetes,
        Machines(kubernetes) as machines,
        Release(kubernetes, rollcall.url, "fencing.enabled=true") as release,
    ):
        instances = {name: new_instance() for name in ["dead", "alive"]}
        aws.put(*instances.values())
        rollcall.sweep()
        for name, instance in instances.items():
            machines.join(name, provider_id(instance), alive=name == "alive")
        pods = {name: machines.run_pod(name) for name in instances}
        shutil.copy(release.kubeconfig, root / "kubeconfig")
        command = [*emulated, "/rollcall-agent", "--listen=127.0.0.1:0", *release.arguments]
        with Pod(command, tmp_path / "agent.log", env | {"KUBECONFIG": "/kubeconfig"}) as agent:
            agent.await_ready()
            rollcall.announce("terminated", instances["dead"])
            until(lambda: "Fenced" in kubernetes.events_of("dead") and not kubernetes.node("dead"))
        assert {name: machines.pod_uid(name) for name in pods} == pods | {"dead": None}


def test_the_proxy_passes_a_call_on(image, aws, rollcall, tmp_path):
    _, emulated, env = image
    aws.put(instance := new_instance())
    command = [*emulated, "/rollcall-proxy", "--listen=127.0.0.1:0", "--endpoint", rollcall.url]
    with Pod(command, tmp_path / "proxy.log", env | aws_environment(aws.url)) as proxy:
        assert instance in session().post(proxy.url, data={"Action": "DescribeInstances"}).text


def test_the_command_reads_a_service(image, dist, rollcall):
    root, emulated, env = image
    with tarfile.open(dist / f"rollcall-{VERSION}-aarch64-linux.tar.gz") as archive:
        archive.extractall(root, filter="data")
    rollcall.sweep()
    command = [shutil.which(emulated[0]), *emulated[1:], "/rollcall", "status", "--endpoint", rollcall.url]
    assert f"version {VERSION}" in run(*command, env=env)
