"""From each earlier release's stack to this one's."""

import re

import pytest
from conftest import PARAMETERS
from emulators import REPO, eventually, run
from stack import Stack, sample


@pytest.mark.parametrize("commit", ["a03b2ad", "13c5bb3"])
def test_an_upgrade_keeps_the_table_the_endpoint_and_every_name(released, ministack, dist, tmp_path, commit):
    """The old template runs today's functions, which spares a second build. tests/service opens the old records."""
    name = f"from-{commit}"
    old = run("git", "show", f"{commit}:template.yaml", cwd=REPO).replace("    CodeUri: .\n", "")
    built_by_sam = r"    Metadata:\n.*\n.*\{Binary: (.*)\}\n    Properties:\n"
    (tmp_path / "old.yaml").write_text(re.sub(built_by_sam, rf"    Properties:\n      CodeUri: {dist}/\1.zip\n", old))
    released.deploy(name, tmp_path / "old.yaml", **PARAMETERS, AbsenceGrace="7m")

    with Stack(name, ministack) as before:
        resources, parameters = before.resources(), before.template()["Parameters"]
        assert "RepairClusters" not in parameters
        before.send(sample("samples/cloudtrail-terminate-instances.json"))
        eventually(lambda: before.assert_reasons({"i-0e000000000000011": "shutting_down"}))
        cursor = before.json("/v1/changes")["cursor"]

        released.deploy(name, **PARAMETERS)
        after = Stack(name, ministack)
        assert after.resources().keys() >= resources.keys() - {"Dashboard"} | {"AccessLogs"}
        assert after.template()["Parameters"].keys() >= parameters.keys() | {"RepairClusters"}
        assert after.outputs.items() >= before.outputs.items()
        assert after.json("/v1/status")["settings"]["ABSENCE_GRACE"] == "7m"
        after.assert_reasons({"i-0e000000000000011": "shutting_down"})
        instance = after.assert_an_event_becomes_an_answer()
        assert instance in {answer["id"] for answer in after.json(f"/v1/changes?cursor={cursor}")["answers"]}
