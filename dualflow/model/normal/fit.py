"""Learning a plant's `NormalBehaviour` from its training and validation rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dualflow.budgets import BUDGETS
from dualflow.data.conditioning.recognised import Conditioning
from dualflow.data.table import Table
from dualflow.data.windows.samples import Samples
from dualflow.model.model import Model
from dualflow.model.normal.filled_readings import (
    FARTHEST,
    FilledReadings,
    SensorStatistics,
    conditioned,
)
from dualflow.model.normal.relations import Basis, fit_relations
from dualflow.model.normal.residuals import (
    STATISTICS,
    UNUSED,
    NormalBehaviour,
    forecast_errors,
    latched,
    run_lengths,
    surprise_of,
)
from dualflow.stats.extremes import BLOCKS, NORMAL_DECAY, TAIL_SHARE, Tail, fit_tail

FEWEST_ROWS, MOST_ROWS = 512, 2**15  # that are fitted on
FINEST = 0.004  # spreads: the least scale of a tail, so that a twentieth of a spread is normal
SWITCH = 40  # tail scales in an on/off tag's step, so that a third of it is normal
SHORTEST = 0.2  # the least scale for the log of a run's length, so that some eight rows are normal
TYPICAL = 12.0  # a threshold, for use until the real one is known
BETTER = 0.9  # the network's validation errors are used if below this share of the linear ones
RANKS = 1001


class NormalRows(NamedTuple):
    """Some `rows` of the training table, as a `conditioned` table without upsets."""

    rows: np.ndarray
    table: Table

    @classmethod
    def of(
        cls, table: Table, seen: np.ndarray, upset: np.ndarray, conditioning: Conditioning
    ) -> "NormalRows":
        """As many of the mask `seen` as can be afforded, in `BLOCKS` equal stretches."""
        rows = np.flatnonzero(seen)
        most = min(max(BUDGETS.sample_cells // table.frame.shape[1], FEWEST_ROWS), MOST_ROWS)
        rows = np.resize(rows, max(BLOCKS, len(rows)))
        rows = rows[len(rows) % BLOCKS :].reshape(BLOCKS, -1)[:, -(most // BLOCKS) :].ravel()
        readings = conditioned(table.only(rows), conditioning)
        return cls(rows, readings.without(upset[rows]).table)


class NormalFit:
    """The `linear` behaviour, which needs no training, and the way to add the network to it."""

    def __init__(self, model: Model, normal: NormalRows) -> None:
        task, self.model, self.rows = model.task, model, normal.rows
        gauges = SensorStatistics.fit(normal.table, task.nodes, model.conditioning)
        self.tracks = tracks = gauges.tracks(normal.table, task.nodes, task.angles)
        relations, residuals = fit_relations(task, tracks, gauges)
        level = relations.basis[:, None] == Basis.MEAN
        tails, surprise = _calibrate(residuals, relations.node, level, tracks)
        runs, stuck = fit_tail(run_lengths(tracks), SHORTEST)
        self.surprise = np.maximum(surprise, stuck)
        ranked = _ranked(self.surprise)
        self.linear = NormalBehaviour(gauges, relations, tails, runs, ranked, len(self.rows))

    def with_network(self, val: Samples) -> NormalBehaviour:
        """With the trained network's errors as one more residual, where they are clearly smaller.

        It was fitted on most of these rows, and does worse in states that it has not met. So its
        tails are put half way to those of the linear relation, whose errors are all held out.
        """
        normal, targets = self.linear, self.model.task.target_nodes
        errors = forecast_errors(self.model, normal.gauges, val.series, self.rows, self.tracks)
        fullest, unfitted = normal.relations.fullest(targets), abs(errors[:, val.rows[self.rows]])
        large = (unfitted > BETTER * normal.tails[0].start[fullest]).sum(1)
        count = (unfitted > 0).sum(1)
        used = (
            (large < TAIL_SHARE * count) & (count >= BLOCKS) & ((errors != 0).mean(1) > TAIL_SHARE)
        )
        if not used.any():
            return normal
        own, surprise = _calibrate(errors[used], targets[used], np.array(False), self.tracks)
        tails = []
        for linear, learned in zip(np.array(normal.tails), np.array(own), strict=True):
            halfway = np.maximum(learned, (learned + linear[:, fullest[used]]) / 2)
            tails.append(Tail(*np.hstack([linear, halfway])))
        return replace(
            normal,
            relations=normal.relations.with_forecasts(targets[used]),
            tails=tuple(tails),
            surprise=_ranked(np.maximum(self.surprise, surprise)),
        )


def _calibrate(
    residuals: np.ndarray, nodes: np.ndarray, level: np.ndarray, tracks: FilledReadings
) -> tuple[tuple[Tail, ...], np.ndarray]:
    """The tail of each statistic, and each row's held-out surprise.

    The mask `level` (relations, 1) marks plain levels, whose mean size adds nothing to the mean.
    """
    finest, tails = _finest(tracks)[nodes], []

    def judge(at: int, values: np.ndarray) -> np.ndarray:
        rows, size = STATISTICS[at]
        least, spell = np.where(level & size, UNUSED, finest), np.where(level, rows, np.inf)
        tail, held_out = fit_tail(values, least, spell)
        tails.append(tail)
        return held_out[None]

    surprise = surprise_of(residuals, tracks.first, judge, TYPICAL)[0]
    return tuple(tails), surprise


def _finest(tracks: FilledReadings) -> np.ndarray:
    """(nodes, 1) the least scale of a tail.

    A tag with a handful of readings may well lie several spreads from them, and an on/off tag
    cannot err by a small part of its step.
    """
    few = NORMAL_DECAY * (BLOCKS / tracks.read.sum(1, keepdims=True).clip(1)) ** 2
    low, high = (
        end(tracks.values, 1, where=tracks.read, initial=start, keepdims=True)
        for end, start in [(np.min, FARTHEST), (np.max, -FARTHEST)]
    )
    switch = ((tracks.values == low) | (tracks.values == high)).all(
        1, where=tracks.read, keepdims=True
    )
    return np.maximum(few, switch * (high - low) / SWITCH).clip(FINEST)


def _ranked(surprise: np.ndarray) -> np.ndarray:
    return np.quantile(latched(surprise), np.linspace(0, 1, RANKS))
