"""The alerts and the dashboard, on a Prometheus that holds several clusters."""

import json
import re
import subprocess

import pytest
import yaml
from harness.rollcall import CHART, render

VALUES = "endpoint=https://api.example,cluster=prod,monitoring.alerts=true"
(RULES,) = [found["spec"] for found in render("rollcall", VALUES) if found["kind"] == "PrometheusRule"]
ALERTS = {rule["alert"]: rule for rule in RULES["groups"][0]["rules"]}

# An alert, its metric with any labels that it keeps, and that metric's samples when well and when ill.
CASES = [
    ("RollcallContradicted", "rollcall_contradicted_nodes", {}, "0x40", "1x40"),
    ("RollcallGhostNodes", "rollcall_ghost_nodes", {}, "0x40", "1x40"),
    ("RollcallRepaired", "rollcall_repairs_total", {"outcome": "terminated"}, "1x40", "0x30 1x10"),
    ("RollcallRepaired", "rollcall_repairs_total", {"outcome": "rebooted"}, "1x40", "1x30 2x10"),
    ("RollcallRepairRefused", 'rollcall_repairs_total,outcome="refused"', {}, "1x40", "0x30 1x10"),
    ("RollcallNeedsAttention", "rollcall_needs_attention_nodes", {}, "0x40", "1x40"),
    ("RollcallStuckNodes", "rollcall_stuck_nodes", {}, "0x40", "1x40"),
    ("RollcallSilentNodes", 'rollcall_silent_nodes,state="impaired"', {}, "0x40", "1x40"),
    ("RollcallSlowShutdown", 'rollcall_silent_nodes,state="shutting_down"', {}, "0x24 1x10", "1x40"),
    ("RollcallSuspectNodes", "rollcall_suspect_nodes", {"kind": "unlisted"}, "0x40", "1x40"),
    ("RollcallActionsFailing", 'rollcall_actions_total,outcome="failed"', {"action": "taint"}, "5x40", "0+1x40"),
    ("RollcallUnreachable", "rollcall_reachable", {}, "1x40", "0x40"),
    ("RollcallUnreachable", "rollcall_reachable", {}, "1x40", "1x5 stale"),
    ("RollcallTableInDoubt", "rollcall_table_stale", {}, "0x40", "1x40"),
    ("RollcallTableInDoubt", "rollcall_open_breakers", {}, "0x40", "1x40"),
]


def promtool(folder, **test):
    (folder / "rules.yaml").write_text(yaml.safe_dump(RULES))
    (folder / "test.yaml").write_text(yaml.safe_dump({"rule_files": ["rules.yaml"], "tests": [test]}))
    done = subprocess.run(["promtool", "test", "rules", "test.yaml"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def series(metric, labels, values):
    name, *more = metric.split(",")
    pairs = more + [f'{key}="{value}"' for key, value in labels.items()]
    return {"series": f"{name}{{{','.join(pairs)}}}", "values": values}


def assert_fires(folder, alert, inputs, labels):
    expected = {"exp_labels": ALERTS[alert]["labels"] | labels, "exp_annotations": ALERTS[alert]["annotations"]}
    check = {"eval_time": "35m", "alertname": alert, "exp_alerts": [expected]}
    promtool(folder, interval="1m", input_series=inputs, alert_rule_test=[check])


@pytest.mark.parametrize(("alert", "metric", "kept", "well", "ill"), CASES)
def test_an_alert_names_the_ill_cluster_beside_a_healthy_one(tmp_path, alert, metric, kept, well, ill):
    clusters = {"well": well, "ill": ill}
    inputs = [series(metric, kept | {"cluster": name, "pod": pod}, clusters[name]) for name in clusters for pod in "ab"]
    assert_fires(tmp_path, alert, inputs, kept | {"cluster": "ill"})


@pytest.mark.parametrize(("alert", "metric", "kept", "well", "ill"), CASES)
def test_it_also_fires_where_there_is_no_cluster_label(tmp_path, alert, metric, kept, well, ill):
    assert_fires(tmp_path, alert, [series(metric, kept, ill)], kept)


def test_an_agent_that_was_never_scraped_is_unreachable(tmp_path):
    assert_fires(tmp_path, "RollcallUnreachable", [], {})


def test_every_alert_has_a_case():
    assert {case[0] for case in CASES} == ALERTS.keys()


def test_every_panel_selects_by_cluster_and_keeps_clusters_apart(tmp_path):
    panels = json.loads((CHART / "files/dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    metrics = {metric for query in queries for metric in re.findall(r"rollcall_\w+", query)}
    inputs = [
        series(metric, {"cluster": cluster, "le": bound}, "1+1x40")
        for metric in metrics
        for cluster in ["a", "b", "unselected"]
        for bound in ["10", "+Inf"]
    ]
    shown = [{"labels": f'{{cluster="{cluster}"}}', "value": 1} for cluster in "ab"]
    checks = [
        {"expr": f"group by (cluster) ({query.replace('$cluster', 'a|b')})", "eval_time": "35m", "exp_samples": shown}
        for query in queries
    ]
    promtool(tmp_path, interval="1m", input_series=inputs, promql_expr_test=checks)
