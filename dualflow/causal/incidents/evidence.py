"""How abnormal each node is in each row, from that row and earlier ones."""

from enum import IntEnum

import numpy as np

from dualflow.budgets import BUDGETS
from dualflow.data.table import Table
from dualflow.errors import DualFlowError, listing, option
from dualflow.model.model import Model
from dualflow.model.normal.filled_readings import FilledReadings, conditioned
from dualflow.model.normal.relations import Basis
from dualflow.model.normal.residuals import forecast_errors, run_lengths, surprise_of

FALSE_ALARMS = 0.01
HISTORY = 128  # earlier rows that bear on a row: the relations' lags and all the windows


class Sign(IntEnum):
    """What may be abnormal about a node."""

    LEVEL = 0
    CHANGE = 1
    RELATION = 2  # to its causes
    READING = 3  # it has stopped reporting, or stopped moving
    PEERS = 4  # it disagrees with nodes that it went with, which does not say who is wrong


SIGNS = {Basis.MEAN: Sign.LEVEL, Basis.PAST: Sign.CHANGE, Basis.PEERS: Sign.PEERS}


class Evidence:
    """What a table shows.

    Attributes:
        surprise: (signs, nodes, rows).
        threshold: the surprise above which a row alarms.
    """

    def __init__(self, model: Model, table: Table, false_alarms: float) -> None:
        if not 0 < false_alarms <= 0.5:
            raise DualFlowError(
                f"{option('false_alarms')} is the share of normal rows that may alarm: above 0 and "
                f"at most 0.5, such as 0.01; got {false_alarms:g}."
            )
        if model.normal is None:
            raise DualFlowError("This run was fitted for forecasts alone. Train one on its data.")
        self.model, self.normal, task = model, model.normal, model.task
        self.threshold, relations = self.normal.threshold(false_alarms), self.normal.relations
        read = conditioned(table, model.conditioning).table
        self.tracks = self.normal.gauges.tracks(read, task.nodes, task.angles)
        for name in table.frame.columns.intersection(list(model.conditioning.counters)):
            if name in task.position:
                counts = table.frame[name].to_numpy()
                self.normal.gauges.add_rate_uncertainty(self.tracks, task.position[name], counts)
        if not self.tracks.read.any():
            raise DualFlowError(
                f"{table.source} has no readings of the run's tags ({listing(task.nodes, 3)}). "
                f"Give another file with {option('series')}."
            )
        self._series = model.series(table) if Basis.FORECAST in relations.basis else None
        count, size = (
            len(table.frame),
            max(8 * HISTORY, BUDGETS.chunk_cells // 2 // len(relations.node)),
        )
        self.surprise = np.zeros((len(Sign), len(task.nodes), count), np.float32)
        for start in range(0, count, size):
            self._weigh(start, min(start + size, count))

    def residuals(self, rows: slice) -> tuple[FilledReadings, np.ndarray]:
        """These rows' tracks, and their residuals (relations, rows).

        Where the network can be asked, it overrules the linear relation that it improves on.
        """
        tracks, relations, gauges = self.tracks.cut(rows), self.normal.relations, self.normal.gauges
        left, learned = relations.residuals_in(tracks, gauges), relations.basis == Basis.FORECAST
        if self._series is not None:
            nodes = relations.node[learned]
            errors = forecast_errors(self.model, gauges, self._series, np.r_[rows], tracks)
            left[learned] = errors[self.model.task.target_nodes.searchsorted(nodes)]
            left[relations.fullest(nodes)] *= left[learned] == 0
        return tracks, left

    def _weigh(self, start: int, stop: int) -> None:
        normal, relations, before = self.normal, self.normal.relations, min(start, HISTORY)
        tracks, left = self.residuals(slice(start - before, stop))
        found = surprise_of(
            left, tracks.first, lambda at, x: normal.tails[at].surprise(abs(x)), self.threshold
        )
        into = self.surprise[..., start:stop]
        for basis in Basis:
            chosen = relations.basis == basis
            place = SIGNS.get(basis, Sign.RELATION), relations.node[chosen]
            into[place] = np.maximum(into[place], found[chosen, before:])
        stuck = normal.runs.surprise(run_lengths(tracks)[:, before:])
        into[Sign.READING] = np.maximum(*np.vsplit(stuck, 2)).clip(0)
