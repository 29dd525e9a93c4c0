"""Writes a release's zips and templates: package_stack.py TEMPLATE BUILT VERSION FOLDER."""

import copy
import json
import logging
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml
from samtranslator.parser.parser import Parser
from samtranslator.translator.translator import Translator
from samtranslator.yaml_helper import yaml_parse

Template = dict[str, Any]


def functions(template: Template) -> list[dict[str, Any]]:
    return [resource for resource in template["Resources"].values() if resource["Type"] == "AWS::Serverless::Function"]


def binary(function: dict[str, Any]) -> str:
    return str(function["Metadata"]["BuildProperties"]["Binary"])


def write_zip(program: Path, target: Path) -> None:
    # ZipInfo's date is fixed, so the same program gives the same checksum.
    entry = zipfile.ZipInfo("bootstrap")
    entry.external_attr = 0o100755 << 16
    with zipfile.ZipFile(target, "w") as archive:
        archive.writestr(entry, program.read_bytes(), zipfile.ZIP_DEFLATED)


def prebuilt(source: Template, version: str, locate: Callable[[str], object]) -> Template:
    """The template with each function's code where `locate` puts its zip, and nothing left to build."""
    template = copy.deepcopy(source)
    template["Description"] += f" Version {version}."
    del template["Globals"]["Function"]["CodeUri"]
    for function in functions(template):
        function["Properties"]["CodeUri"] = locate(f"{binary(function)}.zip")
        del function["Metadata"]
    return template


def for_stack_sets(source: Template, version: str) -> Template:
    """Plain CloudFormation, because a stack set that an organisation manages cannot use a transform."""
    bucket = {"Fn::Sub": "${CodeBucketPrefix}-${AWS::Region}"}
    template = prebuilt(source, version, lambda name: {"Bucket": bucket, "Key": f"rollcall/{version}/{name}"})
    # Hidden from SAM, which would replace some references with the defaults.
    parameters = template.pop("Parameters")
    parameters["CodeBucketPrefix"] = {
        "Type": "String",
        "Description": f"The zips are in the bucket PREFIX-REGION, under rollcall/{version}/.",
    }
    # SAM needs a region only to choose a partition for ARNs that this template never asks it to write.
    expanded: Template = Translator({}, Parser()).translate(template, {"AWS::Region": {"Ref": "AWS::Region"}})
    return expanded | {"Parameters": parameters}


def main(path: str, built: str, version: str, folder: str) -> None:
    source = yaml_parse(Path(path).read_text())
    for name in map(binary, functions(source)):
        write_zip(Path(built, name), Path(folder, f"{name}.zip"))
    # Through JSON, which leaves plain values that share nothing, so the YAML has no tags or anchors.
    plain = json.loads(json.dumps(prebuilt(source, version, lambda name: name)))
    Path(folder, "template.yaml").write_text(yaml.safe_dump(plain, sort_keys=False, width=sys.maxsize))
    Path(folder, "stackset.json").write_text(json.dumps(for_stack_sets(source, version), separators=(",", ":")))


if __name__ == "__main__":
    # The translator warns of feature switches that only the hosted transform has.
    logging.getLogger("samtranslator").setLevel(logging.ERROR)
    main(*sys.argv[1:])
