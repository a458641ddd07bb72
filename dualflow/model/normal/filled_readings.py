"""Every node's readings as `monitor` and `root-cause` take them. No row depends on a later one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dualflow.budgets import BUDGETS
from dualflow.data.angles import wrapped
from dualflow.data.conditioning.recognised import Conditioning
from dualflow.data.readings import Readings
from dualflow.data.scaling import Scaling
from dualflow.data.table import Table
from dualflow.stats import gaps
from dualflow.stats.lag_designs import delayed
from dualflow.stats.runs import run_length

FARTHEST = 1e4  # spreads; beyond this, size says no more
UNKNOWN = 3.0  # spreads by which a tag may be off when nothing is known of it
STEADY = 0.2  # of its value: what stands in for the spread of a flat tag, or of a steady rate
DIGITS = 10.0 ** np.arange(-4, 3)[:, None]  # the units to which a counter may be rounded


class FilledReadings(NamedTuple):
    """(nodes, rows) each, but for `first` (rows,), where each row's stretch begins.

    Attributes:
        values: the latest reading, in spreads from the mean.
        read: whether it is from this row.
        uncertainty: how far the truth may lie from it, because it is old or newly rounded.
        silent: rows since a tag that had been reporting last did.
        repeats: readings in a row that equal the one before.
    """

    values: np.ndarray
    read: np.ndarray
    uncertainty: np.ndarray
    silent: np.ndarray
    repeats: np.ndarray
    first: np.ndarray

    def cut(self, rows: slice) -> "FilledReadings":
        *parts, first = (part[..., rows] for part in self)
        return FilledReadings._make([*parts, (first - rows.start).clip(0)])


@dataclass(frozen=True)
class SensorStatistics:
    """How each node read in normal times.

    Attributes:
        step: (nodes, 1) the root mean square of its change from one row to the next, in spreads.
        resolution: (nodes, 1) its smallest change.
    """

    scaling: Scaling
    step: np.ndarray
    resolution: np.ndarray

    @classmethod
    def fit(
        cls, table: Table, names: Sequence[str], conditioning: Conditioning
    ) -> "SensorStatistics":
        """From a `conditioned` table of normal rows."""
        scaling = Scaling.fit(table, names, np.ones(len(table.frame), bool), conditioning.angles)
        steady = (scaling.spread == 0) | np.isin(names, conditioning.counters)
        least = STEADY * steady * np.where(scaling.mean == 0, 1, abs(scaling.mean))
        scaling = scaling._replace(spread=np.maximum(scaling.spread, least))
        steps = abs(np.diff(scaling.standardise(table.values(names))))
        steps[:, table.starts[1:] - 1] = np.nan
        pairs = (~np.isnan(steps)).sum(1, keepdims=True)
        power = (np.nansum(steps**2, 1, keepdims=True) + 2 * (pairs == 0)) / pairs.clip(1)
        smallest = steps.min(1, where=steps > 0, initial=FARTHEST, keepdims=True)
        return cls(scaling, np.sqrt(power).astype(np.float32), smallest)

    def drift(self, rows: np.ndarray, nodes: slice = slice(None)) -> np.ndarray:
        """(nodes, rows) how far each may move in these `rows`: two deviations of a random walk."""
        return (2 * self.step[nodes] * np.sqrt(rows, dtype=np.float32)).clip(max=UNKNOWN)

    def tracks(self, table: Table, names: Sequence[str], angles: Sequence[str]) -> FilledReadings:
        """Of a `conditioned` table, in which absent columns count as blank."""
        count = len(table.frame)
        first = gaps.stretch_starts(table.starts, np.ones(count, bool))
        kinds = (np.float32, bool, np.float32, np.float32, np.float32)
        found = FilledReadings._make(
            [*(np.zeros((len(names), count), kind) for kind in kinds), first]
        )
        logged = table.frame.notna().any(axis=1).to_numpy().cumsum()
        size = 1 + BUDGETS.chunk_cells // 4 // count
        for nodes in (slice(at, at + size) for at in range(0, len(names), size)):
            scaling, readings = self.scaling.of(nodes), table.values(names[nodes])
            if (turning := np.isin(names[nodes], angles)[:, None]).any():
                mean = scaling.mean[:, None]
                readings = np.where(turning, mean + wrapped(readings - mean), readings)
            z = scaling.standardise(readings)
            read = found.read[nodes] = ~np.isnan(z)
            if not read.all():
                latest = gaps.last_read(read, first)
                z = gaps.carried_forward(z, latest)
                age = np.arange(count) - latest
                found.uncertainty[nodes] = np.where(latest < 0, UNKNOWN, self.drift(age, nodes))
                found.silent[nodes] = np.where(latest < 0, 0, logged - logged[latest])
            steps = abs(z - delayed(z, 1, first))
            found.values[nodes] = np.nan_to_num(z).clip(-FARTHEST, FARTHEST)
            rounding = self._rounding(steps, nodes)
            if rounding.any():  # memory that is never written to costs nothing
                found.uncertainty[nodes] += rounding / 2
            # At the end of its range a tag rests or saturates; that is for its level to show.
            inside = (readings > scaling.low[:, None]) & (readings < scaling.high[:, None])
            if (same := (steps == 0) & inside & (rounding == 0)).any():
                total = same.cumsum(1, dtype=np.int32)
                found.repeats[nodes] = total - np.maximum.accumulate(total * (steps != 0), 1)
        return found

    def add_rate_uncertainty(self, tracks: FilledReadings, node: int, counts: np.ndarray) -> None:
        """Add to the `tracks` of a counter's rate the uncertainty that only its `counts` show.

        It is a difference of two of them, so it may be off by a whole last digit, where that is
        coarser than in training. Across a gap it is a mean, from which this row's may have moved.
        """
        ends = np.r_[self.scaling.low[node], self.scaling.high[node]]
        coarser = ~_multiples(ends).all(1, keepdims=True)
        rounded = np.logical_and.accumulate(_multiples(np.nan_to_num(counts)), 1) & coarser
        digit = (DIGITS * rounded).max(0) * np.logical_or.accumulate(counts > 0)
        tracks.uncertainty[node] += digit / self.scaling.scale[node]
        tracks.repeats[node] *= digit == 0
        missed = np.r_[0, run_length(np.isnan(counts))[:-1]] * tracks.read[node]
        tracks.uncertainty[node] += self.drift(missed, slice(node, node + 1))[0]

    def _rounding(self, steps: np.ndarray, nodes: slice) -> np.ndarray:
        """The smallest step so far, once it has recurred, where it is far coarser than it was."""
        smallest = np.minimum.accumulate(np.where(steps > 0, steps, np.inf), 1)
        recurred = np.zeros(steps.shape, bool)
        recurred[:, 1:] = abs(steps[:, 1:] / smallest[:, :-1] - 1) < 1e-3
        coarser = (smallest > 3 * self.resolution[nodes]) & (smallest < UNKNOWN)
        return np.where(coarser & np.logical_or.accumulate(recurred, 1), smallest, 0)


def _multiples(values: np.ndarray) -> np.ndarray:
    """(digits, values) whether each is a whole number of each of the `DIGITS`."""
    return abs(values - DIGITS * np.round(values / DIGITS)) < 1e-3 * DIGITS.clip(max=1e-3)


def conditioned(table: Table, conditioning: Conditioning) -> Readings:
    """Return the readings as a live scan has them, with each counter as its rate."""
    return Readings.of(table, conditioning).with_rates().as_they_arrive()
