"""The samples of one or more sheets, merged into a table with one row per step."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from dualflow.config.reading import NeedsKey
from dualflow.data.inferred import InferredOptions
from dualflow.data.table import Table
from dualflow.data.time.grid import ticks
from dualflow.data.time.opening_hours import OpeningHours
from dualflow.errors import DualFlowError, listing
from dualflow.io.columns.parallel_series import MOST_CLASHES
from dualflow.io.columns.sheet_columns import SheetColumns
from dualflow.io.columns.workbooks import HIDE_IT
from dualflow.io.options import Options
from dualflow.io.rows import change_logs, resampling, sentinels
from dualflow.io.rows.sampled_columns import Sampled, SampledColumns
from dualflow.io.rows.timeline import timeline

SeenRows = Callable[[Table], np.ndarray]

_SHORT_TABLE = 12  # rows added to a table's length, so that one correction in a few rows passes


class _Draft(NamedTuple):
    """A table that has only its times yet, and the samples to fill it with.

    Attributes:
        now: the last row whose readings are complete. Any later ones are the known future.
    """

    table: Table
    columns: SampledColumns
    now: int


def source_of(sheets: list[SheetColumns]) -> str:
    """Return the files, as a message names them."""
    return listing(dict.fromkeys(sheet.source for sheet in sheets), 2)


def merge(
    sheets: list[SheetColumns],
    options: Options,
    labels: dict[str, str],
    seen: SeenRows | None = None,
) -> Table:
    """Return a table of the sheets' columns that are keys of `labels`, each under its label.

    For training files, `seen` gives the rows that may be learned from. What is recognised in them
    is added to the table's `inferred`.
    """
    listed = sentinels.listed_codes(options.missing)
    for sheet in sheets:
        for name in labels.keys() & sheet.columns.keys():
            sheet.states[name].update(sentinels.blank(sheet.columns[name][0], listed))
    if seen and not options.resample:
        change_logs.require_a_step(max(sheets, key=lambda sheet: sheet.count), options)

    draft = _draft(sheets, options, labels, options.inferred)
    if seen:
        logs = _change_logs(draft, options, labels, seen)
        has_hours = isinstance(draft.table.calendar, OpeningHours)
        # Among logs alone, what looked like gaps is none. Nor may a change be lost while closed.
        if len(logs) == len(labels) or (logs and has_hours):
            draft = _draft(sheets, options, labels, InferredOptions(change_logs=logs))
        if isinstance(calendar := draft.table.calendar, OpeningHours):
            draft.table.inferred |= InferredOptions(change_logs=logs, hours=calendar)
        else:
            draft.table.inferred |= InferredOptions(change_logs=logs, calendar=calendar)
        _recognise_codes_and_kinds(draft, options, labels, seen)

    table = draft.table
    states = _fill(draft, options, labels)
    table.notes += [note for sheet in sheets for note in sheet.notes]
    for name, label in labels.items():
        if unit := _unit(name, label, sheets):
            table.units[label] = unit
        missing = sum((sheet.states[name] for sheet in sheets), states[name])
        if missing:
            found = listing((f"{count:,} × {state}" for state, count in missing.most_common()), 3)
            remedy = " List a real one in data.not_missing." if states[name] else ""
            table.notes.append(f"{label}: read as missing: {found}.{remedy}")
    return table


def _draft(
    sheets: list[SheetColumns], options: Options, labels: dict[str, str], inferred: InferredOptions
) -> _Draft:
    """Lay out the rows. A resampled step that is still filling is no row yet."""
    table = Table(pd.DataFrame(columns=list(labels)), source=source_of(sheets))
    table.inferred, table.in_digits = inferred, sheets[0].in_digits
    for sheet in sheets:
        table.inferred |= sheet.inferred
    line = timeline(table, sheets, options)
    columns = SampledColumns(sheets, line)

    measured = [name for name, label in labels.items() if not options.is_known(label)]
    now = last_row = len(table.frame) - 1
    latest_time = line.times[line.rows == last_row].max()
    if len(measured) < len(labels):
        lasts = [columns[name].readings().only(slice(-1, None)) for name in measured]
        ends = [(last.rows[0], last.times[0]) for last in lasts if len(last.rows)]
        now, latest_time = max(ends, default=(now, latest_time))

    if not options.resample or table.step is None or now == 0:
        return _Draft(table, columns, now)
    clocked = (columns[name] for name in measured if labels[name] not in inferred.change_logs)
    if not resampling.is_still_open(clocked, latest_time, ticks(table.frame.index[[now]])[0]):
        return _Draft(table, columns, now)
    if now == last_row:
        line.rows[line.rows == now] = -1
        _drop_last_row(table, options)
    return _Draft(table, SampledColumns(sheets, line), now - 1)


def _drop_last_row(table: Table, options: Options) -> None:
    if not options.later:
        table.notes.append(f"The step to {table.frame.index[-1]} is not complete, and is left out.")
    table.frame = table.frame.iloc[:-1]
    table.starts = table.starts[table.starts < len(table.frame)]
    table.episodes = table.episodes and table.episodes[: len(table.starts)]


def _seen_samples(draft: _Draft, seen: SeenRows) -> Callable[[str], Sampled]:
    """Return a function from a column's name to its samples in the rows that are `seen`."""
    mask = seen(draft.table)
    count = int(mask.sum())
    is_prefix = mask[:count].all()

    def samples_of(name: str) -> Sampled:
        column = draft.columns[name]
        return column.only(
            slice(column.rows.searchsorted(count)) if is_prefix else mask[column.rows]
        )

    return samples_of


