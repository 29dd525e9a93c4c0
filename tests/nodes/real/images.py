"""The images that the tests need beside Rollcall's own."""

import hashlib
import io
import json
import os
import subprocess
import tarfile
from pathlib import Path

TOOLS = Path(os.environ["ROLLCALL_TOOLS"])
LAST_RELEASE = Path(os.environ["ROLLCALL_LAST"])
ROLLCALL = Path(os.environ["ROLLCALL_IMAGE"])
# The name that the manual's drill uses. Nothing pulls it.
BUSYBOX = "public.ecr.aws/docker/library/busybox:stable"


def archive(files: dict[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as writer:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            writer.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def write(path: Path, tag: str, files: dict[str, Path], command: list[str]) -> Path:
    layer = archive({name: source.read_bytes() for name, source in files.items()})
    root = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}
    config = {"architecture": "amd64", "os": "linux", "config": {"Cmd": command, "Env": ["PATH=/bin"]}, "rootfs": root}
    manifest = [{"Config": "config.json", "RepoTags": [tag], "Layers": ["layer.tar"]}]
    described = {"config.json": json.dumps(config).encode(), "manifest.json": json.dumps(manifest).encode()}
    path.write_bytes(archive(described | {"layer.tar": layer}))
    return path


def busybox(folder: Path) -> Path:
    """It is also each pod's sandbox."""
    (program,) = {path.resolve() for path in (TOOLS / "runtime").glob("**/bin/busybox")}
    return write(folder / "busybox.tar", BUSYBOX, {"bin/busybox": program}, ["busybox", "sleep", "86400"])


def last_agent(folder: Path) -> Path:
    program = LAST_RELEASE / "rollcall-agent"
    linked = subprocess.check_output(["ldd", program], text=True).split()
    files = {path[1:]: Path(path) for path in linked if path.startswith("/")} | {"rollcall-agent": program}
    files["etc/ssl/certs/ca-certificates.crt"] = TOOLS / "ca-certificates/ssl/cacert.pem"
    return write(folder / "last-agent.tar", "rollcall:last", files, ["/rollcall-agent"])
