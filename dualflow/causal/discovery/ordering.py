"""The order of variables in which their regressions on earlier ones are the sparsest.

That order gives an acyclic graph. The search is GRaSP (Lam, Andrews and Ramsey, 2022).
"""

import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import networkx as nx

_MOST_PASSES = 6  # over all variables; bounds the time
_DEPTH = 3  # reversals that may be chained, as in the paper
_RESTARTS = 5  # from random orders, if the past is no guide: 3 in 12 such searches got stuck
_TIE = 1.0  # a change in BIC that is no evidence (Kass and Raftery, 1995)

Arrow = tuple[int, int]  # a cause and its effect


class Fit(NamedTuple):
    """A variable's regression: whose present it reads, whose past, and its BIC."""

    present: tuple[int, ...]
    past: tuple[int, ...]
    cost: float


Fits = dict[int, Fit]


def sparsest_order(
    offered: Mapping[int, list[int]],
    regress: Callable[[int, frozenset[int]], Fit],
    start: Sequence[int],
    one_way: Callable[[int, int], bool] = lambda cause, effect: False,
) -> Fits:
    """Return each variable's fit on the variables before it, in the cheapest order found.

    Args:
        offered: for each variable, the few whose present it may read.
        regress: fits a variable on those of its offered ones that come before it.
        start: the order to begin with.
        one_way: whether a cause may act on an effect that may not act back.
    """
    search = _OrderSearch(offered, regress, one_way)
    fits: Fits = {}
    for component in nx.connected_components(search.neighbours):
        order = [node for node in start if node in component]
        trials = [search.descend(order)]
        with_past = sum(bool(fit.past) for fit in trials[0].values())
        if with_past < len(order) / 2:
            shuffler = random.Random(0)
            trials += [search.descend(shuffler.sample(order, len(order))) for _ in range(_RESTARTS)]
        fits |= min(trials, key=lambda trial: round(sum(f.cost for f in trial.values()) / _TIE))
    return fits


class _OrderSearch:
    """A local search among orders. Its arguments are those of `sparsest_order`."""

    def __init__(
        self,
        offered: Mapping[int, list[int]],
        regress: Callable[[int, frozenset[int]], Fit],
        one_way: Callable[[int, int], bool],
    ) -> None:
        self.offered = offered
        self.regress = cache(regress)
        self.one_way = one_way
        self.neighbours = nx.Graph((other, node) for node in offered for other in offered[node])

    def descend(self, order: list[int]) -> Fits:
        """Return the fits of the order that is reached when no reversal lowers the cost."""
        fits = self._fits(order, order)
        for _ in range(_MOST_PASSES):
            before = order
            for node in sorted(fits):
                arrows = [(cause, node) for cause in fits[node].present]
                # A one-way pair in the wrong order has no arrow to reverse, so make one up.
                for cause in self.offered[node]:
                    if self.one_way(cause, node) and order.index(cause) > order.index(node):
                        arrows.append((node, cause))
                order, fits = self._improve(order, fits, arrows, []) or (order, fits)
            if order is before:
                break
        return fits

    def _improve(
        self, order: list[int], fits: Fits, arrows: Iterable[Arrow], reversed_pairs: list[set[int]]
    ) -> tuple[list[int], Fits] | None:
        """Return a cheaper order and its fits from reversing one of the `arrows`, if any gives one.

        A reversal that leaves the cost as it is may open the way to one that lowers it, so the
        arrows beside it are tried in turn. `reversed_pairs` are the earlier links of that chain.
        """
        for tail, head in arrows:
            if {tail, head} in reversed_pairs:
                continue
            new_order, moved = _tucked(order, fits, tail, head)
            affected = moved.union(*(self.neighbours[node] for node in moved))
            new_fits = self._fits(new_order, sorted(affected))
            change = sum(fit.cost - fits[node].cost for node, fit in new_fits.items())
            chain = [*reversed_pairs, {tail, head}]
            if change < -_TIE * len(chain):
                return new_order, fits | new_fits
            if change < _TIE and len(chain) < _DEPTH:
                new_arrows = [(cause, n) for n, fit in new_fits.items() for cause in fit.present]
                beside = [arrow for arrow in new_arrows if tail in arrow or head in arrow]
                if better := self._improve(new_order, fits | new_fits, beside, chain):
                    return better
        return None

    def _fits(self, order: list[int], nodes: Iterable[int]) -> Fits:
        """Return the fit of each of these `nodes` on the offered ones before it in `order`."""
        place = {node: at for at, node in enumerate(order)}
        fits = {}
        for node in nodes:
            if node in self.offered:
                earlier = (other for other in self.offered[node] if place[other] < place[node])
                fits[node] = self.regress(node, frozenset(earlier))
        return fits


def _tucked(order: list[int], fits: Fits, tail: int, head: int) -> tuple[list[int], set[int]]:
    """Return the order with the arrow `tail` → `head` reversed, and the variables that moved.

    The head moves in front of the tail. Its ancestors between the two move with it, so that no
    other arrow is reversed.
    """
    start = order.index(tail)
    end = order.index(head) + 1
    between = order[start + 1 : end]
    ancestors = {head}
    for node in reversed(between):
        if node in ancestors and node in fits:
            ancestors.update(fits[node].present)
    moved = ancestors.intersection(between)
    middle = sorted(order[start:end], key=lambda node: node not in moved)
    return order[:start] + middle + order[end:], moved
