"""The chart's objects."""

import os
import shutil
import subprocess

import pytest
import yaml
from harness.processes import REPO
from harness.rollcall import CHART, kubectl

REQUIRED = "endpoint=https://abc.execute-api.us-west-2.amazonaws.com,cluster=prod"
MONITORING = "monitoring.serviceMonitor=true,monitoring.alerts=true,monitoring.dashboard=true,monitoring.labels.a=b"
LEVELS = "autoscaler.enabled=true,fencing.enabled=true,fencing.stopped=true,repair.enabled=true"
POLICIES = "networkPolicy.enabled=true,admissionPolicy.enabled=true"


def helm(*arguments):
    done = subprocess.run(["helm", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def render(release, values, namespace="kube-system", chart=CHART):
    """Every object, the hooks among them."""
    text = helm("template", release, chart, "--namespace", namespace, "--set", values)
    return [found for found in yaml.safe_load_all(text) if found]


def of_kind(kind, objects):
    return [found for found in objects if found["kind"] == kind]


def hook(found):
    return (found["metadata"].get("annotations") or {}).get("helm.sh/hook")


def pod_of(workload):
    return workload["spec"]["template"]["spec"]


def deployment(values):
    (found,) = of_kind("Deployment", render("rollcall", f"{REQUIRED},{values}"))
    return found


def granted(objects):
    rules = [rule for found in objects for rule in found.get("rules", [])]
    return {f"{verb} {resource}" for rule in rules for verb in rule["verbs"] for resource in rule["resources"]}


def test_helm_lint_passes():
    helm("lint", "--strict", CHART, "--set", f"{REQUIRED},{MONITORING},{LEVELS},{POLICIES}")


def test_its_objects_are_valid_and_its_pods_are_accepted_at_the_restricted_level(kubernetes):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    kubernetes.create("/api/v1/namespaces", {"metadata": {"name": "restricted", "labels": labels}})
    objects = render("strict", f"{REQUIRED},{LEVELS},{POLICIES},monitoring.dashboard=true", namespace="restricted")
    for wanted, flags in [(objects, ["--dry-run=server"]), (of_kind("ServiceAccount", objects), [])]:
        applied = kubectl(kubernetes, "apply", "--warnings-as-errors", *flags, "-f", "-", objects=wanted)
        assert applied.returncode == 0, applied.stderr

    specs = [pod_of(found) for found in of_kind("Deployment", objects) + of_kind("Job", objects)]
    assert len(specs) == 3
    for spec in specs:
        pods, pod = "/api/v1/namespaces/restricted/pods?dryRun=All", {"metadata": {"name": "agent"}, "spec": spec}
        kubernetes.create(pods, pod)
        del spec["securityContext"]
        assert "violates PodSecurity" in kubernetes.request("POST", pods, pod).text, "the level is enforced"


@pytest.mark.parametrize(
    ("values", "added"),
    [
        ("", set()),
        ("autoscaler.enabled=true", {"patch nodes", "list events", "watch events"}),
        (
            "fencing.enabled=true",
            {"patch nodes", "get nodes", "delete nodes", "patch nodes/status", "delete pods"}
            | {"create nodes", "patch pods/status"}
            | {f"{verb} volumeattachments" for verb in ["list", "watch", "delete"]},
        ),
    ],
)
def test_the_role_grants_only_what_is_switched_on(values, added):
    always = {"list nodes", "watch nodes", "get leases", "create events", "list persistentvolumes"}
    always |= {"list nodeclaims", "watch nodeclaims", "list pods", "list poddisruptionbudgets", "get statefulsets"}
    objects = render("rollcall", f"{REQUIRED},{values}")
    assert granted(found for found in objects if not hook(found)) == always | added
    assert granted(filter(hook, objects)) == {"list nodes", "patch nodes", "patch nodes/status"}


@pytest.mark.parametrize(
    ("values", "kept"),
    [
        ("", []),
        ("autoscaler.enabled=true", ["--autoscaler"]),
        (LEVELS, ["--autoscaler", "--fence", "--fence-stopped", "--repair"]),
        (f"{LEVELS},replicas=0", []),
    ],
)
def test_the_clean_up_keeps_only_the_marks_that_a_replica_will_look_after(values, kept):
    jobs = of_kind("Job", render("rollcall", f"{REQUIRED},{values}"))
    assert {hook(job): pod_of(job)["containers"][0]["args"] for job in jobs} == {
        "post-upgrade,post-rollback": ["--clean-up", *kept],
        "post-delete": ["--clean-up"],
    }


def test_each_hooks_account_has_exactly_its_jobs_hook_as_argo_cd_needs():
    objects = render("rollcall", REQUIRED)
    accounts = {found["metadata"]["name"]: hook(found) for found in of_kind("ServiceAccount", objects)}
    hooks = [(hook(job), accounts[pod_of(job)["serviceAccountName"]]) for job in of_kind("Job", objects)]
    assert sorted(hooks) == [("post-delete",) * 2, ("post-upgrade,post-rollback",) * 2]


@pytest.mark.parametrize(("values", "address"), [("", "0.0.0.0"), ("ipv6=true", "[::]")])
def test_it_listens_on_the_clusters_address_family(values, address):
    assert f"--listen={address}:8080" in pod_of(deployment(values))["containers"][0]["args"]


@pytest.mark.parametrize("replicas", [1, 2, 5])
def test_no_strategy_lets_helm_3_stop_waiting_with_no_replica_ready(replicas):
    """It waits for `replicas` less `maxUnavailable`."""
    assert deployment(f"replicas={replicas}")["spec"]["strategy"] == {"type": "Recreate"}
    fencing = deployment(f"replicas={replicas},fencing.enabled=true")
    assert replicas - fencing["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"] == 1


def test_the_usual_values_reach_their_objects_and_cannot_break_the_selector():
    values = [
        r"commonLabels.team=platform,podLabels.tier=system,podLabels.app\.kubernetes\.io/name=other",
        "fullnameOverride=census,nameOverride=counter,serviceAccount.create=false,serviceAccount.name=mine",
        "affinity.nodeAffinity.a=b,topologySpreadConstraints[0].topologyKey=rack",
    ]
    objects = render("rollcall", ",".join([REQUIRED, MONITORING, POLICIES, *values]))
    assert all(found["metadata"]["labels"]["team"] == "platform" for found in objects)
    assert all(found["metadata"]["name"].startswith("census") for found in objects)
    assert all(map(hook, of_kind("ServiceAccount", objects)))

    (agent,) = of_kind("Deployment", objects)
    selector, pod = agent["spec"]["selector"], pod_of(agent)
    assert selector["matchLabels"]["app.kubernetes.io/name"] == "counter"
    assert pod["topologySpreadConstraints"] == [{"topologyKey": "rack", "labelSelector": selector}]
    assert (pod["serviceAccountName"], pod["nodeSelector"]) == ("mine", {"kubernetes.io/os": "linux"})
    for workload in [agent, *of_kind("Job", objects)]:
        labels = workload["spec"]["template"]["metadata"]["labels"]
        assert (labels["team"], labels["tier"]) == ("platform", "system")
        assert pod_of(workload)["affinity"] == {"nodeAffinity": {"a": "b"}}
        assert (labels.items() >= selector["matchLabels"].items()) == (workload is agent)


def test_it_is_a_subchart_that_can_be_switched_off(tmp_path):
    shutil.copytree(CHART, tmp_path / "charts/rollcall")
    dependency = {"name": "rollcall", "version": "*", "condition": "rollcall.enabled"}
    parent = {"apiVersion": "v2", "name": "platform", "version": "1.0.0", "dependencies": [dependency]}
    (tmp_path / "Chart.yaml").write_text(yaml.safe_dump(parent))
    values = "global.region=us-west-2,rollcall.endpoint=https://api.example,rollcall.cluster=prod,rollcall.enabled"
    assert of_kind("Deployment", render("platform", f"{values}=true", chart=tmp_path))
    assert render("platform", f"{values}=false", chart=tmp_path) == []


def test_an_upgrade_that_reuses_the_last_releases_values_gets_every_new_default(tmp_path):
    """`--reuse-values` puts the old chart's defaults in place of the new one's."""
    shutil.copytree(CHART, tmp_path / "chart")
    old = subprocess.check_output(
        ["git", "show", f"{os.environ['LAST_RELEASE']}:charts/rollcall/values.yaml"], cwd=REPO
    )
    (tmp_path / "chart/values.yaml").write_bytes(old)
    for more in ["", f"{LEVELS},{POLICIES}"]:
        values = f"{REQUIRED},{more}"
        assert render("rollcall", values, chart=tmp_path / "chart") == render("rollcall", values)


def test_one_value_stops_fencing_and_all_that_needs_it():
    stopped = f"{REQUIRED},fencing.unlisted=true,fencing.stopped=true,repair.enabled=true,fencing.enabled=false"
    assert render("rollcall", stopped) == render("rollcall", REQUIRED)
    notes = helm("install", "rollcall", CHART, "--dry-run=client", "--set", stopped)
    assert notes.count("does nothing without fencing.enabled") == 3


def test_another_role_rolls_the_pods():
    pods = [deployment(f"serviceAccount.annotations.role={role}")["spec"]["template"] for role in "ab"]
    assert pods[0] != pods[1]


def test_the_notes_say_which_levels_are_on():
    values = f"{REQUIRED},fencing.enabled=true,repair.enabled=true"
    notes = helm("install", "rollcall", CHART, "--dry-run=client", "--set", values).partition("NOTES:")[2]
    lines = [line.split() for line in notes.splitlines()]
    assert [words[1] for words in lines if words[:1] == ["on"]] == ["observe", "fencing.enabled", "repair.enabled"]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ("cluster=prod", "endpoint"),
        ("endpoint=https://x", "cluster"),
        (f"{REQUIRED},fencing.enable=true", "enable"),
        (f"{REQUIRED},fencing.max=0", "max"),
        (f"{REQUIRED},repair.after=30s", 'repair.after is "30s", but must be at least 1m'),
        (f"{REQUIRED},repair.afterFailedCheck=soon", 'repair.afterFailedCheck is "soon", but must be at least 1m'),
        ("endpoint=abc.example,cluster=prod", "endpoint must be the stack's Endpoint output"),
    ],
)
def test_a_missing_or_misspelt_value_is_refused_by_name(values, cause):
    with pytest.raises(AssertionError, match=cause):
        render("rollcall", values)
