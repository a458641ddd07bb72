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
from dualflow.model.structural import feedback
from dualflow.model.structural.equation import Equation
from dualflow.model.structural.extrapolation import with_tails
from dualflow.model.structural.fitting import Fit, fit_equation
from dualflow.model.structural.kinds import as_plain
from dualflow.model.structural.refining import hints_at_a_state, refined
from dualflow.model.structural.regression import Regression
from dualflow.model.structural.signals import Signals
from dualflow.model.structural.training_sample import TrainingSample
from dualflow.stats.robust import robust_correlation

_FEWEST_READINGS = 8  # with fewer, not even a line in one cause has a usable variance
_FEWEST_CYCLES = 4  # of a day or a week, from which the clock can be told from a drift
# A setting is unchanged in so many of its rows, and then moves by so many standard deviations.
# A coarse gauge also rests, but moves by less.
_RESTING_SHARE, _LEAST_STEP = 0.8, 0.2
_MOST_REFINED, _MOST_TIES, _MOST_DRIVERS, _MOST_SUSPECTS = 4, 16, 6, 8  # bound the time


class Loop(NamedTuple):
    """A cycle from a held node round to it, and one of its edges."""

    nodes: list[int]
    edge: tuple[int, int]


class _Form(NamedTuple):
    """What a node's equation reads beyond its graph's lagged causes.

    Attributes:
        present: the causes on its own loop that act within the row.
        controls: by cause, an array (terms, rows) that stands for its controller's reactions.
    """

    present: set[int]
    controls: dict[int, np.ndarray]


