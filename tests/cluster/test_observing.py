"""The default level, and a configuration that is wrong."""

import contextlib
import http.server
import json
import re
import signal
import threading

from harness.machines import new_instance, provider_id
from harness.processes import Pod, aws_environment, built, until
from harness.rollcall import CHART, Rollcall


def test_by_default_it_only_says_what_it_sees_and_emits_every_metric_that_is_charted(
    kubernetes, machines, aws, rollcall, install, tmp_path
):
    ghost, warned = new_instance(), new_instance()
    aws.put(ghost, warned)
    rollcall.sweep()
    machines.join("ghost", provider_id(ghost), alive=False)
    machines.join("warned", provider_id(warned))
    pod = machines.run_pod("ghost")
    release = install()
    replicas = [release.start(), release.start()]
    for replica in replicas:
        replica.await_ready()

    rollcall.warn(warned)
    # Only a replica that has heard of an instance alive counts its loss.
    until(lambda: replicas[0].metrics()['rollcall_notice_nodes{kind="spot_interruption"}'])
    item = {"instanceId": ghost, "currentState": {"name": "shutting-down"}}
    call = {"eventName": "TerminateInstances", "responseElements": {"instancesSet": {"items": [item]}}}
    rollcall.send("aws.ec2", "AWS API Call via CloudTrail", [call | {"userIdentity": {"arn": "role/\x1b[2Jadmin"}}])
    rollcall.announce("terminated", ghost)
    until(lambda: "WouldFence" in kubernetes.events_of("ghost"))
    assert kubernetes.events_of("ghost")["InstanceGone"].endswith(
        r"Cause: terminate_call. Caller: role/\u{1b}[2Jadmin."
    )
    assert "spot_interruption" in kubernetes.events_of("warned")["InstanceNotice"]
    assert len(kubernetes.items("/api/v1/events?fieldSelector=involvedObject.name=ghost,source=rollcall-agent")) == 2
    assert machines.pod_uid("ghost") == pod

    metrics = replicas[0].metrics()
    counted = ["ghost_nodes", 'notice_nodes{kind="spot_interruption"}', 'losses_total{cause="terminate_call"}']
    assert [metrics[f"rollcall_{name}"] for name in counted] == [1, 1, 1]
    command = [built("rollcall-proxy"), "--endpoint", rollcall.url, "--listen", "127.0.0.1:0"]
    with Pod(command, tmp_path / "proxy.log", aws_environment(aws.url)) as proxy:
        emitted = {series.split("{")[0] for series in metrics | proxy.metrics()}
    named = set(re.findall(r"rollcall_\w+", "".join(path.read_text() for path in (CHART / "files").iterdir())))
    assert len(named) > 10
    assert named - emitted == set()

    replicas[0].child.send_signal(signal.SIGTERM)
    assert replicas[0].child.wait(timeout=60) == 0


def test_a_node_that_stays_not_ready_gets_an_event_with_its_kubelets_message(kubernetes, machines, install):
    machines.join("unwell", provider_id(new_instance()))
    machines.set_ready("unwell", "False", seconds_ago=4 * 3600, message="PLEG is not healthy")
    install().start()
    assert until(lambda: kubernetes.events_of("unwell").get("NodeUnhealthy")).endswith("says: PLEG is not healthy")


@contextlib.contextmanager
def forbidding_gateway():
    class Forbidding(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(403)
            self.end_headers()
            self.wfile.write(json.dumps({"message": "Forbidden"}).encode())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Forbidding) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_each_wrong_setting_gets_one_log_line_a_failing_readyz_and_no_action(
    kubernetes, machines, aws, rollcall, install, tmp_path
):
    instance = new_instance()
    machines.join("spared", provider_id(instance), alive=False)
    pod = machines.run_pod("spared")
    everything = "fencing.enabled=true,autoscaler.enabled=true"
    with Rollcall(tmp_path, aws.url, "--no-schedule", region="eu-west-1") as abroad, forbidding_gateway() as gateway:
        for service in [rollcall, abroad]:
            service.announce("terminated", instance)
        no_leases = install(everything)
        kubernetes.delete(
            f"/apis/rbac.authorization.k8s.io/v1/namespaces/kube-node-lease/roles/{no_leases.name}-agent-leases"
        )
        no_status = install(everything)
        role = f"/apis/rbac.authorization.k8s.io/v1/clusterroles/{no_status.name}-agent-nodes"
        rules = [rule for rule in kubernetes.get(role)["rules"] if rule["resources"] != ["nodes/status"]]
        kubernetes.patch(role, {"rules": rules})
        replicas = {
            "may not patch nodes/status;": no_status.start(),
            "region eu-west-1": install(everything, abroad.url).start(),
            "not Rollcall's API": install(everything, aws.url).start(),
            "execute-api:Invoke": install(everything, gateway).start(env=aws_environment(aws.url)),
            "may not patch nodes": install().start("--fence"),
            "may not get leases in kube-node-lease": no_leases.start(),
            "found no cluster": install(everything).start(env={"KUBECONFIG": "/nonexistent"}),
        }
        # A sound replica that starts after them shows that they have had time to act.
        install().start()
        until(lambda: "WouldFence" in kubernetes.events_of("spared"))
        for cause, replica in replicas.items():
            (line,) = replica.logged("ERROR")
            assert cause in line["message"]
            assert (replica.get("/healthz").status_code, replica.get("/readyz").status_code) == (200, 503)
    assert machines.pod_uid("spared") == pod
    assert not any(key.startswith("rollcall/") for key in kubernetes.node("spared")["metadata"]["annotations"])
    assert set(kubernetes.events_of("spared")) == {"InstanceGone", "WouldFence"}
