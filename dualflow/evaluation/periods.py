"""The periods of a backtest, and what could be known before each."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from dualflow.config import DataConfig
from dualflow.data.splits import kept_rows
from dualflow.data.table import Table
from dualflow.data.time.durations import duration
from dualflow.errors import DualFlowError, option

FOLDS = 5  # as in scikit-learn's TimeSeriesSplit
SCORED = 0.5  # the share of the rows that folds cover, unless their start is given


def period_starts(table: Table, folds: int | None, start: object, refit: object) -> np.ndarray:
    """Return each period's first row: of `folds` equal ones, or one per `refit`, from `start`."""
    count = len(table.frame)
    if folds is not None and refit is not None:
        raise DualFlowError(f"Give {option('folds')} or {option('refit')}, not both.")
    first = round(count * (1 - SCORED)) if start is None else table.locate(start, option("start"))
    if not 0 < first < count:
        raise DualFlowError(
            f"{option('start', start)} leaves no rows to {'score' if first else 'train on'}: "
            f"{table.source} runs from {table.frame.index[0]} to {table.frame.index[-1]}."
        )
    if refit is not None:
        return ticks(table, first, refit, option("refit"))
    folds = FOLDS if folds is None else folds
    if not 1 <= folds <= count - first:
        raise DualFlowError(
            f"{option('folds', folds)}: give a number from 1 to the {count - first:,} scored rows."
        )
    return first + np.arange(folds) * (count - first) // folds


def ticks(table: Table, first: int, length: object, what: str) -> np.ndarray:
    """Return the row `first`, and the row that begins each further `length` of rows or of time."""
    index = table.frame.index[first:]
    step = table.step_seconds if isinstance(index, pd.DatetimeIndex) else None
    rows, seconds = duration(str(length), step, what)
    if rows < 1:
        raise DualFlowError(f"{what}: {length} is less than one row. Give a longer time.")
    passed = np.arange(len(index)) // round(rows)
    if seconds and isinstance(index, pd.DatetimeIndex):
        clock = index.tz_localize(None)
        passed = (clock - clock[0]).total_seconds().to_numpy() // seconds
    return first + np.flatnonzero(np.diff(passed, prepend=-1))


def head(table: Table, rows: int, delays: Mapping[str, int] | None = None) -> Table:
    """Return a copy of the first rows.

    The last `delays` rows of a column are blank: still to arrive.
    """
    frame = table.frame.iloc[:rows].copy()
    stretches = int((table.starts < rows).sum())
    for name, late in (delays or {}).items():
        frame[name] = frame[name].where(np.arange(len(frame)) < rows - late)
    return replace(
        table,
        frame=frame,
        starts=table.starts[:stretches],
        episodes=table.episodes and table.episodes[:stretches],
        notes=list(table.notes),
    )


def validation_share(past: Table, data: DataConfig, share: float) -> float:
    """Return the share of rows for validation: `share`, or more if an outage took most labels."""
    targets = past.frame[list(data.targets)] if isinstance(data.targets, tuple) else past.frame
    labelled = targets.notna().any(axis=1).to_numpy()[kept_rows(past, data)]
    if not len(rows := np.flatnonzero(labelled)):
        return share
    return max(share, 1 - rows[int(len(rows) * (1 - share / 2))] / len(labelled))
