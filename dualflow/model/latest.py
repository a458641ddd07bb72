"""The end of a table that decides its latest forecast, so that the rest need not be prepared."""

import numpy as np

from dualflow.data.table import Table
from dualflow.model.model import Model

_CHECKED_ROWS = 64  # at the start of the tail, in which every input must have a sound reading


def first_needed_row(model: Model, table: Table) -> int:
    """Return the first row that has a bearing on the forecast from the table's last origin.

    An outage or an upset that began before the model's memory bears on it by the last sound
    reading. Then it is 0.
    """
    task = model.task
    needed = model.hindsight + task.lags.reach + _CHECKED_ROWS
    if len(table.frame) <= needed:
        return 0
    prepared, end = model.prepared(table).table, len(table.frame)
    if task.known:  # the last rows may be the future
        measured = prepared.values(sorted(set(task.nodes).difference(task.known)))
        end -= int(np.flip(~np.isnan(measured).all(0)).argmax())
    start = max(0, end - needed)
    return start if _inputs_are_sound(model, prepared, start) else 0


def _inputs_are_sound(model: Model, table: Table, start: int) -> bool:
    """Return whether each input has a sound reading soon after `start`, or had none before."""
    rows = slice(start, start + _CHECKED_ROWS)
    checked, fences = Table(table.frame.iloc[rows]), model.conditioning.fences
    is_unsound = np.isnan(checked.frame.to_numpy())
    if not fences.are_calm(checked):
        is_unsound |= fences.cells(table)[rows]
    lacking = table.frame.columns[is_unsound.all(0)].intersection(model.inputs)
    return bool(table.frame[lacking].iloc[:start].isna().all(axis=None))
