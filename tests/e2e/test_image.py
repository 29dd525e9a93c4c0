"""The image's programs, run from its unpacked layers as its user. These need user namespaces, not root."""

import sys
from pathlib import Path

import pytest
from emulators import VERSION, run
from images import inside, unpack


@pytest.fixture(scope="module")
def unpacked(dist, tmp_path_factory):
    return unpack(dist, "amd64", tmp_path_factory.mktemp("image"))


@pytest.mark.parametrize("program", ["rollcall-agent", "rollcall-proxy"])
def test_the_programs_run(unpacked, program):
    assert run(*inside(unpacked), f"/{program}", "--version").split() == [program, VERSION]


def test_it_is_not_root_and_has_ca_roots(unpacked):
    root, config = unpacked
    assert (config["User"], config["Entrypoint"]) == ("65532:65532", ["/rollcall-agent"])
    bundle = dict(setting.split("=") for setting in config["Env"])["SSL_CERT_FILE"]
    assert "Amazon Root CA 1" in (root / bundle.lstrip("/")).read_text()


def test_names_are_resolved_by_dns(unpacked):
    root, _ = unpacked
    # The kubelet provides this file.
    (root / "etc/resolv.conf").write_text("nameserver 127.0.0.1\n")
    script = Path(__file__).with_name("named_ec2.py")
    private_network = ["unshare", "--map-root-user", "--net"]
    reply = run(*private_network, sys.executable, script, *inside(unpacked), "/rollcall-proxy", timeout=120)
    assert "reached by name" in reply
