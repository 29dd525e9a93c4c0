"""The agent's memory and CPU with 500 and 5,000 Nodes of real size, with pods and volumes, and a rehearsal of them."""

import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness.control_plane import NODES, VOLUMES, Kubernetes, control_plane
from harness.machines import DRIVER, Machines, new_instance, provider_id, timestamp
from harness.rollcall import CLUSTER, Release, Rollcall, ScriptedAws, command
from targets import judge

SECONDS = 60
PODS_PER_NODE = 20
VOLUMES_PER_NODE = 2
# A kubelet with nothing to say still writes its Node's status this often.
REPORT_INTERVAL = 300
# A kubelet lists at most 50 images. With these a Node is about 13 KB.
IMAGES = [
    {
        "names": [f"registry.example/team/app-{n}@sha256:{n:064x}", f"registry.example/team/app-{n}:v1.2.3"],
        "sizeBytes": n,
    }
    for n in range(50)
]
LEVELS = "fencing.enabled=true,autoscaler.enabled=true,repair.enabled=true"
POOLS = [
    {"name": "all", "selector": "example.com/label-0", "conditions": [{"type": "Ready", "status": False, "for": "10m"}]}
]
ZONE = [{"matchExpressions": [{"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["us-west-2a"]}]}]
VOLUME = {
    "capacity": {"storage": "1Gi"},
    "accessModes": ["ReadWriteOnce"],
    "csi": {"driver": DRIVER, "volumeHandle": "vol-0"},
    "nodeAffinity": {"required": {"nodeSelectorTerms": ZONE}},
}
LABELS = {f"example.com/label-{n}": f"value-{n}" for n in range(30)}


def rehearse(kubernetes: Kubernetes, rollcall: Rollcall, size: int) -> float:
    began, env = time.monotonic(), {"ROLLCALL_ENDPOINT": rollcall.url, "KUBECONFIG": kubernetes.kubeconfig}
    done = command("rehearse", "--cluster", CLUSTER, "--json", **env)
    seconds = time.monotonic() - began
    assert done.stdout, done.stderr
    assert [(it["action"], it["refused"]) for it in json.loads(done.stdout)["nodes"]] == [("terminate", None)] * size
    print(f"A rehearsal of {size} Nodes: {seconds:.1f} s")
    return seconds


def measure(folder: Path, sizes: list[int]) -> list[tuple[float, float, float]]:
    """The peak megabytes, the percentage of a core and a rehearsal's seconds, at each size."""
    costs: list[tuple[float, float, float]] = []
    instances: list[str] = []
    with (
        control_plane(folder, controllers=False) as kubernetes,
        ScriptedAws(folder) as aws,
        Rollcall(folder, aws.url, "--no-schedule", REPAIR_CLUSTERS=CLUSTER) as rollcall,
        Release(kubernetes, rollcall.url, LEVELS, POOLS) as release,
        ThreadPoolExecutor(4) as pool,
    ):
        machines = Machines(kubernetes)
        kubernetes.create("/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": "default"}})

        def join(instance: str) -> None:
            machines.join(
                instance, provider_id(instance), alive=False, lease=False, status={"images": IMAGES}, labels=LABELS
            )
            for number in range(PODS_PER_NODE):
                machines.run_pod(instance, name=f"{instance}-{number}")
            for number in range(VOLUMES_PER_NODE):
                kubernetes.create(VOLUMES, {"metadata": {"name": f"{instance}-{number}"}, "spec": VOLUME})

        for size in sizes:
            added = [new_instance() for _ in range(size - len(instances))]
            instances += added
            aws.put(*added, group="workers", launched_at=timestamp(3600))
            rollcall.sweep()
            list(pool.map(join, added))
            with release.start() as agent:
                agent.await_ready()
                time.sleep(15)
                began, used, reports = time.monotonic(), agent.cpu_seconds(), size * SECONDS // REPORT_INTERVAL
                for n, instance in enumerate(instances[:reports], 1):
                    ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": timestamp()}
                    kubernetes.patch(f"{NODES}/{instance}/status", {"status": {"conditions": [ready]}})
                    time.sleep(max(0, began + SECONDS * n / reports - time.monotonic()))
                memory, cpu = agent.peak_megabytes(), 100 * (agent.cpu_seconds() - used) / (time.monotonic() - began)
            print(f"The agent with {size} Nodes: {memory:.0f} MB at peak, {cpu:.2f}% of a core")
            rollcall.sweep()
            costs.append((memory, cpu, rehearse(kubernetes, rollcall, size)))
    return costs


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        (small_memory, small_cpu, _), (memory, cpu, rehearsal) = measure(Path(scratch), [500, 5000])
    ratios = memory / small_memory, cpu / small_cpu
    judge(
        {
            "under 45 MB and 1.5% of a core": memory < 45 and cpu < 1.5,
            f"at most 11 times the cost of 500 ({ratios[0]:.1f}, {ratios[1]:.1f})": max(ratios) <= 11,
            "a rehearsal in under 30 s": rehearsal < 30,
        }
    )
