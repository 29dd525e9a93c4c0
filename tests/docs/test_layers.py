"""The architecture says that the agent's modules depend on one another in one direction."""

import graphlib
import re
from pathlib import Path

import pytest

CRATES = Path(__file__).parents[2] / "crates"


def imports(folder):
    """The sibling modules that each file names."""
    sources = {path.stem: path.read_text() for path in folder.glob("*.rs") if path.stem not in ("lib", "mod", "main")}
    graph = {}
    for module, source in sources.items():
        paths = re.findall(r"(?:super|crate)::(\{.*?\};|\w+)", source.partition("#[cfg(test)]")[0], re.DOTALL)
        graph[module] = set(re.findall(r"(?<!::)\b\w+", " ".join(paths))) & sources.keys() - {module}
    return graph


@pytest.mark.parametrize("folder", ["recovery/src", "agent/src/replica", "agent/src/shell"])
def test_no_module_imports_one_that_imports_it(folder):
    graph = imports(CRATES / folder)
    assert any(graph.values())
    graphlib.TopologicalSorter(graph).prepare()


def test_the_replica_knows_nothing_of_its_shell():
    assert [path.name for path in (CRATES / "agent/src/replica").iterdir() if "shell::" in path.read_text()] == []
