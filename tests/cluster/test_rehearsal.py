"""`rollcall rehearse`, held to what then happens, and the other commands that read a cluster."""

import json

from harness.control_plane import NODES
from harness.machines import new_instance, provider_id, timestamp
from harness.processes import until
from harness.rollcall import command

POOLS = [
    {"name": "gpu", "selector": "pool=gpu", "actions": ["reboot", "terminate"], "escalateAfter": "1m"},
    {"name": "never", "selector": "pool=never", "actions": []},
]
HOST_PATH = {
    "volumes": [{"name": "data", "hostPath": {"path": "/data"}}],
    "containers": [{"name": "app", "image": "app", "volumeMounts": [{"name": "data", "mountPath": "/data"}]}],
}
CLAIMED = HOST_PATH | {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "scratch"}}]}
KEEP = {"karpenter.sh/do-not-disrupt": "true"}

# Each Node's labels, what EC2 says of it, and its pod.
MIXED = {
    "plain": ({}, {}, {}),
    "gpu": ({"pool": "gpu"}, {}, {"spec": HOST_PATH}),
    "never": ({"pool": "never"}, {}, {}),
    "opted-out": ({"rollcall/skip-fencing": "true"}, {}, {}),
    "storage": ({}, {}, {"spec": HOST_PATH, "annotations": KEEP}),
    "claimed": ({}, {}, {"spec": CLAIMED}),
    "job": ({}, {}, {"annotations": KEEP}),
    "pet": ({}, {"group": None}, {}),
    "young": ({}, {"launched_at": "2999-01-01T00:00:00Z"}, {}),
    "auto-mode": ({}, {"is_managed": True}, {}),
}


def test_each_node_of_a_mixed_cluster_meets_what_was_rehearsed(kubernetes, machines, aws, rollcall, install, tmp_path):
    def rehearse(*more):
        return command("rehearse", *more, ROLLCALL_ENDPOINT=rollcall.url, KUBECONFIG=kubernetes.kubeconfig)

    machines.starts_pods = True
    kubernetes.bind_volume("scratch", {"hostPath": {"path": "/mnt/scratch"}})
    ids = {name: new_instance() for name in [*MIXED, *(f"healthy-{number}" for number in range(45))]}
    for name, instance in ids.items():
        labels, facts, pod = MIXED.get(name, ({}, {}, None))
        aws.put(instance, **{"group": "workers", "launched_at": timestamp(3600)} | facts)
        machines.join(name, provider_id(instance), labels=labels)
        if pod is not None:
            machines.run_pod(name, **pod)
    machines.join("fargate-1", "aws:///us-west-2a/0123/fargate-1")
    rollcall.sweep()
    release = install("fencing.enabled=true,repair.enabled=true,repair.after=1m", pools=POOLS)

    nodes = {node["name"]: node for node in json.loads(rehearse("--cluster=prod", "--json").stdout)["nodes"]}
    assert (aws.terminations(), aws.reboots()) == ([], [])
    assert [nodes["gpu"][key] for key in ["pool", "actions", "after"]] == ["gpu", ["reboot", "terminate"], "1m"]
    assert nodes["storage"]["objections"] == ["local_data", "do_not_disrupt"]
    assert nodes["fargate-1"]["objections"] == ["not_on_ec2"]
    assert ["gpu", "1", "0", "1", "0"] in [line.split() for line in rehearse("--cluster=prod").stdout.splitlines()]
    (tmp_path / "pools").write_text("- {name: all, selector: '!pool', actions: [reboot]}\r\n", encoding="utf-16")
    tried = json.loads(rehearse("--cluster=prod", "--json", "--pools", tmp_path / "pools").stdout)["nodes"]
    assert [(it["action"], it["refused"]) for it in tried if it["name"] == "pet"] == [("reboot", None)]
    assert 'points at the cluster "prod"' in rehearse("--cluster=staging").stderr

    def forecast(attempt):
        obstacle = [*attempt["objections"], attempt["refused"]][0]
        return (
            [obstacle] if obstacle else [attempt["action"], *(forecast(attempt["then"]) if attempt.get("then") else [])]
        )

    def outcome(name):
        done = ["reboot"] * (ids[name] in aws.reboots()) + ["terminate"] * (ids[name] in aws.terminations())
        return done + kubernetes.events_of(name).get("NotRepaired", "").split(":")[:-1][:1]

    expected = {name: forecast(nodes[name]) for name in MIXED}
    assert expected["claimed"] == expected["storage"]
    assert len({tuple(it) for it in expected.values()}) == len(MIXED) - 1
    release.start().await_ready()
    for name in MIXED:
        machines.silence(name)
        machines.set_ready(name, "Unknown")
    until(lambda: all(len(outcome(name)) >= len(expected[name]) for name in MIXED), seconds=300, pause=2)
    assert {name: outcome(name) for name in MIXED} == expected

    # What the pool forbids, the owner can ask for.
    kubernetes.patch(f"{NODES}/never", {"metadata": {"annotations": {"rollcall/repair": "now"}}})
    kubernetes.patch(f"{NODES}/healthy-0", {"metadata": {"annotations": {"rollcall/repair": "now"}}})
    until(lambda: ids["never"] in aws.terminations())
    until(lambda: "rollcall/repair" not in kubernetes.node("healthy-0")["metadata"]["annotations"])
    assert set(aws.terminations()) == {ids["plain"], ids["never"]}


def test_with_nothing_piped_to_it_ghosts_reads_the_cluster(kubernetes, machines, rollcall):
    machines.join("haunted", provider_id(instance := new_instance()))
    rollcall.announce("terminated", instance)
    done = command("ghosts", "--json", ROLLCALL_ENDPOINT=rollcall.url, KUBECONFIG=kubernetes.kubeconfig)
    assert (done.returncode, [it["name"] for it in json.loads(done.stdout)["ghosts"]]) == (1, ["haunted"])
