"""Wraps one layer for each architecture as an image index: package_image.py VERSION IMAGE.tar ARCHITECTURE.tar...

The archive is an OCI layout. It also has Docker's manifest.json, which can name only the first architecture.
crane could add a layer, but sets an image's user and entry point only through a registry.
"""

import gzip
import hashlib
import io
import json
import sys
import tarfile
from pathlib import Path
from typing import Any

OCI = "application/vnd.oci.image"


def digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def path_of(descriptor: dict[str, Any]) -> str:
    return f"blobs/{descriptor['digest'].replace(':', '/')}"


def encoded(value: object) -> bytes:
    return json.dumps(value).encode()


def configuration(architecture: str, layer: bytes, version: str) -> dict[str, Any]:
    return {
        "architecture": architecture,
        "os": "linux",
        "config": {
            # A number, since the kubelet cannot check runAsNonRoot against a name.
            "User": "65532:65532",
            "Entrypoint": ["/rollcall-agent"],
            "Env": ["SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt"],
            "Labels": {"org.opencontainers.image.title": "rollcall", "org.opencontainers.image.version": version},
        },
        "rootfs": {"type": "layers", "diff_ids": [digest(layer)]},
    }


def contents(layers: dict[str, bytes], version: str) -> dict[str, bytes]:
    files: dict[str, bytes] = {}

    def blob(kind: str, content: bytes) -> dict[str, Any]:
        descriptor = {"mediaType": f"{OCI}.{kind}", "digest": digest(content), "size": len(content)}
        files[path_of(descriptor)] = content
        return descriptor

    def index_of(manifests: list[dict[str, Any]]) -> bytes:
        return encoded({"schemaVersion": 2, "mediaType": f"{OCI}.index.v1+json", "manifests": manifests})

    manifests, for_docker = [], []
    for architecture, layer in layers.items():
        packed = blob("layer.v1.tar+gzip", gzip.compress(layer, compresslevel=6, mtime=0))
        config = blob("config.v1+json", encoded(configuration(architecture, layer, version)))
        body = {"schemaVersion": 2, "mediaType": f"{OCI}.manifest.v1+json", "config": config, "layers": [packed]}
        platform = {"architecture": architecture, "os": "linux"}
        manifests.append(blob("manifest.v1+json", encoded(body)) | {"platform": platform})
        for_docker.append({"Config": path_of(config), "RepoTags": [f"rollcall:{version}"], "Layers": [path_of(packed)]})

    index = blob("index.v1+json", index_of(manifests))
    index["annotations"] = {
        "org.opencontainers.image.ref.name": version,
        "io.containerd.image.name": f"docker.io/library/rollcall:{version}",
    }
    return files | {
        "oci-layout": encoded({"imageLayoutVersion": "1.0.0"}),
        "index.json": index_of([index]),
        "manifest.json": encoded(for_docker[:1]),
    }


def main(version: str, image: str, *paths: str) -> None:
    layers = {Path(path).stem: Path(path).read_bytes() for path in paths}
    with tarfile.open(image, "w") as archive:
        for name, content in contents(layers, version).items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))


if __name__ == "__main__":
    main(*sys.argv[1:])
