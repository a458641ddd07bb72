"""The rows that a question is about, with those that lead up to them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dualflow.data.table import Table
from dualflow.data.task import Task
from dualflow.errors import DualFlowError, option

HISTORY = 2048  # rows: eight of the longest half-lives
USUAL_STEPS, MOST_STEPS = 30, 1_000_000


@dataclass(frozen=True)
class Period:
    """Unbroken rows of every node, blank where they lie past the table's end.

    Attributes:
        start: the first row that is asked about.
        future: whether it comes after the last reading.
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
        """Without `at`, from the first row of the future."""
        whole = isinstance(steps, int | np.integer) and 1 <= steps <= MOST_STEPS
        if steps is not None and not whole:
            raise DualFlowError(
                f"{option('steps')} must be a whole number of at least 1 and at most "
                f"{MOST_STEPS:,}; got {steps}."
            )
        frame, rows, now = table.frame, len(table.frame), first_future_row(table, task)
        first = now if at is None else _row_of(table, at)
        steps = steps or (rows - first if now <= first < rows else max(USUAL_STEPS, task.horizon))

        begin = max(first - HISTORY, table.starts[table.starts <= min(first, rows - 1)].max(), 0)
        stop, notes = min([first + steps, *table.starts[table.starts > first]]), []
        if stop < first + steps:
            notes.append(
                f"The data breaks off after {frame.index[stop - 1]}, so this covers "
                f"{stop - first} of {steps} steps."
            )
        part = frame.iloc[min(begin, rows - 1) : stop].reindex(columns=list(task.nodes))
        start = first - min(begin, rows - 1)
        if stop > rows:
            blank = pd.DataFrame(np.nan, _next_times(table, stop - rows), part.columns)
            part = pd.concat([part, blank])
        return cls(part, int(start), first >= now, notes)


def first_future_row(table: Table, task: Task) -> int:
    """The row after the last one that holds more than known columns."""
    frame = table.frame
    if measured := [name for name in frame if name not in task.known] if task.known else []:
        return len(frame) - int(frame[measured].notna().any(axis=1).to_numpy()[::-1].argmax())
    return len(frame)


def _next_times(table: Table, count: int) -> pd.Index:
    times = table.times_after(np.full(count, len(table.frame) - 1), np.arange(1, count + 1))
    if times.hasnans:
        raise DualFlowError(
            f"{table.source} has a single row, which does not show the times that follow it. Give "
            f"a longer period with {option('series')}."
        )
    return times


def _row_of(table: Table, at: object) -> int:
    """The first row at or after a time, which may lie as far past the end as the table is long."""
    index, what = table.frame.index, option("at")
    first = table.locate(at, what)
    if first == len(index):
        ahead = Table(pd.DataFrame(index=_next_times(table, len(index))), inferred=table.inferred)
        first += ahead.locate(at, what)
    if first == 2 * len(index) or not table.rows_between(None, at, what).any():
        raise DualFlowError(
            f"{what}: {at} lies outside {table.source}. Give a time from {index.min()} to "
            f"{index.max()} or soon after, or other data with {option('series')}."
        )
    if first < len(index) and (count := (index == index[first]).sum()) > 1:
        raise DualFlowError(
            f"{what}: {index[first]} occurs in {count} episodes of {table.source}. Give a file "
            f"that holds only one of them with {option('series')}."
        )
    return first
