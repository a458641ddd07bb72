"""A sparse acyclic graph from the cost of each regression, and which of its arrows are fixed."""

import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import combinations
from typing import NamedTuple

import networkx as nx

PASSES = 6  # over all variables, at most
DEPTH = 3  # reversals that may be chained, if all but the last leave the cost as it is
RESTARTS = 5  # from random orders, if the past is no guide: 3 in 12 such searches got stuck
TIE = 1.0  # a change in the cost that counts as none

Arrow = tuple[int, int]


class Fit(NamedTuple):
    """A variable's regression: whose present it reads, whose past, and its BIC."""

    present: tuple[int, ...]
    past: tuple[int, ...]
    cost: float


def sparsest_order(
    offered: Mapping[int, list[int]],
    regress: Callable[[int, frozenset[int]], Fit],
    start: Sequence[int],
    one_way: Callable[[int, int], bool] = lambda cause, effect: False,
) -> dict[int, Fit]:
    """Each variable's fit on those `offered` to it that precede it, in the cheapest order found.

    This is GRaSP (Lam, Andrews and Ramsey, 2022). From the order `start`, an arrow is reversed by
    tucking its head, with the head's ancestors, in front of its tail. A `one_way` pair that stands
    in the wrong order has no arrow to reverse, so its cause is tucked in the same way.
    """
    near = nx.Graph((other, node) for node, others in offered.items() for other in others)
    fit = cache(regress)

    def refit(order: list[int], nodes: Iterable[int]) -> dict[int, Fit]:
        place = dict(zip(order, range(len(order)), strict=True))
        return {
            node: fit(node, frozenset(o for o in offered[node] if place[o] < place[node]))
            for node in nodes
            if node in offered
        }

    def improve(
        order: list[int], fits: dict[int, Fit], arrows: Iterable[Arrow], done: list[set[int]]
    ) -> tuple[list[int], dict[int, Fit]] | None:
        for tail, head in (arrow for arrow in arrows if set(arrow) not in done):
            first, last, moved = order.index(tail), order.index(head) + 1, {head}
            for node in order[first + 1 : last][::-1]:
                moved.update(fits[node].present if node in moved and node in fits else ())
            moved &= set(order[first + 1 : last])
            middle = sorted(order[first:last], key=lambda node: node not in moved)
            tucked = order[:first] + middle + order[last:]
            new = refit(tucked, sorted(moved.union(*(near[node] for node in moved))))
            change = sum(new[node].cost - fits[node].cost for node in new)
            if change < -TIE * (1 + len(done)):
                return tucked, fits | new
            if change < TIE and len(done) + 1 < DEPTH:
                beside = [(a, b) for b in new for a in new[b].present if {a, b} & {tail, head}]
                if found := improve(tucked, fits | new, beside, [*done, {tail, head}]):
                    return found
        return None

    def descend(order: list[int]) -> dict[int, Fit]:
        fits = refit(order, order)
        for _ in range(PASSES):
            before = order
            for node in sorted(fits):
                arrows = [(cause, node) for cause in fits[node].present]
                late = (cause for cause in offered[node] if one_way(cause, node))
                arrows += [(node, c) for c in late if order.index(c) > order.index(node)]
                order, fits = improve(order, fits, arrows, []) or (order, fits)
            if order is before:
                break
        return fits

    result: dict[int, Fit] = {}
    for component in nx.connected_components(near):
        order, shuffle = [node for node in start if node in component], random.Random(0).sample
        trials = [descend(order)]
        if 2 * sum(bool(found.past) for found in trials[0].values()) < len(order):
            trials += [descend(shuffle(order, len(order))) for _ in range(RESTARTS)]
        result |= min(trials, key=lambda fits: round(sum(f.cost for f in fits.values()) / TIE))
    return result


def compelled(arrows: set[Arrow], settled: set[Arrow]) -> set[Arrow]:
    """Those `arrows` of an acyclic graph that are `settled` or collide, and all that follow.

    What follows is found by Meek's (1995) first three rules.
    """
    graph, fixed = nx.DiGraph(sorted(arrows)), nx.DiGraph(sorted(settled))
    fixed.add_nodes_from(graph)
    tied = graph.to_undirected().has_edge

    def follows(a: int, b: int) -> bool:
        beside = [c for c in fixed.pred[b] if tied(a, c)]
        return (
            any(c != a and not tied(c, a) for c in graph.pred[b])
            or any(not tied(c, b) for c in fixed.pred[a])
            or any(fixed.has_edge(c, b) for c in fixed.succ[a])
            or any(not tied(c, d) for c, d in combinations(beside, 2))
        )

    while new := [arrow for arrow in sorted(arrows - set(fixed.edges)) if follows(*arrow)]:
        fixed.add_edges_from(new)
    return set(fixed.edges)
