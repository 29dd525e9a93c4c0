"""One control plane for all the tests. Each test gets its own Rollcall, and leaves no Node or Event behind."""

import contextlib

import pytest
from harness.control_plane import EVENTS, NODES, PODS, control_plane
from harness.machines import Machines
from harness.rollcall import CLUSTER, Release, Rollcall, ScriptedAws


@pytest.fixture(scope="session")
def kubernetes(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("control-plane")) as kubernetes:
        yield kubernetes


@pytest.fixture
def machines(kubernetes):
    with Machines(kubernetes) as machines:
        yield machines
    for collection in [NODES, PODS]:
        for found in kubernetes.items(collection):
            kubernetes.patch(f"{collection}/{found['metadata']['name']}", {"metadata": {"finalizers": None}})
    kubernetes.delete("/apis/batch/v1/namespaces/default/jobs")
    for collection in [
        *(f"/apis/apps/v1/namespaces/default/{kind}" for kind in ["statefulsets", "deployments", "replicasets"]),
        PODS,
        NODES,
        EVENTS,
    ]:
        kubernetes.delete(collection)


@pytest.fixture
def aws(tmp_path):
    with ScriptedAws(tmp_path) as aws:
        yield aws


@pytest.fixture
def rollcall(tmp_path, aws):
    with Rollcall(
        tmp_path, aws.url, "--no-schedule", ABSENCE_GRACE="0s", READ_LAG="0s", REPAIR_CLUSTERS=CLUSTER
    ) as rollcall:
        yield rollcall


@pytest.fixture
def install(kubernetes, machines, rollcall):
    """Installs the chart with the given values."""
    with contextlib.ExitStack() as releases:
        yield lambda values="", endpoint=rollcall.url, pools=(): releases.enter_context(
            Release(kubernetes, endpoint, values, pools)
        )
