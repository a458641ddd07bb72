"""A schedule as a person writes it."""

import numpy as np
import pandas as pd

from dualflow.causal.what_if.period import MOST_STEPS, first_future_row
from dualflow.data.table import Table
from dualflow.data.task import Task
from dualflow.errors import DualFlowError, option
from dualflow.model.model import Model


def by_step(written: Table, model: Model) -> pd.DataFrame:
    """A row for every step, blank at those that a column of steps skips."""
    frame, where = written.frame, f"{option('schedule')}: {written.source}"
    if frame.empty or len(written.starts) > 1:
        raise DualFlowError(
            f"{where} needs a column of numbers for each tag that it sets, and a row for every "
            "step."
        )
    for note in (note for note in written.notes if "read as missing" in note):
        raise DualFlowError(f"{where} has text among its values. {note} Write a number or nothing.")
    if written.step != 1:  # which only counts the steps
        written.require_step(model.provenance.step)
    counts = [
        n
        for n in frame.columns.difference(list(model.task.nodes))
        if n.casefold() in ("step", "row")
    ]
    if not counts:
        return frame
    steps = frame[counts[0]].to_numpy() - frame[counts[0]].iloc[0]
    if not ((steps % 1 == 0).all() and (np.diff(steps) > 0).all() and steps[-1] < MOST_STEPS):
        raise DualFlowError(
            f"{where} needs a whole number in every row of {counts[0]}, rising to at most "
            f"{MOST_STEPS:,}. Correct that column, or leave it out."
        )
    return frame.drop(columns=counts).set_axis(steps.astype(int)).reindex(range(int(steps[-1]) + 1))


def future_start(written: Table, table: Table, task: Task) -> pd.Timestamp | None:
    """The schedule's first date, if that comes after the table's last reading."""
    times = written.frame.index, table.frame.index
    if not all(isinstance(index, pd.DatetimeIndex) for index in times):
        return None
    row = table.locate(times[0][0], option("schedule"))
    return times[0][0] if row >= first_future_row(table, task) else None
