"""The manual's commands, for the tests that run them as written."""

import os
import re
import subprocess
from pathlib import Path

from .processes import REPO, built


def blocks(page: str, heading: str, language: str = "sh") -> list[str]:
    """The fenced blocks between a heading and the next."""
    section = re.split(r"^##+ ", (REPO / page).read_text(), flags=re.MULTILINE)
    (text,) = [text for text in section if text.startswith(f"{heading}\n")]
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def follow(commands: str, folder: Path, **env: object) -> subprocess.CompletedProcess[str]:
    """Runs them in a shell that has the built command, and stops at the first line that fails."""
    own = {"PATH": f"{built('rollcall').parent}:{os.environ['PATH']}", "HOME": str(folder)}
    settings = {name: str(value) for name, value in env.items()} | own | {"AWS_EC2_METADATA_DISABLED": "true"}
    return subprocess.run(["bash", "-ec", commands], cwd=folder, env=settings, capture_output=True, text=True)