class Dynamics:
    """A run's graph as a system of equations, fitted on the `sample` of its readings.

    Nodes are numbered as in the task, and the clock's features follow them as further nodes.

    Attributes:
        model: the run's, but scaled for centred angles and for the rates of counters.
        dials: the reading at which each angle's dial begins.
        signals: those of the sample.
        graph: the edges that can carry an effect.
    """

    def __init__(self, model: Model, sample: TrainingSample) -> None:
        task = model.task
        self.dials = {n: dial_start(model.scaling.low[task.position[n]]) for n in task.angles}
        self.model, sample = as_plain(model, sample)
        self._seasons = _seasons(sample, model.provenance.step)
        self.signals = self.signals_of(sample)
        self.clock = range(len(task.nodes), len(self.signals.values))

        self.graph = _causal_graph(self.model)
        loops = nx.strongly_connected_components(self.graph)
        self._loop_of = {node: loop for loop in loops for node in loop}  # alone, if on none
        self._fits: dict[tuple[int, frozenset[int], frozenset[int]], Fit] = {}
        self._refined: dict[int, Equation] = {}
        self._excitations: dict[tuple[int, int], feedback.Excitation] = {}

    # The nodes

    def signals_of(self, sample: TrainingSample) -> Signals:
        """Return the signals of any standardised rows, with the clock's features after them."""
        clock = clock_features(self._seasons, sample.seconds, len(sample.first))
        return Signals(np.vstack([sample.values, clock.T]), sample.first)

    def share_read(self, node: int) -> float:
        """Return the share of the sample's rows with a reading, or 0 if too few to fit."""
        count = np.count_nonzero(self.signals.is_read(node))
        return count / len(self.signals.first) if count >= _FEWEST_READINGS else 0.0

    def causes(self, node: int) -> list[int]:
        """Return those of the node's causes that have enough readings."""
        return [cause for cause in self.graph.predecessors(node) if self.share_read(cause)]

    def is_setting(self, node: int) -> bool:
        """Return whether a node has no causes, and rests and steps as one that people set does."""
        return not self.causes(node) and self._rests_and_steps(node)

    def limits(self, node: int, readings: np.ndarray | None = None) -> np.ndarray:
        """Return a node's floor and ceiling in its own units, infinite where it has none.

        Each is from `data.bounds`, or else a limit that the node rested on in training, unless the
        new `readings` pass that.
        """
        name = self.model.task.nodes[node]
        if name in self.model.conditioning.counters:
            return np.array([0, np.inf])
        if name in self.model.task.angles:
            return np.array([-np.inf, np.inf])
        limit = self.model.conditioning.limits.get(name, Limit())
        rested_on = np.array([limit.low, limit.high], float)
        if readings is not None:
            is_passed = [(readings < rested_on[0]).any(), (readings > rested_on[1]).any()]
            rested_on[is_passed] = np.nan
        firm = np.array(self.model.config.data.bounds.get(name, (None, None)), float)
        limits = np.where(np.isnan(firm), rested_on, firm)
        return np.where(np.isnan(limits), [-np.inf, np.inf], limits)

    def standardised(self, node: int, low_and_high: np.ndarray) -> tuple[float, float]:
        """Return two values of a node in standard deviations, as its signals hold them."""
        low, high = self.model.scaling.of([node]).standardise(low_and_high[None])[0].tolist()
        return low, high

    # Feedback

    def broken_loops(self, held: Collection[int]) -> list[Loop]:
        """Return the edges whose effect was only ever seen under a feedback that holding cuts."""
        found = []
        for node in held:
            children_on_loop = self._loop_of[node].intersection(self.graph[node]).difference(held)
            for child in sorted(children_on_loop):
                cycle = [node, *nx.shortest_path(self.graph, child, node)]
                for edge in pairwise(cycle[:-1]):
                    if edge[1] in held:
                        break
                    found.append(Loop(cycle, edge))
        return found

    def unlisted_feedback(self, node: int, nearest: Sequence[int]) -> list[int]:
        """Return those of `nearest` that the node answers to in the data, but not in the graph."""
        if self._rests_and_steps(node):
            return []
        regression = self._regression(node)

        def residuals() -> np.ndarray:
            return self._fit(node, _Form(set(), {})).residuals

        suspects = [other for other in nearest if other not in self._loop_of[node]]
        return [
            other
            for other in suspects[:_MOST_SUSPECTS]
            if feedback.answers_to(regression, other, residuals)
            or (not self._is_on_loop(other) and feedback.integrates(regression, other))
        ]

    def twins(self, node: int) -> list[int]:
        """Return the nodes that only ever moved with it, as a level with its proportional valve."""
        if self._rests_and_steps(node):
            return []
        return feedback.twins(self.signals.values[: len(self.graph)], node)

    def excitation(self, cause: int, effect: int) -> feedback.Excitation:
        """Return what the data shows of an edge that lies on a loop."""
        if (cause, effect) not in self._excitations:
            loop = self._loop_of[cause]
            direct = self.causes(effect)
            upstream = nx.restricted_view(self.graph, [effect], []).reverse(copy=False)
            drivers = [
                driver
                for member in nx.bfs_tree(upstream.subgraph(loop), cause)
                for driver in self.causes(member)
                if driver not in loop and driver not in direct
            ]
            loads = [load for load in direct if load not in loop]
            is_sole_loop = len(loop.intersection(self.causes(cause))) == 1
            self._excitations[cause, effect] = feedback.excitation(
                self.signals,
                cause,
                effect,
                drivers[:_MOST_DRIVERS],
                loads[:_MOST_DRIVERS],
                is_sole_loop,
            )
        return self._excitations[cause, effect]

    # The equations

    def layers(
        self, nodes: Sequence[int], moving: Sequence[int], held: Collection[int]
    ) -> list[list[Equation]]:
        """Return the equations of `nodes`, in groups that read only earlier groups within a row.

        The `moving` ones are those that a change to the `held` nodes reaches. They get straight
        tails, and the first few that show a hidden state are refined on roll-outs.
        """
        forms = self._forms(nodes, held)
        equations = {node: self._fit(node, forms[node]).equation for node in nodes}

        regressions = (self._regression(node) for node in moving if not self._is_on_loop(node))
        with_state = (each for each in regressions if hints_at_a_state(each, equations[each.node]))
        for regression in islice(with_state, _MOST_REFINED):
            node = regression.node
            if node not in self._refined:
                self._refined[node] = refined(regression, equations[node])
            equations[node] = self._refined[node]
        for node in moving:
            equations[node] = with_tails(equations[node], self.signals)

        within_row = nx.DiGraph()
        within_row.add_nodes_from(nodes)
        for node, equation in equations.items():
            present = [s.node for s in equation.signals if s.lag == 0 and s.node in equations]
            within_row.add_edges_from((cause, node) for cause in present)
        generations = nx.topological_generations(within_row)
        return [[equations[node] for node in sorted(generation)] for generation in generations]

    def _forms(self, nodes: Sequence[int], held: Collection[int]) -> dict[int, _Form]:
        """Return the form of each node's equation. Only a node on a loop has anything in it."""
        forms = {node: _Form(set(), {}) for node in nodes}
        for cause, effect in dict.fromkeys(loop.edge for loop in self.broken_loops(held)):
            if effect not in forms:
                continue
            excitation = self.excitation(cause, effect)
            # With no edge straight back, a tie within the row cannot be the controller's reply.
            if excitation.same_row or not self.graph.has_edge(effect, cause):
                forms[effect].present.add(cause)
            if excitation.controls is not None:
                forms[effect].controls[cause] = excitation.controls
        self._add_ties(forms, [n for n in nodes if self._is_on_loop(n) and n not in held])
        return forms

    def _add_ties(self, forms: dict[int, _Form], looped: list[int]) -> None:
        """Add to the `forms` the edges among `looped` nodes that act within a row, without a cycle.

        Of two opposite edges, that wins which leaves the smaller absolute residuals: a Laplace
        likelihood, which also tells direction from rare large moves (Hyvärinen and Smith, 2013).
        """

        def gain(edge: tuple[int, int]) -> float:
            cause, effect = edge
            form = forms[effect]
            fits = [
                self._fit(effect, f) for f in (form, _Form(form.present | {cause}, form.controls))
            ]
            without, with_cause = (np.abs(fit.residuals).mean() + 1e-4 for fit in fits)
            return float(without / with_cause)

        within_row = nx.DiGraph((cause, node) for node in forms for cause in forms[node].present)
        within_row.add_nodes_from(looped)
        for pair in self._tied_pairs(forms, looped)[:_MOST_TIES]:
            possible = [
                (cause, effect)
                for cause, effect in (pair, pair[::-1])
                if self.graph.has_edge(cause, effect) and not nx.has_path(within_row, effect, cause)
            ]
            if possible:
                cause, effect = max(possible, key=gain)
                within_row.add_edge(cause, effect)
                forms[effect].present.add(cause)

    def _tied_pairs(self, forms: dict[int, _Form], looped: list[int]) -> list[tuple[int, int]]:
        """Return the neighbours on a loop whose residuals go together, the most closely first."""
        residuals = {}
        for node in looped:
            residuals[node] = np.zeros(len(self.signals.first), np.float32)
            residuals[node][self._regression(node).rows] = self._fit(node, forms[node]).residuals
        correlations = {}
        for a, b in self.graph.subgraph(looped).edges:
            rows = (residuals[a] != 0) & (residuals[b] != 0)
            if b in self._loop_of[a] and (b, a) not in correlations and rows.any():
                correlations[a, b] = abs(robust_correlation(residuals[a][rows], residuals[b][rows]))
        tied = [pair for pair, size in correlations.items() if size >= feedback.TIED]
        return sorted(tied, key=lambda pair: -correlations[pair])

    def _regression(self, node: int, present: Collection[int] = ()) -> Regression:
        """Return a node's regression. Causes off its loop, and `present` ones, may act at once."""
        causes = self.causes(node)
        outside_loop = [cause for cause in causes if cause not in self._loop_of[node]]
        limits = self.standardised(node, self.limits(node))
        return Regression(self.signals, node, causes, limits, [*outside_loop, *present], self.clock)

    def _fit(self, node: int, form: _Form) -> Fit:
        """Return the node's one-step fit in this `form`, which is made only once."""
        key = node, frozenset(form.present), frozenset(form.controls)
        if key not in self._fits:
            regression = self._regression(node, form.present)
            if form.controls:
                regression = replace(regression, controls=np.vstack([*form.controls.values()]))
            self._fits[key] = fit_equation(regression)
        return self._fits[key]

    def _is_on_loop(self, node: int) -> bool:
        return len(self._loop_of[node]) > 1

    def _rests_and_steps(self, node: int) -> bool:
        """Return whether a node mostly stands still, and otherwise takes large steps that last.

        A flat node does. One that only has short spikes from its usual value does not.
        """
        values = self.signals.readings(node)
        if len(values) < 2:
            return False
        steps = np.abs(np.diff(values))
        if not steps.any():
            return True
        is_away = values[:-1] != np.median(values)
        rests = np.mean(steps == 0) >= _RESTING_SHARE
        rests_when_away = np.sum(steps[is_away] == 0) >= _RESTING_SHARE * is_away.sum()
        return bool(rests and rests_when_away and np.median(steps[steps > 0]) > _LEAST_STEP)


