"""From prepared `Readings` to the `Series` that the forecaster reads."""

import numpy as np
import pandas as pd
import torch

from dualflow.budgets import BUDGETS
from dualflow.data.angles import TURN
from dualflow.data.readings import Readings
from dualflow.data.scaling import Scaling
from dualflow.data.table import Table
from dualflow.data.task import Task
from dualflow.data.time.clock import local_seconds
from dualflow.data.windows.filling import fill_gaps
from dualflow.data.windows.inputs import Backcast
from dualflow.data.windows.series import PLAUSIBLE_RANGES, Series
from dualflow.stats import gaps
from dualflow.stats.lag_designs import delayed
from dualflow.stats.runs import held_within

# Without a clock the online state has to learn from every origin, which is too slow beyond this.
_LONGEST_WITHOUT_CLOCK = 24


def build_series(
    readings: Readings,
    task: Task,
    scaling: Scaling,
    backcast: Backcast | None = None,
    kept: np.ndarray | None = None,
    consume: bool = False,
) -> Series:
    """Return the series of these readings, in which absent columns count as missing.

    Upset and frozen readings stay labels, but are no inputs.

    Args:
        kept: a mask of the rows to use. The others are blank, and break every window.
        consume: free a large table's columns as they are read, which leaves it empty.
    """
    readings = readings.as_forecast()
    table, upset_cells = readings.table, readings.upset_cells()
    frozen = readings.frozen_cells()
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
    is_frozen = _set_frozen_aside(values, frozen, task, first)
    turn = _unwrap_angles(values, task, scaling)
    age = fill_gaps(values, first, task.held)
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
        frozen=is_frozen,
        unsound=_unsound_labels(upsets, frozen, upset_values, task),
        clock_steps=_clock_steps(table, task),
    )


def _clock_steps(table: Table, task: Task) -> np.ndarray | None:
    """Return `Series.clock_steps`. At a long horizon, row numbers stand in for missing times."""
    steps = table.clock_steps()
    if steps is None and task.horizon > _LONGEST_WITHOUT_CLOCK:
        return np.arange(len(table.frame)) + _first_number(table)
    return steps


def _first_number(table: Table) -> int:
    index = table.frame.index
    return int(index[0]) if pd.api.types.is_integer_dtype(index) else 0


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


def _set_frozen_aside(
    values: np.ndarray, frozen: dict[str, np.ndarray], task: Task, first: np.ndarray
) -> dict[int, np.ndarray]:
    """Blank the frozen `values` in place, and return them as `Series.frozen`."""
    by_channel = {}
    for at, (name, delay) in enumerate(task.channels if frozen else ()):
        if name in frozen and name not in task.hidden:
            by_channel[at] = delayed(frozen[name], delay, first) == 1
            values[at, by_channel[at]] = np.nan
    return by_channel


def _unsound_labels(
    upsets: dict[str, np.ndarray],
    frozen: dict[str, np.ndarray],
    upset_values: np.ndarray | None,
    task: Task,
) -> np.ndarray | None:
    """Return `Series.unsound`, from the masks by column and the `upset_values` by channel."""
    if not (upsets or frozen):
        return None
    rows = len(next(iter((upsets | frozen).values())))
    unsound = np.zeros((len(task.targets), rows), bool)
    for at, name in enumerate(task.targets):
        unsound[at] = upsets.get(name, False) | frozen.get(name, False)
    if upset_values is not None:
        cause, effect = task.link_ends
        is_upset = ~np.isnan(upset_values)
        for channel in np.flatnonzero(is_upset.any(0)):
            is_in_view = held_within(is_upset[:, channel], task.span + task.horizon + 1)
            unsound[effect[cause == channel]] |= is_in_view
    return unsound.T.copy()


def _unwrap_angles(values: np.ndarray, task: Task, scaling: Scaling) -> np.ndarray:
    """Let each angle run on across north, in place, and return `Series.turn`."""
    turn = np.zeros(len(values), np.float32)
    angle_nodes = [task.position[name] for name in task.angles]
    for at in np.flatnonzero(np.isin(task.channel_nodes, angle_nodes)):
        turn[at] = TURN / scaling.scale[task.channel_nodes[at]]
        is_read = ~np.isnan(values[at])
        values[at, is_read] = np.unwrap(values[at, is_read].astype(float), period=turn[at])
    return turn


def _plausible_bounds(readings: Readings, task: Task, scaling: Scaling) -> np.ndarray:
    """Return `Series.plausible`. Any level is plausible for a count or an angle."""
    margin = PLAUSIBLE_RANGES * (scaling.high - scaling.low)
    bounds = scaling.standardise(np.stack([scaling.low - margin, scaling.high + margin], 1))
    unbounded = {*task.angles, *readings.conditioning.counts}.intersection(task.position)
    bounds[[task.position[name] for name in unbounded]] = -np.inf, np.inf
    return bounds[task.channel_nodes].T
