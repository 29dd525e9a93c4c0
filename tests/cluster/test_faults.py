"""The agent's own HTTP clients, when the API server or Rollcall fails."""

import re
import shlex
import signal
import subprocess
import time

from harness.control_plane import NODES
from harness.gateway import Gateway
from harness.machines import marks, new_instance, provider_id, taints
from harness.processes import REPO, built, until
from harness.rollcall import kubectl

FENCING = "fencing.enabled=true"
SILENCE = 15


def test_silence_starts_again_after_the_api_server_has_turned_everyone_away(kubernetes, machines, rollcall, install):
    instance = new_instance()
    machines.join("browned-out", provider_id(instance), alive=False)
    rollcall.announce("terminated", instance)
    release = install(FENCING)
    with Gateway(kubernetes) as gateway:
        release.start(env=release.through(gateway.url))
        until(lambda: gateway.lease_reads >= 2)
        gateway.is_throttling, before = True, gateway.lease_reads
        until(lambda: gateway.lease_reads >= before + 3)
        recovered_at, gateway.is_throttling = time.monotonic(), False
        until(lambda: "Fencing" in kubernetes.events_of("browned-out"))
        # A slow machine can only make this longer.
        assert time.monotonic() - recovered_at >= SILENCE


def test_a_watch_that_is_never_answered_is_logged_and_begun_again(kubernetes, machines, rollcall, install):
    instance = new_instance()
    release = install()
    with Gateway(kubernetes) as gateway:
        gateway.node_watches_to_hang = 1
        replica = release.start(env=release.through(gateway.url))
        until(lambda: gateway.node_watches_to_hang == 0)
        machines.join("unseen", provider_id(instance), alive=False)
        rollcall.announce("terminated", instance)
        until(lambda: "InstanceGone" in kubernetes.events_of("unseen"))
        assert any("the watch of Nodes failed" in line["message"] for line in replica.logged("ERROR"))
        replica.await_ready()


def test_while_rollcall_is_down_the_pod_is_live_and_unready_and_lets_go_when_stopped(
    kubernetes, machines, rollcall, install
):
    instance = new_instance()
    machines.join("held", provider_id(instance), finalizers=["example.com/other"])
    rollcall.announce("shutting-down", instance)
    replica = install(FENCING).start()
    until(lambda: marks(kubernetes.node("held")) == ["rollcall/fencing"])
    replica.await_ready()

    rollcall.kill()
    until(lambda: replica.get("/readyz").status_code == 503)
    assert (replica.get("/healthz").status_code, len(until(lambda: replica.logged("ERROR")))) == (200, 1)

    replica.child.send_signal(signal.SIGTERM)
    assert replica.child.wait(timeout=60) == 0
    assert kubernetes.node("held")["metadata"]["finalizers"] == ["example.com/other"]


def test_cleaning_up_takes_off_the_marks_of_each_level_that_is_off_and_nobody_elses(kubernetes, machines):
    leaving = '{"since":"2026-06-09T17:00:00Z","was_removed":false,"replaced":"true"}'
    annotations = {"rollcall/fencing": "tainted", "rollcall/freeing": "{}", "rollcall/leaving": leaving}
    annotations |= {"k8s.io/cluster-autoscaler-enabled": "false", "rollcall/skip-fencing": "true"}
    full = {"allocatable": {"pods": "0"}}
    machines.join(
        "left", "", status=full, annotations=annotations, finalizers=["rollcall/fencing", "example.com/other"]
    )
    out_of_service = {"key": "node.kubernetes.io/out-of-service", "value": "rollcall", "effect": "NoExecute"}
    kubernetes.patch(f"{NODES}/left", {"spec": {"taints": [out_of_service, {"key": "other", "effect": "NoSchedule"}]}})

    def clean_up(*levels):
        command = [built("rollcall-agent"), "--clean-up", *levels]
        subprocess.run(command, env={"KUBECONFIG": str(kubernetes.kubeconfig)}, check=True, capture_output=True)
        return kubernetes.node("left")

    assert marks(clean_up("--autoscaler")) == ["rollcall/leaving"]
    node = clean_up()
    assert (marks(node), taints(node), node["metadata"]["finalizers"]) == ([], {"other"}, ["example.com/other"])
    assert node["metadata"]["annotations"]["k8s.io/cluster-autoscaler-enabled"] == "true"
    assert node["metadata"]["annotations"]["rollcall/skip-fencing"] == "true"
    assert node["status"]["allocatable"]["pods"] == "110"


def test_the_manuals_command_takes_off_the_finalizer_and_no_other(kubernetes, machines):
    (command,) = re.findall(r"^kubectl (patch node .*)$", (REPO / "docs/fencing.md").read_text(), re.MULTILINE)
    arguments = shlex.split(command)
    machines.join(arguments[2], "", finalizers=["example.com/other", "rollcall/fencing"])
    kubernetes.delete(f"{NODES}/{arguments[2]}")
    kubectl(kubernetes, *arguments).check_returncode()
    assert kubernetes.node(arguments[2])["metadata"]["finalizers"] == ["example.com/other"]
