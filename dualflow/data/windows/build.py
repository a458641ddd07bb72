"""From a `Table` to the `Series` that a task reads."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch

from dualflow.data.conditioning import Conditioning
from dualflow.data.scaling import TURN, Scaling
from dualflow.data.table import Table
from dualflow.data.task import Task
from dualflow.data.time.clock import local_seconds
from dualflow.data.windows.inputs import Backcast
from dualflow.data.windows.series import NEVER, WILD, Series
from dualflow.stats import gaps

_CELLS = 2**20  # readings handled at a time


def standardise(
    table: Table,
    task: Task,
    scaling: Scaling,
    conditioning: Conditioning,
    backcast: Backcast | None = None,
    kept: np.ndarray | None = None,
    consume: bool = False,
) -> Series:
    """The series of a table, in which absent columns count as missing.

    Upset readings stay labels, but are no inputs. Rows outside the mask `kept` are blank and break
    every window. With `consume`, columns are taken out of the table as they are read, so that a
    large one is never in memory twice.
    """
    given, table = table, conditioning.apply(table)
    upset = conditioning.fences.cells(table)
    upsets = {table.frame.columns[at]: upset[:, at] for at in np.flatnonzero(upset.any(0)).tolist()}
    count, nodes, position = len(table.frame), len(task.nodes), task.position
    first = gaps.stretch_starts(table.starts, np.ones(count, bool) if kept is None else kept)
    values, size = np.empty((len(task.channels), count), np.float32), 1 + _CELLS // count
    if consume and size < nodes:
        columns = {name: column.to_numpy() for name, column in table.frame.items()}
        given.frame = table.frame = pd.DataFrame(index=table.frame.index)
        for at, name in enumerate(task.nodes):
            values[at] = scaling.of([at]).standardise(columns.pop(name)[None])
    else:
        for group in (slice(at, min(at + size, nodes)) for at in range(0, nodes, size)):
            values[group] = scaling.of(group).standardise(readings_of(table, task.nodes[group]))
    if kept is not None:
        values[:, ~kept] = np.nan
    known = [position[name] for name in task.known]
    readings, future = values[task.target_nodes].T.copy(), values[known].T.copy()
    end = count
    if known and task.horizon:
        measured = np.flip(~np.isnan(np.delete(values[:nodes], known, 0)).all(0))
        end -= int(measured.argmax())

    channel_nodes, delays = (
        task.channel_nodes,
        np.array([channel.delay for channel in task.channels]),
    )
    values[nodes:] = values[channel_nodes[nodes:]]
    values[[position[name] for name in task.hidden]] = 0
    for channel in np.flatnonzero(delays):
        values[channel] = gaps.delayed(values[channel], delays[channel], first)
    aside = None
    for at, (name, delay) in enumerate(task.channels if upsets else ()):
        if name in upsets and name not in task.hidden:
            aside = np.full(values.shape[::-1], np.nan, np.float32) if aside is None else aside
            rows = gaps.delayed(upsets[name], delay, first) == 1
            aside[rows, at], values[at, rows] = values[at, rows], np.nan
    turn = np.zeros(len(values), np.float32)
    for channel in np.flatnonzero(np.isin(channel_nodes, [position[name] for name in task.angles])):
        turn[channel], read = (
            TURN / scaling.scale[channel_nodes[channel]],
            ~np.isnan(values[channel]),
        )
        values[channel, read] = np.unwrap(values[channel, read].astype(float), period=turn[channel])
    age = None
    for channel in np.flatnonzero(np.isnan(values.sum(1))):
        age = np.zeros(values.shape, np.int32) if age is None else age
        latest = gaps.last_read(~np.isnan(values[channel]), first)
        age[channel] = np.where(latest < 0, NEVER, np.arange(count) - latest)
        values[channel] = gaps.bridged(values[channel], latest, first, task.held)

    margin = WILD * (scaling.high - scaling.low)
    plausible = scaling.standardise(np.stack([scaling.low - margin, scaling.high + margin], 1))
    free = {*task.angles, *conditioning.counters}.intersection(position)
    plausible[[position[name] for name in free]] = -np.inf, np.inf

    share = torch.from_numpy
    return Series(
        share(values).T.contiguous(),
        None if age is None else share(age).T.contiguous(),
        share(turn),
        share(plausible[channel_nodes].T),
        share(readings),
        share(future),
        share(task.own_channels),
        torch.tensor(known, dtype=torch.int64),
        share(first),
        local_seconds(table.frame.index, task.lags.zone) if task.lags.seasons else None,
        end,
        task.span,
        torch.tensor(task.steps),
        task.lags,
        backcast,
        task.decoded,
        None if aside is None else share(aside),
    )


def readings_of(table: Table, names: Sequence[str], rows: slice = slice(None)) -> np.ndarray:
    """(names, rows) readings, NaN for an absent column."""
    frame = table.frame
    place = {name: at for at, name in enumerate(frame.columns.tolist())}
    present = [at for at, name in enumerate(names) if name in place]
    chosen = [place[names[at]] for at in present]
    small = frame.size <= _CELLS
    read = frame.to_numpy().T[chosen, rows] if small else frame.iloc[rows, chosen].to_numpy().T
    if len(present) == len(names):
        return read
    found = np.full((len(names), read.shape[1]), np.nan)
    found[present] = read
    return found
