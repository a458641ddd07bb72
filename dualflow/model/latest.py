"""The end of a table that decides its latest forecast, so that the rest need not be prepared."""

from dataclasses import replace

import numpy as np

from dualflow.data.table import Table
from dualflow.data.windows.lags import ROUGHNESS_SPANS
from dualflow.model.model import Model

SPARE = 8  # rows for what looks a little further back: recent residuals, stored points
SEARCHED = 32  # rows in which every column must have a sound reading, or else nothing is cut


def tail(model: Model, table: Table) -> Table:
    """The table without the rows that have no bearing on the forecast from its last origin.

    A gap, an upset or a limit that was passed can bear on it from any distance.
    """
    task, count = model.task, len(table.frame)
    late = max(channel.delay for channel in task.channels)
    needed = model.hindsight + max(task.lags.reach, ROUGHNESS_SPANS[-1]) + late + SPARE + SEARCHED
    if count < 2 * needed:
        return table
    conditioned, end = model.prepared(table).table, count
    if task.known:  # the last rows may be the future
        measured = conditioned.values(sorted(set(task.nodes).difference(task.known)))
        end -= int(np.flip(~np.isnan(measured).all(0)).argmax())
    rows = slice(max(0, end - needed), max(0, end - needed) + SEARCHED)
    fences, searched = model.conditioning.fences, Table(conditioned.frame.iloc[rows])
    unsound = np.isnan(searched.frame.to_numpy())
    if not fences.are_calm(searched):
        unsound |= fences.cells(conditioned)[rows]
    unsound = unsound.all(0)
    if unsound.any() and not set(table.frame.columns[unsound]).isdisjoint(model.inputs):
        return table
    if model.training_ranges.limited:
        read = conditioned.values([task.targets[at] for at in model.training_ranges.limited])
        floor, ceiling = model.training_ranges.limits[0, ..., None]
        if ((read < floor) | (read > ceiling)).any():
            return table
    stretch = int(table.starts.searchsorted(rows.start, "right")) - 1
    return replace(
        table,
        frame=table.frame.iloc[rows.start :],
        starts=(table.starts[stretch:] - rows.start).clip(0),
        episodes=table.episodes and table.episodes[stretch:],
    )
