"""Stacks deployed from a release. ministack runs them and enforces their roles; moto is their EC2."""

import os
import shutil
import sys
import tarfile
from pathlib import Path

import emulators
import pytest
from emulators import REPO, VERSION, Sam, client, environment, free_port, run, serving
from stack import Stack

# No emulator has ARC.
PARAMETERS = {"ZonalShift": "false", "ReadLag": "0s"}


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("e2e")


@pytest.fixture(scope="session")
def moto(folder):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    env = environment(url, MOTO_EC2_LOAD_DEFAULT_AMIS="false")
    with serving(
        [sys.executable, str(REPO / "tests/e2e/aged_moto.py"), "--host", "127.0.0.1", "--port", str(port)],
        port,
        env,
        folder / "moto.log",
    ):
        yield url


@pytest.fixture(scope="session")
def ec2(moto):
    return client("ec2", moto)


@pytest.fixture(scope="session")
def ministack(folder, moto):
    with emulators.ministack(folder, moto, free_port()) as url:
        yield url


@pytest.fixture(scope="session")
def sam(folder, ministack, dist):
    """Deploys the release, with nothing on PATH but sam."""
    path = folder / "path"
    path.mkdir()
    os.symlink(shutil.which("sam"), path / "sam")
    return Sam(ministack, folder, dist / "template.yaml", PATH=str(path))


@pytest.fixture(scope="session")
def stack(sam, ministack):
    sam.deploy("rollcall", **PARAMETERS)
    return Stack("rollcall", ministack)


@pytest.fixture(scope="session")
def dist(folder):
    """The release in ROLLCALL_DIST, or else a new one."""
    if given := os.environ.get("ROLLCALL_DIST"):
        return Path(given)
    run(REPO / "scripts/release", folder / "dist")
    return folder / "dist"


@pytest.fixture(scope="session")
def released_command(folder, dist):
    with tarfile.open(dist / f"rollcall-{VERSION}-x86_64-linux.tar.gz") as archive:
        archive.extractall(folder / "command", filter="data")
    return folder / "command/rollcall"


@pytest.fixture(scope="session")
def released(sam):
    return sam
