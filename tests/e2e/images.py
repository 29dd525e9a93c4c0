"""A release's image, as a container runtime would get it."""

import contextlib
import json
import tarfile

from emulators import VERSION, environment, free_port, run, serving


@contextlib.contextmanager
def registry(folder):
    """Yields the address of a registry on loopback, and an environment that has no login to any other."""
    port = free_port()
    env = environment("http://127.0.0.1", DOCKER_CONFIG=str(folder), HELM_REGISTRY_CONFIG=str(folder / "helm.json"))
    with serving(["crane", "registry", "serve", "--address", f"127.0.0.1:{port}"], port, env, folder / "registry.log"):
        yield f"127.0.0.1:{port}", env


def unpack(dist, architecture, folder):
    """The root and the configuration of one architecture, after a push."""
    image, platform = dist / f"rollcall-image-{VERSION}.tar", f"--platform=linux/{architecture}"
    with registry(folder) as (address, env), tarfile.open(image) as archive:
        name = f"{address}/rollcall:{VERSION}"
        archive.extractall(folder / "layout", filter="data")
        # Once as Docker's archive, and then as an OCI layout.
        for source in [image, folder / "layout"]:
            run("crane", "push", source, name, env=env)
            run("crane", "validate", "--remote", name, env=env)
        config = json.loads(run("crane", "config", platform, name, env=env))
        run("crane", "export", platform, name, folder / "root.tar", env=env)
    assert config["architecture"] == architecture
    with tarfile.open(folder / "root.tar") as archive:
        # Here the tests' own user owns the files, so running them would not show this.
        assert all(entry.uid == 0 and entry.mode in (0o644, 0o755) for entry in archive)
        archive.extractall(folder / "root", filter="data")
    return folder / "root", config["config"]


def inside(unpacked):
    """The start of a command that runs with the image's root and user."""
    root, config = unpacked
    user, group = config["User"].split(":")
    return ["unshare", f"--map-user={user}", f"--map-group={group}", f"--root={root}"]
