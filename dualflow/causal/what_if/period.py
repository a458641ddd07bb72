"""The rows that a question is about, with those that lead up to them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dualflow.data.table import Table
from dualflow.data.task import Task
from dualflow.errors import DualFlowError, option

MOST_STEPS = 1_000_000
_USUAL_STEPS = 30
_HISTORY_ROWS = 2048  # eight of the longest half-lives, after which a mean has forgotten its start


@dataclass(frozen=True)
class Period:
    """Unbroken rows of every node, blank where they lie past the table's end.

    Attributes:
        start: the first row that is asked about. Those before it are its history.
        future: whether that row comes after the last reading.
    """

    frame: pd.DataFrame
    start: int
    future: bool
    notes: list[str]

    @property
    def steps(self) -> int:
        return len(self.frame) - self.start

    @classmethod
    def of(cls, table: Table, task: Task, at: object, steps: int | None) -> "Period":
        """Return `steps` rows from the time `at`, or else from the first row of the future.

        The period ends early at a break in the data. By default it covers the rows of known
        columns that the table has ahead, or else a usual number.
        """
        is_whole = isinstance(steps, int | np.integer) and 1 <= steps <= MOST_STEPS
        if steps is not None and not is_whole:
            raise DualFlowError(
                f"{option('steps')} must be a whole number of at least 1 and at most "
                f"{MOST_STEPS:,}; got {steps}."
            )
        rows = len(table.frame)
        now = first_future_row(table, task)
        first = now if at is None else _row_of(table, at)
        if steps is None:
            steps = rows - first if now <= first < rows else max(_USUAL_STEPS, task.horizon)

        stretch_start = table.starts[table.starts <= min(first, rows - 1)].max()
        begin = min(max(first - _HISTORY_ROWS, stretch_start), rows - 1)
        stop = min([first + steps, *table.starts[table.starts > first]])
        notes = []
        if stop < first + steps:
            notes.append(
                f"The data breaks off after {table.frame.index[stop - 1]}, so this covers "
                f"{stop - first} of {steps} steps."
            )
        frame = table.frame.iloc[begin:stop].reindex(columns=list(task.nodes))
        if stop > rows:
            blank = pd.DataFrame(np.nan, _next_times(table, stop - rows), frame.columns)
            frame = pd.concat([frame, blank])
        return cls(frame, int(first - begin), first >= now, notes)


def first_future_row(table: Table, task: Task) -> int:
    """Return the row after the last one that holds more than known columns."""
    frame = table.frame
    measured = [name for name in frame if name not in task.known]
    if not (task.known and measured):
        return len(frame)
    has_reading = frame[measured].notna().any(axis=1).to_numpy()
    return len(frame) - int(has_reading[::-1].argmax())


def _next_times(table: Table, count: int) -> pd.Index:
    """Return the times of `count` further rows after the table's last."""
    times = table.times_after(np.full(count, len(table.frame) - 1), np.arange(1, count + 1))
    if times.hasnans:
        raise DualFlowError(
            f"{table.source} has a single row, which does not show the times that follow it. Give "
            f"a longer period with {option('series')}."
        )
    return times


def _row_of(table: Table, at: object) -> int:
    """Return the first row at or after a time. It may lie past the end by the table's length."""
    index, what = table.frame.index, option("at")
    row = table.locate(at, what)
    if row == len(index):
        ahead = Table(pd.DataFrame(index=_next_times(table, len(index))), inferred=table.inferred)
        row += ahead.locate(at, what)
    if row == 2 * len(index) or not table.rows_between(None, at, what).any():
        raise DualFlowError(
            f"{what}: {at} lies outside {table.source}. Give a time from {index.min()} to "
            f"{index.max()} or soon after, or other data with {option('series')}."
        )
    if row < len(index) and (count := (index == index[row]).sum()) > 1:
        raise DualFlowError(
            f"{what}: {index[row]} occurs in {count} episodes of {table.source}. Give a file "
            f"that holds only one of them with {option('series')}."
        )
    return row
