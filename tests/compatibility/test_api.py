"""The last release's Rust compiles against today's crates: its libraries, programs and tests, and each public name."""

import json
import os
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

REPO = Path(__file__).resolve().parents[2]
OLD = Path(os.environ["ROLLCALL_LAST"]) / "source"

# The one exception to the promise: a struct or an enum may gain members, which a literal or a pattern then lacks.
GAINED_A_MEMBER = {"E0004", "E0027", "E0063"}
# A name alone does not say what its generic parameters are.
UNKNOWN_PARAMETERS = {"E0107", "E0282", "E0283", "E0284"}


def inline(table):
    return "{" + ", ".join(f"{key} = {json.dumps(value)}" for key, value in table.items()) + "}"


def series(requirement):
    """Any compatible version, so that today's lock decides."""
    return re.match(r"\^(0\.\d+|\d+)", requirement)[1]


def uses_of_every_name():
    """Source that names what the last release made public, since its own code leaves some of that unused."""
    for number, line in enumerate(Path(__file__).with_name("names.txt").read_text().splitlines()):
        kind, path = line.split()
        owner, _, name = path.rpartition("::")
        use = {
            "item": f"use {path} as _;",
            "member": f"let _ = {path};",
            "field": f"let _ = |it: &{owner}| {{ _ = &it.{name}; }};",
        }
        yield f"fn name_{number}() {{ {use[kind]} }}\n"


def manifest(packages):
    """One package that has every old target, and depends on today's crates in place of the old ones."""
    lines, dependencies = ['package = {name = "last-release", edition = "2024"}'], {}
    for package in packages:
        for needed in package["dependencies"]:
            if "path" not in needed:
                bare = {"version": series(needed["req"]), "default-features": False, "features": []}
                entry = dependencies.setdefault(needed["name"], bare)
                entry["features"] += needed["features"]
                entry["default-features"] |= needed["uses_default_features"]
        for target in package["targets"]:
            (kind,) = target["kind"]
            if kind == "lib":
                folder = Path(package["manifest_path"]).parent.relative_to(OLD)
                dependencies[package["name"]] = {"path": f"../{folder}"}
            name = f"{package['name']}-{kind}-{target['name']}"
            lines += ["[[test]]", f'name = "{name}"', f'path = "{target["src_path"]}"']
    lines += ["[[test]]", 'name = "rollcall-names"', 'path = "names.rs"']
    features = {feature for package in packages for feature in package["features"]}
    lines += ["[features]", *(f"{feature} = []" for feature in sorted(features))]
    return "\n".join([*lines, "[dependencies]", *(f"{name} = {inline(it)}" for name, it in dependencies.items())])


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """A copy of today's, with that package in it. It has the same dependencies, so none is compiled again."""
    copy = tmp_path_factory.mktemp("workspace")
    listed = subprocess.check_output(["git", "ls-files", "-z", "-co", "--exclude-standard"], cwd=REPO, text=True)
    for name in filter(lambda name: (REPO / name).is_file(), listed.split("\0")):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(REPO / name, copy / name)
    root = (copy / "Cargo.toml").read_text().replace("members = [", 'members = ["last-release", ', 1)
    # Under another version, so that cargo never takes what is built here for the checkout's own.
    version = tomllib.loads(root)["workspace"]["package"]["version"]
    (copy / "Cargo.toml").write_text(root.replace(f'version = "{version}"', f'version = "{version}-copy"', 1))

    described = subprocess.check_output(["cargo", "metadata", "--no-deps", "--format-version=1"], cwd=OLD)
    (copy / "last-release").mkdir()
    (copy / "last-release/Cargo.toml").write_text(manifest(json.loads(described)["packages"]))
    (copy / "last-release/names.rs").write_text("".join(uses_of_every_name()))
    return copy


def errors(workspace, targets):
    command = ["cargo", "check", "--all-features", "--keep-going", "--message-format=json", "--test", targets]
    named = re.findall(r"CARGO_BIN_EXE_[\w-]+", "".join(path.read_text() for path in OLD.glob("**/*.rs")))
    done = subprocess.run(
        command, cwd=workspace, env=os.environ | dict.fromkeys(named, ""), capture_output=True, text=True
    )
    messages = [line for line in map(json.loads, done.stdout.splitlines()) if line["reason"] == "compiler-message"]
    found = [line for line in messages if line["message"]["level"] == "error"]
    assert found or done.returncode == 0, done.stderr

    def is_excepted(line):
        excepted = UNKNOWN_PARAMETERS if line["target"]["name"] == "rollcall-names" else GAINED_A_MEMBER
        is_old = line["manifest_path"].endswith("last-release/Cargo.toml")
        return is_old and (line["message"]["code"] or {}).get("code") in excepted

    return "".join(line["message"]["rendered"] for line in found if not is_excepted(line))


def test_the_last_release_compiles_against_todays_crates(workspace):
    found = errors(workspace, "rollcall*")
    assert not found, found


def test_removing_a_function_is_noticed(workspace):
    library = workspace / "crates/proxy/src/lib.rs"
    library.write_text(library.read_text().replace("pub use ec2::regional_endpoint;", ""))
    assert "no `regional_endpoint` in the root" in errors(workspace, "rollcall-proxy-*")


def test_so_is_hiding_a_method_that_no_old_program_calls(workspace):
    source = workspace / "crates/proxy/src/replies.rs"
    shutil.copy(REPO / "crates/proxy/src/lib.rs", source.parent)
    source.write_text(source.read_text().replace("pub fn forget_snapshots", "pub(crate) fn forget_snapshots"))
    assert "`forget_snapshots` is private" in errors(workspace, "rollcall-names")
