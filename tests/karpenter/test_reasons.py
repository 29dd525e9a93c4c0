"""Karpenter's reasons for removing a Node reach `why`, through an agent that only observes."""

import subprocess

from harness.control_plane import PODS
from harness.processes import built, until
from harness.rollcall import CLUSTER, Release
from stock.cluster import NODE_POOLS, cluster

UNLIMITED = {"budgets": [{"nodes": "100%"}]}
# Each cause, and the change to its NodePool that brings it about.
CHANGES = {
    "consolidation": {"disruption": UNLIMITED | {"consolidateAfter": "0s"}},
    "drift": {"disruption": UNLIMITED, "template": {"metadata": {"labels": {"generation": "2"}}}},
}


def test_why_names_consolidation_and_drift_by_the_nodes_name(tmp_path, account, rollcall):
    account.add_subnet("a", use="nodes")
    account.add_group("nodes", use="nodes")
    with cluster(tmp_path, CLUSTER, account) as stock, Release(stock.kubernetes, rollcall.url) as release:
        stock.add_node_class("default", {"use": "nodes"}, {"use": "nodes"})
        launched = {cause: stock.launch(f"pool-{n}", "default", "a") for n, cause in enumerate(CHANGES)}
        until(lambda: all(rollcall.answer(each.instance)["exists"] for each in launched.values()))
        release.start().await_ready()

        for cause, each in launched.items():
            stock.kubernetes.delete(f"{PODS}/{each.node}")
            stock.kubernetes.patch(f"{NODE_POOLS}/{each.node}", {"spec": CHANGES[cause]})
        for cause, each in launched.items():
            until(lambda each=each: not stock.kubernetes.get(each.claim), seconds=300, pause=1)
            assert account.state(each.instance) == "terminated"
            rollcall.announce("terminated", each.instance)
            answer = rollcall.answer(each.instance)
            assert (answer["cause"], answer["node_name"]) == (cause, each.node)
            why = subprocess.run(
                [built("rollcall"), "why", each.node, "--endpoint", rollcall.url], capture_output=True, text=True
            )
            assert each.instance in why.stdout, why.stderr
            assert cause in why.stdout
