"""`sam build`, which compiles optimised functions. scripts/test-release runs this."""

from conftest import PARAMETERS
from emulators import Sam
from stack import Stack


def test_what_sam_builds_from_source_deploys_and_answers(ministack, tmp_path):
    sam = Sam(ministack, tmp_path, tmp_path / "build/template.yaml")
    sam("build", "--build-dir", sam.template.parent)
    sam.deploy("from-source", **PARAMETERS)
    with Stack("from-source", ministack) as stack:
        stack.assert_an_event_becomes_an_answer()
