"""Which arrows of an acyclic graph the data can tell from their reverse."""

from itertools import combinations

import networkx as nx

from dualflow.causal.discovery.ordering import Arrow


def compelled(arrows: set[Arrow], settled: set[Arrow]) -> set[Arrow]:
    """Return the `arrows` that point the same way in every graph that fits the data as well.

    Those are the `settled` ones, those that meet in a collider, and all that follow from these by
    Meek's (1995) rules.
    """
    graph = nx.DiGraph(sorted(arrows))
    are_adjacent = graph.to_undirected().has_edge
    fixed = nx.DiGraph(sorted(settled))
    fixed.add_nodes_from(graph)

    def follows(a: int, b: int) -> bool:
        """Return whether the arrow a → b is compelled, given those that are fixed so far."""
        is_collider = any(c != a and not are_adjacent(c, a) for c in graph.pred[b])
        rule_1 = any(not are_adjacent(c, b) for c in fixed.pred[a])
        rule_2 = any(fixed.has_edge(c, b) for c in fixed.succ[a])
        beside = [c for c in fixed.pred[b] if are_adjacent(a, c)]
        rule_3 = any(not are_adjacent(c, d) for c, d in combinations(beside, 2))
        return is_collider or rule_1 or rule_2 or rule_3

    while new := [arrow for arrow in sorted(arrows - set(fixed.edges)) if follows(*arrow)]:
        fixed.add_edges_from(new)
    return set(fixed.edges)
