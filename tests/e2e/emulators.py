"""Starting ministack and moto on loopback, and running sam against them."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import time
import tomllib
from pathlib import Path

import boto3

REPO = Path(__file__).resolve().parents[2]
VERSION = tomllib.loads((REPO / "Cargo.toml").read_text())["workspace"]["package"]["version"]
REGION = "us-west-2"
ACCOUNT = "000000000000"
KEYS = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(check, seconds=120):
    """Retries `check` until it stops raising, and returns its result."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return check()
        except (AssertionError, OSError):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.3)


def environment(endpoint, **more):
    """The caller's environment, with everything that names an account replaced."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    return kept | KEYS | more | {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_REGION": REGION,
        "AWS_DEFAULT_REGION": REGION,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "SAM_CLI_TELEMETRY": "0",
        "NO_PROXY": "127.0.0.1,localhost",
    }  # fmt: skip


def client(service, endpoint):
    keys = {name.lower(): value for name, value in KEYS.items()}
    return boto3.client(service, endpoint_url=endpoint, region_name=REGION, **keys)


@contextlib.contextmanager
def serving(command, port, env, log):
    """Runs a server in a process group of its own, so that the functions it starts end with it."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, env=env, cwd=log.parent, stdout=output, stderr=output, start_new_session=True
        )
    try:
        eventually(lambda: socket.create_connection(("127.0.0.1", port)).close())
        yield
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextlib.contextmanager
def ministack(folder, fleet, port):
    """Yields its address. The functions that it runs find EC2, Auto Scaling and ARC at `fleet`."""
    url = f"http://127.0.0.1:{port}"
    loopback_only = {"BIND_HOST": "127.0.0.1", "GATEWAY_PORT": str(port), "IOT_MTLS_ENABLED": "0", "SFTP_ENABLED": "0"}
    endpoints = {f"AWS_ENDPOINT_URL_{service}": fleet for service in ["EC2", "AUTO_SCALING", "ARC_ZONAL_SHIFT"]}
    env = environment(url, AUTH="true", **loopback_only, **endpoints)
    with serving(["ministack"], port, env, folder / "ministack.log"):
        yield url


def run(*command, **options):
    """Runs a program that must succeed, and returns its output."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Sam:
    def __init__(self, endpoint, folder, template, **settings):
        self.template = template
        self.env = environment(endpoint, __SAM_CLI_APP_DIR=str(folder), **settings)
        # Otherwise sam looks for a newer version of itself on the internet.
        (folder / "metadata.json").write_text(json.dumps({"lastVersionCheck": time.time(), "telemetryEnabled": False}))

    def __call__(self, *arguments):
        return run("sam", *arguments, cwd=REPO, env=self.env)

    def deploy(self, name, template=None, **parameters):
        self(
            *("deploy", "--template-file", template or self.template, "--stack-name", name, "--region", REGION),
            *("--resolve-s3", "--capabilities", "CAPABILITY_IAM", "--no-confirm-changeset", "--no-progressbar"),
            *("--parameter-overrides", *(f"{key}={value}" for key, value in parameters.items())),
        )
