"""The end of a table that decides its latest forecast, so that the rest need not be prepared."""

import numpy as np

from dualflow.data.table import Table
from dualflow.model.model import Model

_CHECKED_ROWS = 64  # at the start of the tail, in which every input must have a sound reading


def first_needed_row(model: Model, table: Table) -> int:
    """Return the first row that has a bearing on the forecast from the table's last origin.

    An outage, an upset or a freeze that began before the model's memory bears on it by the last
    sound reading. Then it is 0.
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
    values = checked.frame.to_numpy()
    is_unsound = np.isnan(values)
    if not fences.are_calm(checked):
        is_unsound |= fences.cells(table)[rows]
    can_freeze = table.frame.columns.isin(model.conditioning.frozen_after)
    is_unsound[:, can_freeze] |= (np.fmin.reduce(values) == np.fmax.reduce(values))[can_freeze]
    lacking = sorted(set(table.frame.columns[is_unsound.all(0)]).intersection(model.inputs))
    return not lacking or bool(np.isnan(table.values(lacking, slice(start))).all())
