"""A schedule as a person writes it."""

import numpy as np
import pandas as pd

from dualflow.causal.what_if.period import MOST_STEPS, first_future_row
from dualflow.data.table import Table
from dualflow.data.task import Task
from dualflow.errors import DualFlowError, option
from dualflow.model.model import Model


def by_step(written: Table, model: Model) -> pd.DataFrame:
    """Return a `written` schedule with a row for every step.

    A column named `step` or `row` may number the rows. The steps that it skips are left blank.
    """
    frame = written.frame
    where = f"{option('schedule')}: {written.source}"
    if frame.empty or len(written.starts) > 1:
        raise DualFlowError(
            f"{where} needs a column of numbers for each tag that it sets, and a row for every "
            "step."
        )
    for note in written.notes:
        if "read as missing" in note:
            raise DualFlowError(
                f"{where} has text among its values. {note} Write a number or nothing."
            )
    if written.step != 1:  # a step of 1 only counts the rows
        written.require_step(model.provenance.step)

    other_columns = frame.columns.difference(list(model.task.nodes))
    numbering = [name for name in other_columns if name.casefold() in ("step", "row")]
    if not numbering:
        return frame
    steps = frame[numbering[0]].to_numpy() - frame[numbering[0]].iloc[0]
    if not ((steps % 1 == 0).all() and (np.diff(steps) > 0).all() and steps[-1] < MOST_STEPS):
        raise DualFlowError(
            f"{where} needs a whole number in every row of {numbering[0]}, rising to at most "
            f"{MOST_STEPS:,}. Correct that column, or leave it out."
        )
    frame = frame.drop(columns=numbering).set_axis(steps.astype(int))
    return frame.reindex(range(int(steps[-1]) + 1))


def future_start(written: Table, table: Table, task: Task) -> pd.Timestamp | None:
    """Return the schedule's first date if that comes after the table's last reading, else None."""
    if not all(isinstance(each.frame.index, pd.DatetimeIndex) for each in (written, table)):
        return None
    first_date = written.frame.index[0]
    row = table.locate(first_date, option("schedule"))
    return first_date if row >= first_future_row(table, task) else None
