"""The period without a change and with it, meeting the same disturbances.

Where a node has a reading, its disturbance is what its equation leaves unexplained (abduction;
Pearl, 2009). Where it has none, as in the future, the members of an ensemble draw one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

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

WARM_UP = 128  # the most rows before the start over which a node without readings is simulated
WORK = 2**26  # terms × steps × members
FEWEST_MEMBERS, MOST_MEMBERS = 20, 200
FENCE = (
    10.0  # training ranges by which a node may leave its own, while the held ones stay in theirs
)
ROUNDING = 1e-5


class Change(NamedTuple):
    """(steps, held nodes, variants) standardised: `levels`, or where they are NaN a `shift`."""

    levels: np.ndarray
    shift: np.ndarray


class Outcome(NamedTuple):
    """(steps, shown nodes) standardised. The bounds are offsets from baseline + effect."""

    baseline: np.ndarray
    effect: np.ndarray
    below: np.ndarray
    above: np.ndarray


class CounterfactualSimulator:
    """Member 0 has no noise. The next `averaged` have noise, and the `doubting` also weights drawn.

    Attributes:
        shown: the held nodes and then the moving ones.
        settings: the nodes without readings that are expected to stay where they are.
        counts: for each counter that is shown, its last reading before the start and the row after.
        limits: (nodes, 2) floors and ceilings in the nodes' units.
        fences: (nodes, 2) the standardised bounds that stop a runaway in the latest run.
    """

    def __init__(
        self, dynamics: Dynamics, period: Period, held: Sequence[int], moving: Sequence[int]
    ) -> None:
        model, self.dynamics = dynamics.model, dynamics
        self.held, self.moving, self.shown = list(held), list(moving), [*held, *moving]
        times, rows = local_seconds(period.frame.index, model.task.lags.zone), len(period.frame)
        rates = (
            Readings.taken_as_is(Table(period.frame), model.conditioning).with_rates().table.frame
        )
        values = model.scaling.standardise(rates.to_numpy().T)
        self.record = dynamics.record_of(
            TrainingSample(values, np.zeros(rows, int), times and times[0])
        )
        self.start, self.steps = period.start, period.steps
        self.counts: dict[int, tuple[float, int]] = {}
        for node in (n for n in moving if model.task.nodes[n] in model.conditioning.counters):
            count = period.frame.iloc[: max(1, self.start), node].to_numpy()
            row = int(np.flatnonzero(~np.isnan(count)).max(initial=0))
            self.counts[node] = float(np.nan_to_num(count[row])), row + 1

        latest = last_read(~np.isnan(values), self.record.first)
        self._known_until = latest[:, -1] + 1
        solved, waiting = (
            dict.fromkeys(moving),
            [*held, *(c for n in moving for c in dynamics.causes(n))],
        )
        while waiting:
            if (node := waiting.pop()) not in solved and self._known_until[node] < rows:
                solved[node] = None
                waiting += dynamics.causes(node)
        fresh = latest[list(solved), max(0, self.start - 1)].min(initial=self.start) + 1
        self.origin = int(np.clip(fresh, max(0, self.start - WARM_UP), self.start))
        self.noisy = bool(np.isnan(values[list(solved), self.origin :]).any())
        self.settings = [n for n in solved if n not in moving and dynamics.is_setting(n)]
        fitted = [node for node in solved if node not in self.settings]
        self.layers = dynamics.layers(fitted, moving, held)
        if self.settings:
            self.layers.insert(0, [self._resting(node) for node in self.settings])

        terms = sum(len(equation.terms) for layer in self.layers for equation in layer)
        affordable = WORK / max(1, terms) / (rows - self.origin)
        self.doubting = int(np.clip(affordable, FEWEST_MEMBERS, MOST_MEMBERS)) // 4 * 4
        self.averaged = self.doubting // 2 if self.noisy else 0
        self.limits = self.fences = np.full((len(values), 2), [-np.inf, np.inf])
        for node in solved:
            self.limits[node] = dynamics.limits(node, period.frame.iloc[:, node].to_numpy())

    def outcome(self, change: Change) -> Outcome:
        """For a change of one variant."""
        parts, centre = [], 1 + self.averaged
        for before, after in self._counted(self._run(change, self.doubting)):
            after = after[:, :, 0]
            drawn = after[..., centre:] - after[..., :1]
            ends = np.quantile(drawn, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], 2, method="weibull")
            pairs = [_centres(world[..., :centre]) for world in (before, after)]
            parts.append(np.stack([*pairs[0], *pairs[1], *ends]))
        plain, drift, changed, changed_drift, low, high = np.concatenate(parts, 1)[:, -self.steps :]
        blank = np.isnan(self.record.values[self.shown, self.start :]).T
        blank[:, : len(self.held)] = False
        for part in (drift, changed_drift, low, high):
            np.copyto(part, self._smoothed(part), where=blank)
        effect = changed + changed_drift - plain - drift
        offsets = effect, np.minimum(low - changed_drift, 0), np.maximum(high - changed_drift, 0)
        return Outcome(plain + drift, *(np.where(abs(x) < ROUNDING, 0, x) for x in offsets))

    def ends(self, change: Change, node: int) -> np.ndarray:
        """(variants,) where each variant is expected to leave a node, as `outcome` has it."""
        at = self.shown.index(node)
        chunks = self._counted(self._run(change, 0))
        parts = [np.stack(_centres(after[:, at])) for _, after in chunks]
        changed, drift = np.concatenate(parts, 1)[:, -self.steps :]
        blank = np.isnan(self.record.values[node, -1])
        return changed[-1] + (self._smoothed(drift) if blank else drift)[-1]

    def _run(self, change: Change, doubting: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Chunks of (steps, shown, members) before the change, and (…, variants, members) after."""
        variants, members = change.levels.shape[2], 1 + self.averaged + doubting
        layers, lead = self._fenced(change), self.start - self.origin
        weights = {each.node: self._weights(each, doubting) for layer in layers for each in layer}
        base = Rollout(layers, weights, self.record, np.full(members, self.origin), self.shown)
        moved = [kept for layer in layers if (kept := [e for e in layer if e.node in self.moving])]
        tiled = {node: np.tile(weights[node], variants) for node in self.moving}
        other = Rollout(
            moved, tiled, self.record, np.full(variants * members, self.origin), self.shown
        )
        place = {node: at for at, node in enumerate(base.nodes)}
        shared, held = (
            [place[node] for node in other.nodes],
            [other.nodes.index(n) for n in self.held],
        )
        shown = [other.nodes.index(node) for node in self.shown]
        given = np.stack([self._given(node) for node in base.nodes], 1)[self.origin :, :, None]
        levels = np.pad(change.levels, [(lead, 0), (0, 0), (0, 0)], constant_values=np.nan)
        shift = np.pad(change.shift, [(lead, 0), (0, 0), (0, 0)])
        noise = self._noise([each for layer in layers for each in layer], doubting)

        for first in range(0, len(given), CHUNK):
            rows = slice(first, first + CHUNK)
            before, shocks = base.advance(given[rows], next(noise))
            inputs = np.tile(before[:, shared], variants)
            level, delta = (part[rows].repeat(members, 2) for part in (levels, shift))
            inputs[:, held] = np.where(np.isnan(level), inputs[:, held] + delta, level)
            inputs[:, : len(other.solved)] = np.nan
            after, _ = other.advance(
                inputs, np.tile(shocks[:, shared[: len(other.solved)]], variants)
            )
            after = after[:, shown].reshape(len(after), len(shown), variants, members)
            yield before[:, [place[node] for node in self.shown]], after

    def _counted(
        self, chunks: Iterator[tuple[np.ndarray, np.ndarray]]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The chunks with each counter's rates added up again, still on the scale of its rate."""
        scaling, row = self.dynamics.model.scaling, self.origin
        totals: dict[tuple[int, int], np.ndarray] = {}
        for chunk in chunks:
            worlds = [world.astype(float) if self.counts else world for world in chunk]
            for (node, (count, begin)), (side, world) in product(
                self.counts.items(), enumerate(worlds)
            ):
                mean, scale = scaling.mean[node], scaling.scale[node]
                path = world[:, self.shown.index(node)]
                path += mean / scale
                path[: max(0, begin - row)] = 0
                path[:] = path.cumsum(0) + totals.get((node, side), (count - mean) / scale)
                totals[node, side] = path[-1].copy()
            row += len(chunk[0])
            yield worlds[0], worlds[1]

    def _given(self, node: int) -> np.ndarray:
        """(rows,) a node's readings; one that cannot change is also known across a closed gap."""
        if node in self.moving or node in self.dynamics.clock:
            return self.record.values[node]
        values = self.record.filled(node).copy()
        values[self._known_until[node] :] = np.nan
        return values

    def _resting(self, node: int) -> Equation:
        """A setting is expected where it is, and strays from there as it did in training."""
        steps = np.diff(self.dynamics.record.filled(node))
        pull, last = min(1.0, float(np.mean(steps**2)) / 2), float(self.record.filled(node)[-1])
        noise = 0.0 if node in self.held else float(np.sqrt(2 * pull))
        terms, weights = ((), *lines([Signal(node, 1)])), np.array([pull * last, 1 - pull])
        return Equation(node, terms, weights, np.zeros((2, 2)), noise, (-np.inf, np.inf))

    def _fenced(self, change: Change) -> list[list[Equation]]:
        """The equations within their limits, and within fences that recede as held tags go far."""
        scaling, values = self.dynamics.model.scaling, self.record.values[: len(self.limits)]
        low, high = scaling.standardise(np.stack([scaling.low, scaling.high], 1)).T
        width = np.fmax(high - low, 1)
        sizes = np.fmax(abs(change.levels), abs(change.shift)).max((0, 2), initial=0)
        margin = FENCE * width * max([1, *(sizes / width[self.held])])
        least, most = np.fmin.reduce(values, 1), np.fmax.reduce(values, 1)
        self.fences = np.stack([np.fmin(low, least) - margin, np.fmax(high, most) + margin], 1)

        def fenced(equation: Equation) -> Equation:
            limits = self.dynamics.standard(equation.node, self.limits[equation.node])
            floor, ceiling = np.clip(limits, *self.fences[equation.node])
            return replace(equation, limits=(floor, ceiling))

        return [[fenced(equation) for equation in layer] for layer in self.layers]

    def _weights(self, equation: Equation, doubting: int) -> np.ndarray:
        """(terms, members)"""
        sure = equation.weights[:, None].repeat(1 + self.averaged, 1)
        return np.hstack([sure, equation.draws(doubting, np.random.default_rng(equation.node))])

    def _noise(self, equations: list[Equation], doubting: int) -> Iterator[np.ndarray]:
        """Chunks of (steps, equations, members). The averaged are mirrored, and settings rest."""
        size = np.array([[equation.noise] for equation in equations], np.float32).reshape(-1, 1)
        steady = np.array([equation.node not in self.settings for equation in equations])[:, None]
        rngs = np.random.default_rng(0).spawn(2)
        while True:
            half = (
                rngs[0].standard_normal((CHUNK, len(size), self.averaged // 2), np.float32) * steady
            )
            free = rngs[1].standard_normal((CHUNK, len(size), doubting), np.float32)
            yield size * np.concatenate(
                [np.zeros((CHUNK, len(size), 1), np.float32), half, -half, free], 2
            )

    def _smoothed(self, values: np.ndarray) -> np.ndarray:
        """Running means that make up for few members, over at most a quarter of the steps."""
        step = np.arange(1, len(values) + 1)
        width = np.clip(step // 4, 1, (MOST_MEMBERS // self.doubting) ** 2)
        sums = np.cumsum(np.pad(values, [(1, 0), (0, 0)]), 0, dtype=float)
        return (sums[step] - sums[step - width]) / width[:, None]


def _centres(members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The member without noise, and how far noise moves the mean from it."""
    plain, noisy = members[..., 0], members[..., 1:]
    return plain, (noisy - plain[..., None]).sum(-1) / max(1, noisy.shape[-1])
