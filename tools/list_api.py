"""Prints the public names of a checkout's library crates, one a line: list_api.py CHECKOUT.

The list for the last release is tests/compatibility/names.txt. Make it again at each release.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# Only rustdoc is let into unstable options. If cargo were, it would compile every dependency again.
RUSTDOC = """#!/bin/sh
RUSTC_BOOTSTRAP=1 exec rustdoc "$@" -Z unstable-options --output-format json --document-hidden-items
"""


def names(index: dict[str, Any], item: dict[str, Any], path: str) -> Iterator[str]:
    ((kind, inner),) = item["inner"].items()

    def public(ids: list[int]) -> Iterator[Any]:
        found = (index[str(each)] for each in ids if str(each) in index)
        return (each for each in found if each["visibility"] == "public")

    if kind == "module":
        for child in public(inner["items"]):
            used = child["inner"].get("use")
            target = index.get(str(used["id"])) if used else child
            is_glob = used and used["is_glob"]
            child_path = path if is_glob else f"{path}::{(used or child)['name']}"
            yield f"item {child_path}"
            if target:
                yield from names(index, target, child_path)
    elif kind == "enum":
        yield from (f"item {path}::{index[str(variant)]['name']}" for variant in inner["variants"])
    elif kind == "struct" and "plain" in inner["kind"]:
        yield from (f"field {path}::{field['name']}" for field in public(inner["kind"]["plain"]["fields"]))
    if kind in ("enum", "struct"):
        for block in (index[str(each)]["inner"]["impl"] for each in inner["impls"]):
            if block["trait"] is None:
                yield from (f"member {path}::{member['name']}" for member in public(block["items"]))


def main(checkout: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        wrapper = Path(folder, "rustdoc")
        wrapper.write_text(RUSTDOC)
        wrapper.chmod(0o755)
        command = ["cargo", "doc", "--lib", "--no-deps", "--all-features"]
        subprocess.run(command, cwd=checkout, env=os.environ | {"RUSTDOC": str(wrapper)}, check=True)
    found: set[str] = set()
    for path in Path(os.environ["CARGO_TARGET_DIR"], "doc").glob("rollcall*.json"):
        crate = json.loads(path.read_text())
        found.update(names(crate["index"], crate["index"][str(crate["root"])], path.stem))
    print("\n".join(sorted(found, key=lambda line: line.split()[::-1])))


if __name__ == "__main__":
    main(*sys.argv[1:])
