"""The equations of a run's graph, each fitted when it is first asked for."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from typing import NamedTuple

import networkx as nx
import numpy as np

from dualflow.data.angles import dial_start
from dualflow.data.conditioning.recognised import Limit
from dualflow.data.time.clock import Season, clock_features
from dualflow.data.time.durations import DAY, WEEK
from dualflow.model.model import Model
from dualflow.model.structural.equation import Equation
from dualflow.model.structural.extrapolation import with_tails
from dualflow.model.structural.feedback import (
    TIED,
    Excitation,
    answers_to,
    excitation,
    integrates,
    robust_correlation,
    twins,
)
from dualflow.model.structural.fitting import Fit, fit_equation
from dualflow.model.structural.kinds import as_plain
from dualflow.model.structural.refining import hints_at_a_state, refined
from dualflow.model.structural.regression import Regression
from dualflow.model.structural.signals import Record
from dualflow.model.structural.training_sample import TrainingSample

FEWEST_ROWS = 8
MOST_REFINED, MOST_TIES, MOST_DRIVERS, MOST_SUSPECTS = 4, 16, 6, 8  # to bound the time
CYCLES = 4  # of a season that the excerpt must span for it to be read
RESTING, STEP = 0.8, 0.2  # a setting's share of unchanged rows, and its usual move in spreads


class Loop(NamedTuple):
    """A cycle from a held node round to it, and one of its edges."""

    nodes: list[int]
    edge: tuple[int, int]


class Dynamics:
    """Nodes are numbered as in the task, and the columns of the clock follow them.

    Attributes:
        model: the run's, but scaled for centred angles and for the rates of counters.
        dials: the reading at which each angle's dial begins.
        graph: the edges that can carry an effect: none from a column that never varied.
    """

    def __init__(self, model: Model, excerpt: TrainingSample) -> None:
        lows = {name: model.scaling.low[model.task.position[name]] for name in model.task.angles}
        self.dials = {name: dial_start(low) for name, low in lows.items()}
        model, excerpt = as_plain(model, excerpt)
        self.model, task, step = model, model.task, model.provenance.step or np.inf
        spanned = 0 if excerpt.seconds is None else len(excerpt.first) * step / CYCLES
        seasons = [Season(round(n / step), n, ()) for n in (DAY, WEEK) if 2 * step < n <= spanned]
        self._seasons = seasons
        self.record = self.record_of(excerpt)
        self.clock = range(len(task.nodes), len(self.record.values))

        placed = {name for edge in task.graph.edges for name in edge}
        edges = set(task.graph.edges) - {link[:2] for link in task.unused}
        edges |= {link[:2] for link in task.links if link.hops == 1 and set(link[:2]) - placed}
        pairs = sorted((task.position[cause], task.position[effect]) for cause, effect in edges)
        self.graph = nx.DiGraph()
        self.graph.add_nodes_from(range(len(task.nodes)))
        self.graph.add_edges_from(
            e for e in pairs if e[0] != e[1] and model.scaling.spread[e[0]] != 0
        )
        parts = nx.strongly_connected_components(self.graph)
        self._loop = {node: part for part in parts for node in part}
        self._fits: dict[tuple[int, frozenset[int], bool], Fit] = {}
        self._refined: dict[int, Equation] = {}
        self._excitations: dict[tuple[int, int], Excitation] = {}

    def record_of(self, excerpt: TrainingSample) -> Record:
        """The readings with the clock's columns after them."""
        times = clock_features(self._seasons, excerpt.seconds, len(excerpt.first))
        return Record(np.vstack([excerpt.values, times.T]), excerpt.first)

    def share_read(self, node: int) -> float:
        """The share of the excerpt's rows with a reading; 0 if they are too few to fit."""
        count = np.count_nonzero(self.record.read(node))
        return count / len(self.record.first) if count >= FEWEST_ROWS else 0.0

    def causes(self, node: int) -> list[int]:
        return [cause for cause in self.graph.predecessors(node) if self.share_read(cause)]

    def is_setting(self, node: int) -> bool:
        """Whether a node without causes rests and then steps, as one that people set does."""
        return not self.causes(node) and self._rests(node)

    def _rests(self, node: int) -> bool:
        values = self.record.values[node, self.record.read(node)]
        if len(values) < 2:
            return False
        steps, away = np.abs(np.diff(values)), values[:-1] != np.median(values)
        if not steps.any() or np.mean(steps == 0) < RESTING:
            return not steps.any()
        return bool(
            np.median(steps[steps > 0]) > STEP and np.sum(steps[away] == 0) >= RESTING * away.sum()
        )

    def limits(self, node: int, readings: np.ndarray | None = None) -> np.ndarray:
        """(2,) `data.bounds`, or else what the node rested on unless these `readings` pass it."""
        name = self.model.task.nodes[node]
        if name in self.model.conditioning.counters:
            return np.array([0, np.inf])
        if name in self.model.task.angles:
            return np.array([-np.inf, np.inf])
        limit = self.model.conditioning.limits.get(name, Limit())
        rested = np.array([limit.low, limit.high], float)
        if readings is not None:
            rested[[(readings < rested[0]).any(), (readings > rested[1]).any()]] = np.nan
        firm = np.array(self.model.config.data.bounds.get(name, (None, None)), float)
        ends = np.where(np.isnan(firm), rested, firm)
        return np.where(np.isnan(ends), [-np.inf, np.inf], ends)

    def standard(self, node: int, ends: np.ndarray) -> tuple[float, float]:
        """Two values of a node as the record would hold them."""
        low, high = self.model.scaling.of([node]).standardise(ends[None])[0].tolist()
        return low, high

    def broken_loops(self, held: Collection[int]) -> list[Loop]:
        """The edges whose effect was only ever seen under a feedback that holding cuts."""
        found = []
        for node in held:
            for child in sorted(self._loop[node].intersection(self.graph[node]).difference(held)):
                cycle = [node, *nx.shortest_path(self.graph, child, node)]
                for edge in islice(pairwise(cycle), len(cycle) - 2):
                    if edge[1] in held:
                        break
                    found.append(Loop(cycle, edge))
        return found

    def unlisted_feedback(self, node: int, nearest: Sequence[int]) -> list[int]:
        """Those of `nearest` that the node answers to in the data, though not in the graph."""
        if self._rests(node):
            return []
        task = self._regression(node, ())
        suspects = [other for other in nearest if other not in self._loop[node]][:MOST_SUSPECTS]
        return [
            other
            for other in suspects
            if answers_to(task, other, lambda: self._fit(node, (), []).errors)
            or (len(self._loop[other]) == 1 and integrates(task, other))
        ]

    def twins(self, node: int) -> list[int]:
        """The nodes that only ever moved with it, as a level does with its proportional valve."""
        if self._rests(node):
            return []
        return twins(self.record.values[: len(self.graph)], node)

    def excitation(self, cause: int, effect: int) -> Excitation:
        if (cause, effect) not in self._excitations:
            loop, direct = self._loop[cause], self.causes(effect)
            upstream = nx.restricted_view(self.graph, [effect], []).reverse(copy=False)
            drivers = [
                driver
                for member in nx.bfs_tree(upstream.subgraph(loop), cause)
                for driver in self.causes(member)
                if driver not in loop and driver not in direct
            ]
            sole = len(loop.intersection(self.causes(cause))) == 1
            loads = [load for load in direct if load not in loop]
            self._excitations[cause, effect] = excitation(
                self.record, cause, effect, drivers[:MOST_DRIVERS], loads[:MOST_DRIVERS], sole
            )
        return self._excitations[cause, effect]

    def layers(
        self, nodes: Sequence[int], moving: Sequence[int], held: Collection[int]
    ) -> list[list[Equation]]:
        """The equations of `nodes`, in groups that read only earlier groups within a row.

        Of the `moving` nodes, the first few that lie on no loop may be refined on roll-outs.
        """
        present: dict[int, set[int]] = {node: set() for node in nodes}
        controls: dict[int, list[np.ndarray]] = {node: [] for node in nodes}
        cut = dict.fromkeys(loop.edge for loop in self.broken_loops(held))
        for cause, effect in (edge for edge in cut if edge[1] in present):
            found = self.excitation(cause, effect)
            if found.same_row or not self.graph.has_edge(effect, cause):
                present[effect].add(cause)
            controls[effect] += [] if found.controls is None else [found.controls]
        self._orient(present, controls, held)

        equations = {n: self._fit(n, present[n], controls[n]).equation for n in nodes}
        tasks = (self._regression(node, ()) for node in moving if len(self._loop[node]) == 1)
        for task in islice(
            (t for t in tasks if hints_at_a_state(t, equations[t.node])), MOST_REFINED
        ):
            if task.node not in self._refined:
                self._refined[task.node] = refined(task, equations[task.node])
            equations[task.node] = self._refined[task.node]

        equations |= {node: with_tails(equations[node], self.record) for node in moving}

        order = nx.DiGraph()
        order.add_nodes_from(nodes)
        for node, equation in equations.items():
            now = [s.node for s in equation.signals if s.lag == 0 and s.node in equations]
            order.add_edges_from((cause, node) for cause in now)
        return [
            [equations[n] for n in sorted(layer)] for layer in nx.topological_generations(order)
        ]

    def _orient(
        self,
        present: dict[int, set[int]],
        controls: dict[int, list[np.ndarray]],
        held: Collection[int],
    ) -> None:
        """Add to `present` the edges of loops whose ends move within one row, without a cycle.

        Of two opposite edges, that wins which leaves the smaller absolute errors: a Laplace
        likelihood, which also tells direction from rare large moves (Hyvärinen and Smith, 2013).
        """
        looped = [n for n in present if len(self._loop[n]) > 1 and n not in held]
        errors = np.zeros((len(self.graph), len(self.record.first)) if looped else 0, np.float32)
        for node in looped:
            fit = self._fit(node, present[node], controls[node])
            errors[node, self._regression(node, ()).rows] = fit.errors
        ties = {}
        for cause, effect in self.graph.subgraph(looped).edges:
            both = (errors[cause] != 0) & (errors[effect] != 0)
            if effect in self._loop[cause] and (effect, cause) not in ties and both.any():
                ties[cause, effect] = abs(robust_correlation(*errors[[cause, effect]][:, both]))

        def gain(edge: tuple[int, int]) -> float:
            cause, effect = edge
            fits = (
                self._fit(effect, present[effect] | more, controls[effect])
                for more in (set(), {cause})
            )
            without, within = (np.abs(fit.errors).mean() + 1e-4 for fit in fits)
            return float(without / within)

        now = nx.DiGraph((cause, node) for node in present for cause in present[node])
        now.add_nodes_from(looped)
        for pair in sorted(ties, key=lambda pair: -ties[pair])[:MOST_TIES]:
            ways = [e for e in (pair, pair[::-1]) if self.graph.has_edge(*e)]
            ways = [e for e in ways if not nx.has_path(now, e[1], e[0])]
            if ties[pair] >= TIED and ways:
                cause, effect = max(ways, key=gain)
                now.add_edge(cause, effect)
                present[effect].add(cause)

    def _regression(self, node: int, present: Collection[int]) -> Regression:
        causes = self.causes(node)
        outside = [cause for cause in causes if cause not in self._loop[node]]
        return Regression(
            self.record,
            node,
            causes,
            self.standard(node, self.limits(node)),
            [*outside, *present],
            self.clock,
        )

    def _fit(self, node: int, present: Collection[int], controls: list[np.ndarray]) -> Fit:
        key = node, frozenset(present), bool(controls)
        if key not in self._fits:
            task = self._regression(node, present)
            self._fits[key] = fit_equation(
                replace(task, controls=np.vstack(controls)) if controls else task
            )
        return self._fits[key]
