"""The list of pools: the manual's examples through the chart, and the file as people save it."""

import codecs
import json
import re
import subprocess

import pytest
import yaml
from harness.machines import new_instance, provider_id
from harness.processes import REPO, built, until
from harness.rollcall import render

VALUES = "endpoint=https://api.example,cluster=prod,fencing.enabled=true,repair.enabled=true"
EXAMPLES = re.findall(r"```yaml\n(.*?)```", (REPO / "docs/repair.md").read_text(), re.DOTALL)
POOLS = [pool for example in EXAMPLES for pool in yaml.safe_load(example)["repair"]["pools"]]
TYPED = """# Costly machines
- name: gpu
  selector: pool=gpu
  conditions:
    - {type: Ready, status: False, for: 10m}
"""


def deployment(pools):
    return next(found for found in render("rollcall", VALUES, pools=pools) if found["kind"] == "Deployment")


def test_the_manuals_examples_reach_the_agent_and_each_chooses_its_nodes(machines, install):
    assert [pool["name"] for pool in POOLS] == ["general", "database", "gpu", "local-disks"]
    for name, labels in {"a": {"workload": "database"}, "b": {"nvidia.com/gpu.present": "true"}}.items():
        machines.join(name, provider_id(new_instance()), labels=labels | {"kubernetes.io/os": "linux"})
    replica = install("fencing.enabled=true,repair.enabled=true", pools=[*POOLS[1:], POOLS[0]]).start()
    replica.await_ready()
    until(lambda: len(replica.logged("WARN")) >= 2 and 'rollcall_pool_nodes{pool="gpu"}' in replica.metrics())
    assert [replica.metrics()[f'rollcall_pool_nodes{{pool="{pool["name"]}"}}'] for pool in POOLS] == [0, 1, 1, 0]
    assert any('pool "local-disks" matches no Node' in line["message"] for line in replica.logged("WARN"))


def test_a_changed_list_rolls_the_pods():
    assert deployment(POOLS)["spec"]["template"] != deployment(POOLS[1:])["spec"]["template"]


@pytest.mark.parametrize(("pool", "field"), [({"selector": "a", "action": []}, "action"), ({}, "selector")])
def test_helm_names_the_pool_and_the_field(pool, field):
    with pytest.raises(AssertionError, match=f'pool "gpu": {field}: '):
        deployment([{"name": "gpu"} | pool])


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: json.dumps(yaml.safe_load(text), indent="\t").encode("utf-8-sig"),
    ],
)
def test_a_file_reads_the_same_however_it_is_saved(tmp_path, save):
    """The mistake is in the last pool, so the first was read whole."""
    (tmp_path / "pools").write_bytes(save(TYPED + "- {name: last, selector: a, after: 5s}\n"))
    assert 'pool "last": after: it must be at least 1m' in refusal(tmp_path / "pools")


@pytest.mark.parametrize(
    ("text", "why"),
    [("", "a list of pools"), ("repair:\n  pools: []", "a list of pools"), (TYPED + "  selector: b\n", "duplicate")],
)
def test_a_file_that_is_no_list_of_pools_stops_the_agent(tmp_path, text, why):
    (tmp_path / "pools").write_text(text)
    assert why in refusal(tmp_path / "pools")


def refusal(path):
    command = [built("rollcall-agent"), "--endpoint=http://127.0.0.1:1", "--cluster=prod", f"--repair-pools={path}"]
    done = subprocess.run(command, env={}, capture_output=True, text=True, timeout=60)
    assert done.returncode != 0
    return json.loads((done.stdout + done.stderr).splitlines()[-1])["message"]
