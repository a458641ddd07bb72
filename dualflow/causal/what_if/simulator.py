"""The period without a change and with it, meeting the same disturbances.

Where a node has a reading, its disturbance is what its equation leaves unexplained (abduction;
Pearl, 2009). Where it has none, as in the future, the members of an ensemble draw one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dualflow.budgets import BUDGETS
from dualflow.causal.what_if.answer import LEVEL
from dualflow.causal.what_if.period import Period
from dualflow.data.readings import Readings
from dualflow.data.table import Table
from dualflow.data.time.clock import local_seconds
from dualflow.model.structural.equation import Equation, lines
from dualflow.model.structural.rollout import CHUNK, Rollout
from dualflow.model.structural.signals import Signal
from dualflow.model.structural.system import Dynamics
from dualflow.model.structural.training_sample import TrainingSample
from dualflow.stats.gaps import last_read

ROUNDING = 1e-5  # standard deviations that single precision may lose in a roll-out
_LONGEST_WARM_UP = 128  # rows before the start over which a node without readings is simulated
_FEWEST_MEMBERS, _MOST_MEMBERS = 20, 200  # as the budget allows; a 90% band needs at least 19
_FENCE = 10.0  # training ranges by which a node may leave its own before it counts as a runaway


class Change(NamedTuple):
    """Each held node is set to its `levels` or, where those are NaN, moved by its `shift`.

    Both are standardised, with the shape (steps, held nodes, variants).
    """

    levels: np.ndarray
    shift: np.ndarray


class Outcome(NamedTuple):
    """Standardised, with the shape (steps, shown nodes). The bounds are offsets from the sum."""

    baseline: np.ndarray
    effect: np.ndarray
    below: np.ndarray
    above: np.ndarray


class _Worlds(NamedTuple):
    """Some steps of the shown nodes.

    Attributes:
        unchanged: (steps, nodes, members).
        changed: (steps, nodes, variants, members).
    """

    unchanged: np.ndarray
    changed: np.ndarray


class CounterfactualSimulator:
    """Simulates changes to the `held` nodes in one period. The `moving` nodes are those they reach.

    The ensemble has three kinds of member. The first has no noise. The *mean members* have noise,
    and show how far it moves the mean of a nonlinear system. The *band members* have noise and
    weights drawn from the posterior, and give the band.

    Attributes:
        shown: the held nodes and then the moving ones.
        signals: the period's readings.
        start, origin: the row at which the change begins, and that at which the simulation does.
        settings: the nodes without readings that are expected to stay where they are.
        counts: for each moving counter, its last reading before the start and the row after that.
        limits: (nodes, 2) floors and ceilings in the nodes' units.
        fences: (nodes, 2) the standardised bounds that stop a runaway in the latest run.
    """

    def __init__(
        self, dynamics: Dynamics, period: Period, held: Sequence[int], moving: Sequence[int]
    ) -> None:
        self.dynamics = dynamics
        self.held = list(held)
        self.moving = list(moving)
        self.shown = [*held, *moving]
        self.start, self.steps = period.start, period.steps
        model, rows = dynamics.model, len(period.frame)

        readings = Readings.taken_as_is(Table(period.frame), model.conditioning).with_rates()
        values = readings.standardised(model.task.nodes, model.scaling)
        times = local_seconds(period.frame.index, model.task.lags.zone)
        seconds = None if times is None else times.local
        self.signals = dynamics.signals_of(TrainingSample(values, readings.first, seconds))
        self.counts = {
            node: _last_count(period, node)
            for node in moving
            if model.task.nodes[node] in model.conditioning.counters
        }

        # Simulate from the row after the last one in which every solved node had been read.
        latest = last_read(~np.isnan(values), readings.first)
        self._read_until = latest[:, -1] + 1
        solved = self._solved_nodes(rows)
        all_read_until = latest[solved, max(0, self.start - 1)].min(initial=self.start) + 1
        self.origin = int(
            np.clip(all_read_until, max(0, self.start - _LONGEST_WARM_UP), self.start)
        )

        self.settings = [n for n in solved if n not in moving and dynamics.is_setting(n)]
        fitted = [node for node in solved if node not in self.settings]
        self.layers = dynamics.layers(fitted, moving, held)
        if self.settings:
            self.layers.insert(0, [self._resting_equation(node) for node in self.settings])
        self.limits = self.fences = np.full((len(values), 2), [-np.inf, np.inf])
        for node in solved:
            self.limits[node] = dynamics.limits(node, period.frame.iloc[:, node].to_numpy())

        terms = sum(len(equation.terms) for layer in self.layers for equation in layer)
        affordable = BUDGETS.simulation_cells / max(1, terms) / (rows - self.origin)
        members = int(np.clip(affordable, _FEWEST_MEMBERS, _MOST_MEMBERS))
        self.band_members = members // 4 * 4  # so that half of them still come in mirrored pairs
        lacks_readings = np.isnan(values[solved, self.origin :]).any()
        self.mean_members = self.band_members // 2 if lacks_readings else 0

    def outcome(self, change: Change) -> Outcome:
        """Return the expected baseline, the effect of a `change` of one variant, and its band."""
        first_of_band = 1 + self.mean_members
        tails = [(1 - LEVEL) / 2, (1 + LEVEL) / 2]
        parts = []
        for worlds in self._with_counts(self._run(change, self.band_members)):
            changed = worlds.changed[:, :, 0]
            departures = changed[..., first_of_band:] - changed[..., :1]
            parts.append(
                [
                    *_noiseless_and_bias(worlds.unchanged[..., :first_of_band]),
                    *_noiseless_and_bias(changed[..., :first_of_band]),
                    *np.quantile(departures, tails, 2, method="weibull"),
                ]
            )
        unchanged, bias, changed, changed_bias, low, high = np.concatenate(parts, 1)[
            :, -self.steps :
        ]

        # What few members estimate is smoothed over time, wherever it rests on drawn noise.
        is_drawn = np.isnan(self.signals.values[self.shown, self.start :]).T
        is_drawn[:, : len(self.held)] = False
        for estimate in (bias, changed_bias, low, high):
            np.copyto(estimate, self._smoothed(estimate), where=is_drawn)

        effect = changed + changed_bias - unchanged - bias
        below = np.minimum(low - changed_bias, 0)
        above = np.maximum(high - changed_bias, 0)
        offsets = (np.where(abs(part) < ROUNDING, 0, part) for part in (effect, below, above))
        return Outcome(unchanged + bias, *offsets)

    def ends(self, change: Change, node: int) -> np.ndarray:
        """Return the value at which each variant of a `change` is expected to leave a node.

        It is the same as `outcome` would give, but quicker, since no band is made.
        """
        at = self.shown.index(node)
        chunks = self._with_counts(self._run(change, band_members=0))
        parts = [_noiseless_and_bias(worlds.changed[:, at]) for worlds in chunks]
        noiseless, bias = np.concatenate(parts, 1)[:, -self.steps :]
        if np.isnan(self.signals.values[node, -1]):
            bias = self._smoothed(bias)
        return noiseless[-1] + bias[-1]

    def _solved_nodes(self, rows: int) -> list[int]:
        """Return the nodes that need an equation.

        They are the moving ones and, further upstream, any whose readings end before the period.
        """
        solved = list(self.moving)
        waiting = [*self.held, *(c for node in self.moving for c in self.dynamics.causes(node))]
        while waiting:
            node = waiting.pop()
            if node not in solved and self._read_until[node] < rows:
                solved.append(node)
                waiting += self.dynamics.causes(node)
        return solved

    def _run(self, change: Change, band_members: int) -> Iterator[_Worlds]:
        """Yield both worlds, some steps at a time, from the `origin` on.

        The unchanged world follows the readings and so reveals the disturbances. The changed world
        meets the same ones, and copies from it every node that the change does not reach.
        """
        variants = change.levels.shape[2]
        members = 1 + self.mean_members + band_members
        layers = self._fenced_layers(change)
        equations = [equation for layer in layers for equation in layer]
        weights = {each.node: self._weights(each, band_members) for each in equations}
        origins = np.full(members, self.origin)
        unchanged = Rollout(layers, weights, self.signals, origins, self.shown)

        moving_layers = [[each for each in layer if each.node in self.moving] for layer in layers]
        changed = Rollout(
            [layer for layer in moving_layers if layer],
            {node: np.tile(weights[node], variants) for node in self.moving},
            self.signals,
            np.tile(origins, variants),
            self.shown,
        )
        position = {node: at for at, node in enumerate(unchanged.nodes)}
        copied = [position[node] for node in changed.nodes]
        solved = len(changed.solved)
        held = [changed.nodes.index(node) for node in self.held]
        shown = [changed.nodes.index(node) for node in self.shown]

        given = np.stack([self._given(node) for node in unchanged.nodes], 1)[self.origin :, :, None]
        warm_up = [(self.start - self.origin, 0), (0, 0), (0, 0)]
        levels = np.pad(change.levels, warm_up, constant_values=np.nan)
        shifts = np.pad(change.shift, warm_up)
        noise = self._noise(equations, band_members)
        for first in range(0, len(given), CHUNK):
            rows = slice(first, first + CHUNK)
            values, disturbances = unchanged.advance(given[rows], next(noise))

            inputs = np.tile(values[:, copied], variants)
            level = levels[rows].repeat(members, 2)
            shift = shifts[rows].repeat(members, 2)
            inputs[:, held] = np.where(np.isnan(level), inputs[:, held] + shift, level)
            inputs[:, :solved] = np.nan
            same_disturbances = np.tile(disturbances[:, copied[:solved]], variants)
            changed_values, _ = changed.advance(inputs, same_disturbances)
            yield _Worlds(
                values[:, [position[node] for node in self.shown]],
                changed_values[:, shown].reshape(len(values), len(shown), variants, members),
            )

    def _with_counts(self, chunks: Iterator[_Worlds]) -> Iterator[_Worlds]:
        """Yield the `chunks` with each counter's simulated rates added up to a count again.

        The count is standardised by the scaling of the rate, so that one formula gives all units.
        """
        if not self.counts:
            yield from chunks
            return
        scaling, row = self.dynamics.model.scaling, self.origin
        totals: dict[tuple[int, int], np.ndarray] = {}  # by node and world, at the last chunk's end
        for chunk in chunks:
            worlds = _Worlds(*(world.astype(float) for world in chunk))
            for node, (last_count, first_row) in self.counts.items():
                mean, scale = scaling.mean[node], scaling.scale[node]
                for number, world in enumerate(worlds):
                    path = world[:, self.shown.index(node)]
                    path += mean / scale
                    path[: max(0, first_row - row)] = 0  # the last count includes these rows
                    path[:] = path.cumsum(0) + totals.get(
                        (node, number), (last_count - mean) / scale
                    )
                    totals[node, number] = path[-1].copy()
            row += len(chunk.unchanged)
            yield worlds

    def _given(self, node: int) -> np.ndarray:
        """Return a node's values in the unchanged world, NaN where they are to be simulated.

        A node that the change does not reach is also taken as known across a gap that has closed.
        """
        if node in self.moving or node in self.dynamics.clock:
            return self.signals.values[node]
        values = self.signals.filled(node).copy()
        values[self._read_until[node] :] = np.nan
        return values

    def _resting_equation(self, node: int) -> Equation:
        """Return a setting's equation: it is expected to stay, but may stray as it did in training.

        That is an AR(1) of unit variance about its last value, with the mean squared step it had.
        """
        steps = np.diff(self.dynamics.signals.filled(node))
        reversion = min(1.0, float(np.mean(steps**2)) / 2)
        last = float(self.signals.filled(node)[-1])
        return Equation(
            node,
            terms=((), *lines([Signal(node, 1)])),
            weights=np.array([reversion * last, 1 - reversion]),
            covariance=np.zeros((2, 2)),
            noise=0.0 if node in self.held else float(np.sqrt(2 * reversion)),
            limits=(-np.inf, np.inf),
        )

    def _fenced_layers(self, change: Change) -> list[list[Equation]]:
        """Set the `fences`, and return the equations with those and their limits as bounds.

        A fence keeps an unstable loop from overflowing. The further the `change` takes a held tag,
        the further the fences recede, so that they cut off no true effect.
        """
        scaling = self.dynamics.model.scaling
        values = self.signals.values[: len(self.limits)]
        low, high = scaling.standardise(np.stack([scaling.low, scaling.high], 1)).T
        ranges = np.fmax(high - low, 1)
        sizes = np.fmax(abs(change.levels), abs(change.shift)).max((0, 2), initial=0)
        margin = _FENCE * ranges * max([1, *(sizes / ranges[self.held])])
        lowest = np.fmin(low, np.fmin.reduce(values, 1))
        highest = np.fmax(high, np.fmax.reduce(values, 1))
        self.fences = np.stack([lowest - margin, highest + margin], 1)

        def fenced(equation: Equation) -> Equation:
            limits = self.dynamics.standardised(equation.node, self.limits[equation.node])
            floor, ceiling = np.clip(limits, *self.fences[equation.node])
            return replace(equation, limits=(floor, ceiling))

        return [[fenced(equation) for equation in layer] for layer in self.layers]

    def _weights(self, equation: Equation, band_members: int) -> np.ndarray:
        """Return each member's weights: the fitted ones, then draws. Shape (terms, members)."""
        fitted = equation.weights[:, None].repeat(1 + self.mean_members, 1)
        drawn = equation.draws(band_members, np.random.default_rng(equation.node))
        return np.hstack([fitted, drawn])

    def _noise(self, equations: list[Equation], band_members: int) -> Iterator[np.ndarray]:
        """Yield every member's noise, without end. Shape (steps of a chunk, equations, members).

        The mean members come in mirrored pairs, and leave the settings at rest. Their noise is the
        same however many band members there are.
        """
        sizes = np.array([equation.noise for equation in equations], np.float32)[:, None]
        is_noisy = np.array([equation.node not in self.settings for equation in equations])[:, None]
        for_mean, for_band = np.random.default_rng(0).spawn(2)
        shape = CHUNK, len(equations)
        none = np.zeros((*shape, 1), np.float32)
        while True:
            half = for_mean.standard_normal((*shape, self.mean_members // 2), np.float32) * is_noisy
            band = for_band.standard_normal((*shape, band_members), np.float32)
            yield sizes * np.concatenate([none, half, -half, band], 2)

    def _smoothed(self, values: np.ndarray) -> np.ndarray:
        """Return trailing means of `values` (steps, ...), over more steps the fewer the members.

        A mean covers at most a quarter of the steps so far, so that it lags little.
        """
        steps = np.arange(1, len(values) + 1)
        widths = np.clip(steps // 4, 1, (_MOST_MEMBERS // self.band_members) ** 2)
        sums = np.cumsum(np.pad(values, [(1, 0), (0, 0)]), 0, dtype=float)
        return (sums[steps] - sums[steps - widths]) / widths[:, None]


def _last_count(period: Period, node: int) -> tuple[float, int]:
    """Return a counter's last reading before the start, or 0, and the row after that reading."""
    counts = period.frame.iloc[: max(1, period.start), node].to_numpy()
    row = int(np.flatnonzero(~np.isnan(counts)).max(initial=0))
    return float(np.nan_to_num(counts[row])), row + 1


def _noiseless_and_bias(members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first of the `members` (..., members), and the others' mean less that one."""
    noiseless, noisy = members[..., 0], members[..., 1:]
    return noiseless, (noisy - noiseless[..., None]).sum(-1) / max(1, noisy.shape[-1])
