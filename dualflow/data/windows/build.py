"""From prepared `Readings` to the `Series` that the forecaster reads."""

import numpy as np
import torch

from dualflow.budgets import BUDGETS
from dualflow.data.angles import TURN
from dualflow.data.readings import Readings
from dualflow.data.scaling import Scaling
from dualflow.data.task import Task
from dualflow.data.time.clock import local_seconds
from dualflow.data.windows.inputs import Backcast
from dualflow.data.windows.series import NEVER, Series
from dualflow.stats import gaps
from dualflow.stats.lag_designs import delayed

PLAUSIBLE_RANGES = 2.0  # beyond the training range; a reading further out would spoil a profile


def build_series(
    readings: Readings,
    task: Task,
    scaling: Scaling,
    backcast: Backcast | None = None,
    kept: np.ndarray | None = None,
    consume: bool = False,
) -> Series:
    """Return the series of these readings, in which absent columns count as missing.

    Upset readings stay labels, but are no inputs.

    Args:
        kept: a mask of the rows to use. The others are blank, and break every window.
        consume: free a large table's columns as they are read, which leaves it empty.
    """
    table, upset_cells = readings.table, readings.upset_cells()
    upsets = {
        table.frame.columns[at]: upset_cells[:, at]
        for at in np.flatnonzero(upset_cells.any(0)).tolist()
    }
    if consume and table.frame.size > BUDGETS.chunk_cells:
        values = readings.give_up_standardised(task.nodes, scaling)
    else:
        values = readings.standardised(task.nodes, scaling)
    first = readings.first
    if kept is not None:
        first = gaps.stretch_starts(table.starts, kept)
        values[:, ~kept] = np.nan

    known = [task.position[name] for name in task.known]
    labels = values[task.target_nodes].T.copy()
    future = values[known].T.copy()
    end = _end_of_measurements(values, known) if task.horizon else len(readings)

    values = _as_channels(values, task, first)
    upset_values = _set_upsets_aside(values, upsets, task, first)
    turn = _unwrap_angles(values, task, scaling)
    age = _fill_gaps(values, first, task.held)
    return Series(
        values=torch.from_numpy(values).T.contiguous(),
        age=None if age is None else torch.from_numpy(age).T.contiguous(),
        turn=torch.from_numpy(turn),
        plausible=torch.from_numpy(_plausible_bounds(readings, task, scaling)),
        readings=torch.from_numpy(labels),
        future=torch.from_numpy(future),
        own=torch.from_numpy(task.own_channels),
        known=torch.tensor(known, dtype=torch.int64),
        first=torch.from_numpy(first),
        times=local_seconds(table.frame.index, task.lags.zone) if task.lags.seasons else None,
        end=end,
        span=task.span,
        steps=torch.tensor(task.steps),
        lags=task.lags,
        backcast=backcast,
        decoded=task.decoded,
        upsets=None if upset_values is None else torch.from_numpy(upset_values),
    )


def _end_of_measurements(values: np.ndarray, known: list[int]) -> int:
    """Return the first of the final rows that hold only `known` nodes, and so are the future."""
    if not known:
        return values.shape[1]
    is_measured = ~np.isnan(np.delete(values, known, 0)).all(0)
    return values.shape[1] - int(is_measured[::-1].argmax())


def _as_channels(values: np.ndarray, task: Task, first: np.ndarray) -> np.ndarray:
    """Return (nodes, rows) values as (channels, rows): each reading in the row where it arrives.

    A soft sensor's targets are hidden from the model, and read as their mean.
    """
    if len(task.channels) > len(task.nodes):
        values = values[task.channel_nodes]
    values[[task.position[name] for name in task.hidden]] = 0
    for at, channel in enumerate(task.channels):
        if channel.delay:
            values[at] = delayed(values[at], channel.delay, first)
    return values


def _set_upsets_aside(
    values: np.ndarray, upsets: dict[str, np.ndarray], task: Task, first: np.ndarray
) -> np.ndarray | None:
    """Blank the upset `values` in place, and return them as `Series.upsets`."""
    set_aside = None
    for at, (name, delay) in enumerate(task.channels if upsets else ()):
        if name not in upsets or name in task.hidden:
            continue
        if set_aside is None:
            set_aside = np.full(values.shape[::-1], np.nan, np.float32)
        rows = delayed(upsets[name], delay, first) == 1
        set_aside[rows, at] = values[at, rows]
        values[at, rows] = np.nan
    return set_aside


def _unwrap_angles(values: np.ndarray, task: Task, scaling: Scaling) -> np.ndarray:
    """Let each angle run on across north, in place, and return `Series.turn`."""
    turn = np.zeros(len(values), np.float32)
    angle_nodes = [task.position[name] for name in task.angles]
    for at in np.flatnonzero(np.isin(task.channel_nodes, angle_nodes)):
        turn[at] = TURN / scaling.scale[task.channel_nodes[at]]
        is_read = ~np.isnan(values[at])
        values[at, is_read] = np.unwrap(values[at, is_read].astype(float), period=turn[at])
    return turn


def _fill_gaps(values: np.ndarray, first: np.ndarray, held: int) -> np.ndarray | None:
    """Bridge every gap in place, and return each value's age in rows; None if there is no gap."""
    with_gaps = np.flatnonzero(np.isnan(values.sum(1)))
    if not len(with_gaps):
        return None
    age = np.zeros(values.shape, np.int32)
    for at in with_gaps:
        latest = gaps.last_read(~np.isnan(values[at]), first)
        age[at] = np.where(latest < 0, NEVER, np.arange(len(first)) - latest)
        values[at] = gaps.bridged(values[at], latest, first, held)
    return age


def _plausible_bounds(readings: Readings, task: Task, scaling: Scaling) -> np.ndarray:
    """Return `Series.plausible`. Any level is plausible for a counter or an angle."""
    margin = PLAUSIBLE_RANGES * (scaling.high - scaling.low)
    bounds = scaling.standardise(np.stack([scaling.low - margin, scaling.high + margin], 1))
    unbounded = {*task.angles, *readings.conditioning.counters}.intersection(task.position)
    bounds[[task.position[name] for name in unbounded]] = -np.inf, np.inf
    return bounds[task.channel_nodes].T
