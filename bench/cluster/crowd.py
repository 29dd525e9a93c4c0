"""300 Nodes die at once, and their volumes do not detach: how long until the last pod is freed, and the records."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness.control_plane import ATTACHMENTS, PODS, control_plane
from harness.machines import DRIVER, Machines, new_instance, provider_id
from harness.processes import session, until
from harness.rollcall import Release, Rollcall, ScriptedAws
from targets import judge

NODES = 300
TARGET_SECONDS = 90


def main(folder: Path) -> None:
    with (
        control_plane(folder) as kubernetes,
        ScriptedAws(folder) as aws,
        Rollcall(folder, aws.url, "--no-schedule") as rollcall,
        Release(kubernetes, rollcall.url, "fencing.enabled=true") as release,
        ThreadPoolExecutor(4) as pool,
    ):
        machines, instances = Machines(kubernetes), [new_instance() for _ in range(NODES)]

        def join(instance: str) -> None:
            machines.join(instance, provider_id(instance), alive=False)
            machines.run_pod(instance)
            spec = {"attacher": DRIVER, "nodeName": instance, "source": {"persistentVolumeName": instance}}
            kubernetes.create(
                ATTACHMENTS, {"metadata": {"name": instance, "finalizers": [f"{DRIVER}/stuck"]}, "spec": spec}
            )

        aws.put(*instances)
        rollcall.sweep()
        for replica in [release.start(), release.start()]:
            replica.await_ready()
        list(pool.map(join, instances))

        began = time.monotonic()
        rollcall.announce("terminated", *instances)
        until(lambda: not kubernetes.items(f"{PODS}?limit=1"), seconds=3600, pause=0.5)
        seconds, stuck = time.monotonic() - began, len(kubernetes.items(ATTACHMENTS))
        listing = f"{rollcall.url}/v1/recoveries?brief=true"
        until(lambda: len(session().get(listing).json()["recoveries"]) >= NODES, pause=2)
        recorded = sorted(record["node"] for record in session().get(listing).json()["recoveries"])
    print(
        f"{NODES} Nodes die at once: the last pod is freed after {seconds:.0f} s, with {stuck} volumes still attached"
    )
    judge({f"under {TARGET_SECONDS} s": seconds < TARGET_SECONDS, "one record for each": recorded == instances})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
