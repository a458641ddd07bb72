"""The training and validation readings that a run keeps, to fit equations on demand."""

from dataclasses import dataclass

import numpy as np

from dualflow.budgets import BUDGETS
from dualflow.data.conditioning.upsets import Upsets
from dualflow.data.readings import Readings
from dualflow.data.scaling import Scaling
from dualflow.data.task import Task
from dualflow.data.time.clock import local_seconds

_FEWEST_ROWS = 1024  # kept however many nodes there are, since no equation can do with fewer
_MOST_ROWS = 32_768  # more would slow each fit, and hardly change it
_PERIOD_ROWS = 2048  # in each period of a long record: enough for a slow response to settle


@dataclass(frozen=True)
class TrainingSample:
    """Rows of readings in time order.

    Attributes:
        values: (nodes, rows) standardised readings, NaN where there is none or it was upset.
        first: (rows,) the row where each row's unbroken stretch begins.
        seconds: (rows,) the wall-clock time, if there are dates.
    """

    values: np.ndarray
    first: np.ndarray
    seconds: np.ndarray | None

    @classmethod
    def of(
        cls, readings: Readings, seen: np.ndarray, upsets: Upsets, task: Task, scaling: Scaling
    ) -> "TrainingSample":
        """Return the rows in the mask `seen` or, if they are too many, periods spread over them.

        Interpolated values stay, since they are the best guess at what a tag did.
        """
        rows = _spread_periods(np.flatnonzero(seen & ~upsets.rows), len(task.nodes))
        whole = Readings.of(readings.recorded, readings.conditioning, keep_interpolated=True)
        table = whole.as_forecast().without(upsets.cells).table.only(rows)
        sample = Readings.taken_as_is(table, readings.conditioning)
        times = local_seconds(table.frame.index, task.lags.zone)
        return cls(
            sample.standardised(task.nodes, scaling),
            sample.first,
            None if times is None else times.local,
        )


def _spread_periods(rows: np.ndarray, nodes: int) -> np.ndarray:
    """Return as many of the `rows` as the budget allows, in evenly spaced periods."""
    most = int(np.clip(BUDGETS.sample_cells // nodes, _FEWEST_ROWS, _MOST_ROWS))
    if len(rows) <= most:
        return rows
    periods = max(2, most // _PERIOD_ROWS)
    length = most // periods
    starts = np.linspace(0, len(rows) - length, periods).astype(int)
    return rows[(starts[:, None] + np.arange(length)).ravel()]
