"""A sparse acyclic graph from the cost of each regression, and which of its arrows are fixed."""

from collections.abc import Callable, Mapping
from functools import cache
from itertools import combinations

import networkx as nx
import numpy as np

PASSES = 4  # over all variables, at most

Arrow = tuple[int, int]


def best_order(
    offered: Mapping[int, list[int]], cost: Callable[[int, frozenset[int]], float]
) -> dict[int, frozenset[int]]:
    """For each variable, those `offered` to it that precede it in the order of the lowest cost.

    This is the best order score search (BOSS; Andrews and others, 2023): each variable in turn
    moves to its best place. `cost` is that of a variable, given which others it may read.
    """
    near = nx.Graph((other, node) for node, others in offered.items() for other in others)
    place, cached = {node: float(rank) for rank, node in enumerate(sorted(near))}, cache(cost)

    def earlier(node: int) -> frozenset[int]:
        return frozenset(other for other in offered.get(node, ()) if place[other] < place[node])

    def loss(other: int, node: int) -> float:
        """What it costs `other` if `node` comes after it."""
        if node not in offered.get(other, ()):
            return 0
        return cached(other, earlier(other) - {node}) - cached(other, earlier(other) | {node})

    def move(node: int) -> bool:
        line, mine = sorted(near[node], key=place.__getitem__), frozenset(offered.get(node, ()))
        costs = np.cumsum([0.0, *(loss(other, node) for other in line)])
        if mine:
            costs += [cached(node, mine.intersection(line[:at])) for at in range(len(costs))]
        best = int(costs.argmin())
        if costs[best] > costs[sum(place[other] < place[node] for other in line)] - 1:
            return False
        marks = [place[line[0]] - 1, *(place[other] for other in line), place[line[-1]] + 1]
        place[node] = (marks[best] + marks[best + 1]) / 2
        place.update({at: rank for rank, at in enumerate(sorted(place, key=place.__getitem__))})
        return True

    for _ in range(PASSES):
        if not sum(map(move, sorted(near))):
            break
    return {node: earlier(node) for node in offered}


def compelled(arrows: set[Arrow], settled: set[Arrow]) -> set[Arrow]:
    """The `settled` directions, the colliders of `arrows` that agree, and all that follows.

    What follows is found by Meek's (1995) first three rules. No arrow closes a loop.
    """
    ties, fixed = nx.Graph(sorted(arrows)), nx.DiGraph(sorted(settled))
    fixed.add_nodes_from(ties)
    graph = nx.DiGraph(sorted(arrows))

    def fix(cause: int, effect: int) -> bool:
        if new := not fixed.has_edge(cause, effect) and not nx.has_path(fixed, effect, cause):
            fixed.add_edge(cause, effect)
        return new

    def follows(a: int, b: int) -> bool:
        loose = [c for c in fixed.pred[b] if ties.has_edge(a, c) and not fixed.has_edge(a, c)]
        return (
            any(not ties.has_edge(c, b) for c in fixed.pred[a])
            or any(fixed.has_edge(c, b) for c in fixed.succ[a])
            or any(not ties.has_edge(c, d) for c, d in combinations(loose, 2))
        )

    for effect in graph:
        for pair in combinations(graph.pred[effect], 2):
            if not ties.has_edge(*pair) and not any(fixed.has_edge(effect, c) for c in pair):
                for cause in pair:
                    fix(cause, effect)
    both_ways = sorted(arrows) + sorted(arrow[::-1] for arrow in arrows)
    while sum(follows(a, b) and fix(a, b) for a, b in both_ways):
        pass
    return set(fixed.edges)
