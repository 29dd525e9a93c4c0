"""`rollcall local`, the scripted account that it sweeps, and the agent under the chart's own role."""

import itertools
import json
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import yaml

from .control_plane import Kubernetes
from .machines import timestamp
from .processes import ACCOUNT, REGION, REPO, Pod, Process, aws_environment, built, free_port, session

CHART = REPO / "charts" / "rollcall"
CLUSTER = "prod"
releases = itertools.count(1)


class ScriptedAws(Process):
    def __init__(self, folder: Path) -> None:
        super().__init__([built("scripted-aws")], folder / "aws.log")
        self.url = self.printed(r"listening on (\S+)\n")[1]

    def script(self, **changes: Any) -> None:
        session().post(f"{self.url}/script", json=changes).raise_for_status()

    def terminations(self) -> list[str]:
        """The instances that it has been told to terminate."""
        return [call["id"] for call in session().get(f"{self.url}/terminations").json()]

    def reboots(self) -> list[str]:
        return list(session().get(f"{self.url}/reboots").json())

    def put(self, *instances: str, **facts: Any) -> None:
        self.script(put={instance: {"cluster": CLUSTER} | facts for instance in instances})


class Rollcall:
    """It keeps its table and its address when it is killed and started again. With no `aws_url` it never sweeps."""

    def __init__(self, folder: Path, aws_url: str, *flags: str, region: str = REGION, **settings: str) -> None:
        address = f"127.0.0.1:{free_port()}"
        self.url, self.folder = f"http://{address}", folder
        self.command = [built("rollcall"), "local", "--listen", address, "--data", folder / address, *flags]
        self.command += ["--aws"] if aws_url else []
        self.env = (aws_environment(aws_url, region) if aws_url else {}) | settings
        self.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def start(self) -> None:
        self.process = Process(self.command, self.folder / f"rollcall-{next(releases)}.log", self.env)
        self.process.printed("listening on")

    def kill(self) -> None:
        self.process.kill()

    def post(self, path: str, body: Any) -> Any:
        reply = session().post(self.url + path, json=body)
        assert reply.ok, reply.text
        return reply.json()

    def sweep(self) -> None:
        report = self.post("/local/reconcile", {})
        assert report["complete"], report

    def answer(self, instance: str) -> Any:
        return session().get(f"{self.url}/v1/instances/{instance}").json()

    def recoveries(self, node: str) -> Any:
        return session().get(f"{self.url}/v1/recoveries", params={"node": node}).json()["recoveries"]

    def send(self, source: str, kind: str, details: Iterable[Any], seconds_ago: float = 0) -> None:
        at = timestamp(seconds_ago)
        envelope = {"source": source, "detail-type": kind, "account": ACCOUNT, "region": REGION}
        bodies = [json.dumps(envelope | {"time": at, "detail": detail}) for detail in details]
        records = [{"messageId": str(number), "body": body} for number, body in enumerate(bodies)]
        assert self.post("/local/events", {"Records": records}) == {"batchItemFailures": []}

    def announce(self, state: str, *instances: str) -> None:
        details = [{"instance-id": instance, "state": state} for instance in instances]
        self.send("aws.ec2", "EC2 Instance State-change Notification", details)

    def warn(self, instance: str, action: str = "terminate") -> None:
        detail = {"instance-id": instance, "instance-action": action}
        self.send("aws.ec2", "EC2 Spot Instance Interruption Warning", [detail])


def command(*arguments: object, **env: object) -> subprocess.CompletedProcess[str]:
    """Runs `rollcall` with nothing piped to it, and with only this in its environment."""
    settings = {"AWS_EC2_METADATA_DISABLED": "true", "HOME": "/nonexistent"} | {
        name: str(it) for name, it in env.items()
    }
    words = [str(word) for word in [built("rollcall"), *arguments]]
    return subprocess.run(words, env=settings, stdin=subprocess.DEVNULL, capture_output=True, text=True)


def render(release: str, values: str, namespace: str = "kube-system", pools: Iterable[Any] = ()) -> list[Any]:
    """The chart's objects, with values written as for `--set`."""
    command = ["helm", "template", release, str(CHART), "--no-hooks", "--namespace", namespace, "--set", values]
    listed = json.dumps({"repair": {"pools": list(pools)}})
    done = subprocess.run([*command, "--values=-"], input=listed, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [found for found in yaml.safe_load_all(done.stdout) if found]


def kubectl(kubernetes: Kubernetes, *arguments: str, objects: Iterable[Any] = ()) -> subprocess.CompletedProcess[str]:
    command = ["kubectl", f"--kubeconfig={kubernetes.kubeconfig}", f"--cache-dir={kubernetes.folder}/cache", *arguments]
    return subprocess.run(command, input=yaml.safe_dump_all(objects), capture_output=True, text=True)


class Release:
    """An installed chart. Its replicas run as processes, with the Deployment's arguments and its account's token."""

    def __init__(self, kubernetes: Kubernetes, endpoint: str, values: str = "", pools: Iterable[Any] = ()) -> None:
        self.name = name = f"release-{next(releases)}"
        own = f"endpoint={endpoint},cluster={CLUSTER},serviceAccount.name={name},replicas=0"
        objects = render(name, f"{own},{values}", pools=pools)
        applied = kubectl(kubernetes, "apply", "-f", "-", objects=objects)
        assert applied.returncode == 0, applied.stderr
        (deployment,) = [found for found in objects if found["kind"] == "Deployment"]
        arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"]
        (mount := kubernetes.folder / name).mkdir()
        for file, text in [file for found in objects for file in found.get("data", {}).items()]:
            (mount / file).write_text(text)
        self.arguments = [it.replace("/etc/rollcall", str(mount)) for it in arguments if not it.startswith("--listen")]
        token = kubernetes.create(f"/api/v1/namespaces/kube-system/serviceaccounts/{name}/token", {"spec": {}})
        self.kubeconfig = kubernetes.write_kubeconfig(name, token["status"]["token"])
        self.replicas: list[Pod] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for replica in self.replicas:
            replica.kill()

    def through(self, url: str) -> dict[str, str]:
        """The environment of a replica that reaches the API server at another address."""
        config = json.loads(self.kubeconfig.read_text())
        config["clusters"][0]["cluster"] = {"server": url}
        path = self.kubeconfig.with_suffix(".through")
        path.write_text(json.dumps(config))
        return {"KUBECONFIG": str(path)}

    def start(self, *more: str, env: dict[str, str] | None = None) -> Pod:
        command = [built("rollcall-agent"), "--listen=127.0.0.1:0", *self.arguments, *more]
        log = self.kubeconfig.with_name(f"{self.name}-{len(self.replicas)}.log")
        self.replicas.append(Pod(command, log, {"KUBECONFIG": str(self.kubeconfig)} | (env or {})))
        return self.replicas[-1]
