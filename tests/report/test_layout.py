import networkx as nx
import pytest

from dualflow.report import layout
from tests.report.pages import revive


def placed(edges):
    found = layout.places(edges)
    columns = [revive(c) if isinstance(c, dict) else c for c in found["columns"]]
    return revive(found | {"columns": columns}).set_index("node")


@pytest.mark.parametrize("seed", range(20))
def test_every_node_of_any_graph_has_a_place_of_its_own(seed):
    graph = nx.gnm_random_graph(5 + 2 * seed, 3 + seed**2 // 3, seed, directed=True)
    edges = [(f"n{a}", f"n{b}") for a, b in graph.edges]
    places = placed(edges)
    assert sorted(places.index) == sorted({name for edge in edges for name in edge})
    assert not (places.sort_values("across").groupby("layer")["across"].diff() < 0.99).any()


def test_causes_come_before_their_effects():
    edges = [(str(a), str(b)) for a, b in nx.gn_graph(40, seed=0).edges]
    layer = placed(edges)["layer"]
    assert all(layer[cause] < layer[effect] for cause, effect in edges)


def test_empty_and_huge_graphs_are_not_drawn():
    assert layout.places([]) is None
    assert layout.places((str(n), str(n + 1)) for n in range(layout.MOST_NODES)) is None
