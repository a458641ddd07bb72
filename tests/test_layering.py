"""Imports point down the layers, and never run in a circle."""

import ast
from pathlib import Path

import networkx as nx
import pytest

ROOT = Path(__file__).parents[1]
LAYERS = [
    "errors",
    "budgets",
    "progress",
    "config",
    "stats",
    "data",
    "io",
    "ops",
    "nn",
    "model",
    "runs",
    "evaluation",
    "causal",
    "report",
    "api",
    "sklearn",
    "cli",
]


def imported_names(file):
    """Every module or member that a file imports, also inside a function or for typing alone."""
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.fixture(scope="module")
def imports():
    files = {
        ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
        for file in (ROOT / "dualflow").rglob("*.py")
    }
    del files["dualflow"], files["dualflow.__main__"]
    graph = nx.DiGraph()
    for module, file in files.items():
        for name in imported_names(file):
            source = name if name in files else name.rpartition(".")[0]
            if source in files:
                graph.add_edge(module, source)
    return graph


def test_imports_point_down(imports):
    def height(module):
        return LAYERS.index(module.split(".")[1])

    assert not [edge for edge in imports.edges if height(edge[0]) < height(edge[1])]


def test_no_imports_run_in_a_circle(imports):
    assert not [group for group in nx.strongly_connected_components(imports) if len(group) > 1]