def _seasons(sample: TrainingSample, step: float | None) -> list[Season]:
    """Return the day and the week, as far as the sample has dates and spans enough of them."""
    if sample.seconds is None or not step:
        return []
    longest = len(sample.first) * step / _FEWEST_CYCLES
    lengths = [seconds for seconds in (DAY, WEEK) if 2 * step < seconds <= longest]
    return [Season(round(seconds / step), seconds, ()) for seconds in lengths]


def _causal_graph(model: Model) -> nx.DiGraph:
    """Return the edges that can carry an effect, between the numbers of their nodes.

    They are the graph's, and a soft sensor's links to or from a column that the graph lacks. Left
    out are those that screening set aside, and those from a column that never varied.
    """
    task = model.task
    in_graph = {name for edge in task.graph.edges for name in edge}
    edges = set(task.graph.edges) - {(link.cause, link.effect) for link in task.unused}
    for cause, effect, hops in task.links:
        if hops == 1 and not {cause, effect} <= in_graph:
            edges.add((cause, effect))

    graph = nx.DiGraph()
    graph.add_nodes_from(range(len(task.nodes)))
    for cause_at, effect_at in sorted((task.position[a], task.position[b]) for a, b in edges):
        if cause_at != effect_at and model.scaling.spread[cause_at] != 0:
            graph.add_edge(cause_at, effect_at)
    return graph
