"""The training and validation readings that a checkpoint keeps, to fit equations on demand."""

from dataclasses import dataclass, replace

import numpy as np

from dualflow.data.conditioning import Conditioning, blanked
from dualflow.data.conditioning.upsets import Upsets
from dualflow.data.scaling import Scaling
from dualflow.data.table import Table
from dualflow.data.task import Task
from dualflow.data.time.clock import local_seconds
from dualflow.stats.gaps import stretch_starts

CELLS = 2**21  # 8 MB, unless there are so many nodes that this leaves under the fewest rows
FEWEST_ROWS, MOST_ROWS = 1024, 32_768
PERIOD = 2048  # rows in each of the periods that stand for a longer record


@dataclass(frozen=True)
class TrainingSample:
    """Rows in time order.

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
        cls,
        table: Table,
        seen: np.ndarray,
        task: Task,
        scaling: Scaling,
        conditioning: Conditioning,
        upsets: Upsets,
    ) -> "TrainingSample":
        """Of the mask `seen`, all rows or else periods spread evenly over them.

        Interpolated values stay: they are the best guess at what the tag did.
        """
        rows = np.flatnonzero(seen & ~upsets.rows)
        most = int(np.clip(CELLS // len(task.nodes), FEWEST_ROWS, MOST_ROWS))
        if len(rows) > most:
            count = max(2, most // PERIOD)
            starts = np.linspace(0, len(rows) - most // count, count).astype(int)
            rows = rows[(starts[:, None] + np.arange(most // count)).ravel()]
        frame = blanked(replace(conditioning, interpolated={}).apply(table), upsets.cells).frame
        frame = frame.iloc[rows].reindex(columns=list(task.nodes))
        begins = np.flatnonzero((np.diff(rows, prepend=-2) > 1) | np.isin(rows, table.starts))
        times = local_seconds(frame.index, task.lags.zone)
        return cls(
            scaling.standardise(np.ascontiguousarray(frame.to_numpy().T)),
            stretch_starts(begins, np.ones(len(rows), bool)),
            None if times is None else times[0],
        )
