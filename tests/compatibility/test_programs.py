"""One release's programs with the other's service. scripts/test-compatibility runs this."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness.control_plane import control_plane
from harness.machines import Machines, new_instance, provider_id
from harness.processes import REPO, Process, built, until
from harness.rollcall import Release, Rollcall, ScriptedAws

OLD_COMMAND = Path(os.environ["ROLLCALL_LAST"]) / "bin/rollcall"
NODES = REPO / "crates/cli/tests/cli/fixtures/nodes.json"


class OldRollcall(Rollcall):
    def start(self):
        self.command[0] = OLD_COMMAND
        super().start()


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    """Today's service, with every sample event in it."""
    folder = tmp_path_factory.mktemp("service")
    for name in ["night", "stories"]:
        shutil.copytree(REPO / "events" / name, folder / "events" / name)
    command = [built("rollcall"), "local", "--listen=127.0.0.1:0", "--replay", folder / "events"]
    with Process(command, folder / "log") as service:
        yield service.printed(r"listening on (\S+)")[1]


def ask(program, endpoint, *arguments):
    done = subprocess.run([program, *arguments, "--endpoint", endpoint], capture_output=True, text=True, env={})
    assert done.returncode in (0, 1, 3), done.stderr
    assert done.stdout, done.stderr
    return done


def test_the_old_command_reads_every_reply_and_agrees_with_todays(endpoint):
    listed = json.loads(ask(OLD_COMMAND, endpoint, "ls", "--gone", "--json").stdout)["answers"]
    instances = [answer["id"] for answer in listed]
    assert len(instances) > 20
    explanations = [["why", instance] for instance in instances]
    for arguments in [["status"], ["losses"], ["ghosts", NODES], ["has", *instances], *explanations]:
        old, new = (ask(program, endpoint, *arguments) for program in [OLD_COMMAND, built("rollcall")])
        assert old.returncode == new.returncode, arguments


def test_todays_agent_stays_ready_and_fences_with_the_old_service(tmp_path):
    with (
        control_plane(tmp_path) as kubernetes,
        Machines(kubernetes) as machines,
        ScriptedAws(tmp_path) as aws,
        OldRollcall(tmp_path, aws.url) as rollcall,
        Release(kubernetes, rollcall.url, "fencing.enabled=true,fencing.stopped=true") as release,
    ):
        instances = {name: new_instance() for name in ["dead", "stopped", "alive"]}
        aws.put(*instances.values())
        for name, instance in instances.items():
            machines.join(name, provider_id(instance), alive=name == "alive")
        pods = {name: machines.run_pod(name) for name in instances}
        agent = release.start()
        agent.await_ready()
        for name, state in [("stopped", "stopped"), ("dead", "terminated")]:
            aws.put(instances[name], state=state)
            rollcall.announce(state, instances[name])
        until(lambda: not kubernetes.node("dead"))
        # The old service cannot say that the stopped one is not hibernating.
        assert {name: machines.pod_uid(name) for name in pods} == pods | {"dead": None}
        assert agent.get("/readyz").ok