def _change_logs(
    draft: _Draft, options: Options, labels: dict[str, str], seen: SeenRows
) -> tuple[str, ...]:
    index = draft.table.frame.index
    if draft.table.step is None:  # without times, a blank says nothing about how long a value held
        return ()
    samples_of, logs = _seen_samples(draft, seen), {}
    for name, label in labels.items():
        early = samples_of(name).readings().only(slice(change_logs.EARLY))
        logs[label] = change_logs.Log(early.values, early.times)
    step = np.median(np.diff(ticks(index[:100]))) if len(index) > 1 else np.inf
    return change_logs.find_change_logs(logs, step, options)


def _recognise_codes_and_kinds(
    draft: _Draft, options: Options, labels: dict[str, str], seen: SeenRows
) -> None:
    """Settle each column's sentinels and, if it is to be averaged, its kind."""
    table, samples_of = draft.table, _seen_samples(draft, seen)
    names = {label: name for name, label in labels.items()}
    real = sentinels.listed_codes(options.not_missing)
    found, notes = sentinels.recognise(
        list(names), lambda label: samples_of(names[label]).readings(), real, table.inferred
    )
    table.inferred |= found
    table.notes += notes
    if logs := table.inferred.change_logs:
        table.notes.append(
            f"Logged only on change, so each value holds until the next: {listing(logs)}. To take "
            "columns as they are, list them in data.as_read."
        )

    angles: dict[str, float] = {}
    counters: tuple[str, ...] = ()
    for label, name in names.items() if options.resample else ():
        values = samples_of(name).values.copy()
        sentinels.blank_inferred(values, label, table.inferred, real)
        kind = resampling.recognise_kind(label, values[~np.isnan(values)], options)
        angles |= kind.angles
        counters += kind.counters
    table.inferred |= InferredOptions(angles=angles, counters=counters)


def _fill(draft: _Draft, options: Options, labels: dict[str, str]) -> dict[str, Counter[str]]:
    """Move the samples to their rows. Returns a count of the sentinels in each column."""
    table, size = draft.table, len(draft.table.frame)
    real = sentinels.listed_codes(options.not_missing)
    filled, states, repeats = {}, {}, 0
    for name, label in labels.items():
        if label in table.inferred.change_logs:
            draft.columns.drop_empty_cells(name)
        column = draft.columns.pop(name)
        states[name] = sentinels.blank_inferred(column.values, label, table.inferred, real)
        if label in table.inferred.change_logs:
            values = change_logs.held(column, size, _episode_starts(table))
        elif len(column.rows) == size and (np.diff(column.rows) == 1).all():
            values = column.values
        elif options.resample:
            column = column.readings()
            _refuse_sheets_that_clash(column, table)
            values = resampling.averaged(column, size, label, table.inferred)
        else:
            column = column.readings()
            _refuse_sheets_that_clash(column, table)
            values = _last_in_each_row(column, table)
            repeats = max(repeats, int(np.count_nonzero(np.diff(column.rows) == 0)))
        if not options.is_known(label):
            values[draft.now + 1 :] = np.nan
        filled[label] = values
    if repeats:
        table.notes.append(f"Repeated times, of which the last reading is kept: {repeats:,}.")
    table.frame = pd.DataFrame(filled, index=table.frame.index, copy=False)
    return states


def _episode_starts(table: Table) -> np.ndarray:
    if table.episodes is None:
        return table.starts[:1]
    episodes = np.array(table.episodes)
    return table.starts[np.r_[True, episodes[1:] != episodes[:-1]]]


def _last_in_each_row(column: Sampled, table: Table) -> np.ndarray:
    values = np.full(len(table.frame), np.nan)
    values[column.rows] = column.values
    clashes = np.count_nonzero(values[column.rows] != column.values)
    if clashes > MOST_CLASHES * (len(values) + _SHORT_TABLE):
        raise NeedsKey(
            f"{table.source}: {clashes:,} rows repeat a time with other readings. If they are "
            "separate recordings or machines, name the column that tells them apart in "
            "data.episode. If they are readings of the same sensors, set data.resample to average "
            "them.",
            "episode",
        )
    return values


def _refuse_sheets_that_clash(column: Sampled, table: Table) -> None:
    """Refuse sheets that give one column different readings at the same times."""
    from_two_sheets = np.diff(column.sheets) != 0
    if not from_two_sheets.any():
        return
    at_once = (np.diff(column.times) == 0) & (np.diff(column.rows) == 0)
    clashes = np.count_nonzero(from_two_sheets & at_once & (np.diff(column.values) != 0))
    if clashes > MOST_CLASHES * (len(np.unique(column.times)) + _SHORT_TABLE):
        raise DualFlowError(
            f"{table.source} repeat {clashes:,} times with other readings. If they are different "
            "sensors, give their columns different names. If they are separate recordings or "
            "machines, add a column that says which, and name it in data.episode. " + HIDE_IT
        )


def _unit(name: str, label: str, sheets: list[SheetColumns]) -> str | None:
    units = sorted({sheet.units[name] for sheet in sheets if name in sheet.units})
    if len({unit.casefold() for unit in units}) > 1:
        raise DualFlowError(
            f"{source_of(sheets)} give '{label}' in {' and '.join(units)}. Export them in one unit."
        )
    return units[0] if units else None
