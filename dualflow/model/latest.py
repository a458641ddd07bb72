"""The end of a table that decides its latest forecast, so that the rest need not be prepared."""

from dataclasses import replace

import numpy as np

from dualflow.data.table import Table
from dualflow.model.model import Model

_CHECKED_ROWS = 32  # at the start of the tail, in which every input must have a sound reading


def tail(model: Model, table: Table) -> Table:
    """Return the table without the rows that have no bearing on the forecast from its last origin.

    A gap or an upset can bear on it from any distance. Then, or if little
    would be saved, the whole table is returned.
    """
    task = model.task
    needed = model.hindsight + task.lags.reach + _CHECKED_ROWS
    if len(table.frame) < 2 * needed:
        return table
    prepared, end = model.prepared(table).table, len(table.frame)
    if task.known:  # the last rows may be the future
        measured = prepared.values(sorted(set(task.nodes).difference(task.known)))
        end -= int(np.flip(~np.isnan(measured).all(0)).argmax())
    start = max(0, end - needed)
    if not _inputs_are_sound(model, prepared, start):
        return table

    stretch = int(table.starts.searchsorted(start, "right")) - 1
    return replace(
        table,
        frame=table.frame.iloc[start:],
        starts=(table.starts[stretch:] - start).clip(0),
        episodes=table.episodes and table.episodes[stretch:],
    )


def _inputs_are_sound(model: Model, table: Table, start: int) -> bool:
    """Return whether every input has a reading that is not upset, soon after the row `start`."""
    rows = slice(start, start + _CHECKED_ROWS)
    checked, fences = Table(table.frame.iloc[rows]), model.conditioning.fences
    is_unsound = np.isnan(checked.frame.to_numpy())
    if not fences.are_calm(checked):
        is_unsound |= fences.cells(table)[rows]
    return set(table.frame.columns[is_unsound.all(0)]).isdisjoint(model.inputs)
