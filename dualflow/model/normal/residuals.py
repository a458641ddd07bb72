"""The one set of calibrated residuals behind `monitor` and `root-cause`.

Each node has a residual against each `Basis` that applies to it. Their `STATISTICS`, and the
lengths of its silences and of its runs of equal readings, each have a `Tail`. A row's surprise is
the largest of them all; its distribution on held-out normal rows turns a false-alarm rate into a
threshold. No readings are stored.

`model.intervals` also summarises errors, but those of every horizon, for two-sided bounds at an
everyday level. These are of single rows, of every node, and reach far beyond the errors seen.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch

from dualflow.data.windows.series import Series
from dualflow.model.core import CoreModel
from dualflow.model.normal.filled_readings import FARTHEST, FilledReadings, SensorStatistics
from dualflow.model.normal.relations import LAGS, Relations
from dualflow.stats.extremes import Tail
from dualflow.stats.moving import Sums, recent_max
from dualflow.stats.runs import run_length


class Statistic(NamedTuple):
    """The mean of a residual, or of its size, over so many rows."""

    rows: int
    size: bool = False


STATISTICS = (Statistic(1), *(Statistic(n, size) for n in (4, 16, 64) for size in (False, True)))
UNUSED = 1e9  # the scale of a tail that nothing surprises
DEADBAND, OFF_DELAY = 0.9, 4  # an alarm ends after so many rows below this share of its threshold
CLEAR, QUIET = 1.5, 4  # a recovery: so many quiet rows after an alarm of so many thresholds
SPELL = 16  # rows that a false alarm tends to last
SURE = 2.5  # standard errors by which a threshold errs on the quiet side
SPOILT = 1.35  # the most by which wild rows raise a threshold; the simulated plant's do so much


@dataclass(frozen=True)
class NormalBehaviour:
    """What the checkpoint keeps.

    Attributes:
        tails: of each of the `STATISTICS` of the relations' residuals.
        runs: of the `run_lengths`.
        surprise: evenly spaced order statistics of the held-out rows' surprise.
        count: how many rows those were.
    """

    gauges: SensorStatistics
    relations: Relations
    tails: tuple[Tail, ...]
    runs: Tail
    surprise: np.ndarray
    count: int

    @property
    def unusual(self) -> float:
        """The surprise that one row in a hundred would exceed if no tail were heavy."""
        return self._exponential(0.5, 0.01)

    def threshold(self, false_alarms: float) -> float:
        """The surprise that at most this share of new normal rows should exceed.

        False alarms come in spells, of which the held-out rows hold few. So this is an upper
        confidence bound on their quantile, and no less than an exponential tail would give.
        """
        spells = false_alarms * self.count / SPELL
        seen = np.quantile(self.surprise, 1 - false_alarms / (1 + SURE / np.sqrt(spells)) ** 2)
        least = self._exponential(max(0.1, false_alarms), false_alarms)
        return float(min(max(seen, least), SPOILT * self._exponential(0.5, false_alarms)))

    def _exponential(self, known: float, share: float) -> float:
        """The surprise exceeded by a `share` of rows, from that exceeded by a `known` share."""
        return float(np.quantile(self.surprise, 1 - known) + np.log(known / share))


def surprise_of(
    residuals: np.ndarray,
    first: np.ndarray,
    judge: Callable[[int, np.ndarray], np.ndarray],
    threshold: float,
) -> np.ndarray:
    """The most that `judge`, given its place and its values, makes of any of the `STATISTICS`.

    The longest window would hold an alarm long after a large fault. So once the shorter ones are
    quiet again, it reaches back only to the end of their last clear alarm.
    """
    found, sums = judge(0, residuals), (Sums(residuals), Sums(abs(residuals)))
    after = np.arange(1, len(first) + 1)
    for at, (rows, size) in enumerate(STATISTICS[1:], 1):
        if rows == STATISTICS[-1].rows and not size:
            worst = found.max(0)
            cleared = np.maximum.accumulate(after * (worst > CLEAR * threshold))
            recovered = cleared * (run_length(worst <= threshold) >= QUIET)
            first = np.maximum(first, np.maximum.accumulate(recovered))
        means = sums[size].since(np.maximum(after - rows, first))
        means /= rows
        np.maximum(found, judge(at, means), out=found)
    return found


def run_lengths(tracks: FilledReadings) -> np.ndarray:
    """(2 * nodes, rows) the logs of how long each has been silent, and then frozen."""
    return np.log1p(np.r_[tracks.silent, tracks.repeats])


def latched(scores: np.ndarray) -> np.ndarray:
    """Scores that exceed any threshold just while an alarm with a deadband and off-delay holds."""
    pairs = zip(scores.tolist(), (recent_max(scores, OFF_DELAY) / DEADBAND).tolist(), strict=True)
    held = accumulate(pairs, lambda last, now: max(now[0], min(last, now[1])), initial=0.0)
    return np.array(list(held)[1:])


def forecast_errors(
    model: CoreModel,
    gauges: SensorStatistics,
    series: Series,
    rows: np.ndarray,
    tracks: FilledReadings,
) -> np.ndarray:
    """(targets, rows) at the first horizon, in the units of `tracks`, which are of these `rows`.

    They are 0 where the network lacked a fresh reading of an input that it was trained on.
    """
    task, kinds = model.task, model.conditioning
    stale = recent_max(tracks.uncertainty > 0, int(LAGS[-1])) & (model.scaling.spread > 0)[:, None]
    stale[np.isin(task.nodes, [*kinds.counters, *kinds.interpolated])] = True
    cause, effect = task.link_ends
    firsts = effect.searchsorted(np.arange(len(task.targets)))
    usable = ~np.logical_or.reduceat(stale[task.channel_nodes[cause]], firsts)
    usable &= tracks.read[task.target_nodes]
    usable &= rows - series.first.numpy()[rows] >= max(task.span, task.lags.window)
    found, chosen = np.zeros(usable.shape, np.float32), np.flatnonzero(usable.any(0))
    origins, done = torch.from_numpy(rows[chosen] - task.steps[0]), 0
    for batch, forecast in model.batches(model.network, series, origins):
        errors = series.errors(series.labels(batch)[:, :1], forecast.model[:, :1])
        found[:, chosen[done : (done := done + len(batch))]] = errors[:, 0].numpy()
    found *= (model.target_scale / gauges.scaling.scale[task.target_nodes])[:, None]
    return np.nan_to_num(found * usable).clip(-FARTHEST, FARTHEST)
