"""The samples of one or more sheets, merged into a table with one row per step."""

from collections import Counter
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from dualflow.config.reading import NeedsKey
from dualflow.data.settled import Settled
from dualflow.data.table import Table
from dualflow.errors import DualFlowError, listing
from dualflow.io.options import Options
from dualflow.io.readings import Readings
from dualflow.io.sentinels import blank, listed_codes, recognise
from dualflow.io.timeline import Timeline, timeline


def source_of(sheets: list[Readings]) -> str:
    """The files, as a message names them."""
    return listing(dict.fromkeys(sheet.source for sheet in sheets), 2)


def _take(name: str, sheets: list[Readings], line: Timeline) -> tuple[np.ndarray, np.ndarray]:
    """Remove a column from the sheets. Returns its readings in time order, and their rows."""
    found, start = [], 0
    for sheet in sheets:
        if name in sheet.columns:
            values, rows = sheet.columns.pop(name)
            found.append((values, start + (np.arange(len(values)) if rows is None else rows)))
        start += sheet.count
    values, samples = (np.concatenate(parts) for parts in zip(*found, strict=True))
    keep = np.flatnonzero(~np.isnan(values) & (line.rows[samples] >= 0))
    keep = keep[np.argsort(line.sequence[samples[keep]], kind="stable")]
    return values[keep], line.rows[samples[keep]]


def _fill(
    table: Table, sheets: list[Readings], line: Timeline, labels: dict[str, str], average: bool
) -> dict[str, np.ndarray]:
    """Move the readings to their rows. Of several in one step, keep the mean or the last."""
    size = len(table.frame)
    in_place = len(sheets) == 1 and np.array_equal(line.rows, np.arange(size))
    columns, repeats, clashes = {}, 0, 0.0
    for name, label in labels.items():
        if in_place and sheets[0].columns[name][1] is None:
            columns[label] = sheets[0].columns.pop(name)[0]
            continue
        values, rows = _take(name, sheets, line)
        columns[label] = column = np.full(size, np.nan)
        column[rows] = values
        if average:
            totals, counts = np.bincount(rows, values, size), np.bincount(rows, minlength=size)
            np.divide(totals, counts, out=column, where=counts > 1)
        else:
            repeats = max(repeats, int(np.count_nonzero(np.diff(rows) == 0)))
            clashes = max(clashes, np.count_nonzero(column[rows] != values) / (size + 12))
    if clashes > 0.2:
        raise NeedsKey(
            f"{table.source}: {repeats:,} rows repeat a time with other readings. If they are "
            "separate recordings or machines, name the column that tells them apart in "
            "data.episode; to average them, set data.resample.",
            "episode",
        )
    if repeats:
        table.notes.append(f"Repeated times, of which the last reading is kept: {repeats:,}.")
    return columns


def _blank_codes(
    table: Table,
    sheets: list[Readings],
    line: Timeline,
    labels: dict[str, str],
    options: Options,
    seen: Callable[[Table], np.ndarray] | None,
) -> None:
    """Blank the listed codes, then the sentinels, which the rows that are `seen` decide."""

    def blank_in(name: str, codes: Iterable[float]) -> None:
        for sheet in sheets:
            if name in sheet.columns:
                sheet.states[name].update(blank(sheet.columns[name][0], codes))

    def seen_readings(name: str) -> np.ndarray:
        found = [
            (s.columns[name], m) for s, m in zip(sheets, masks, strict=True) if name in s.columns
        ]
        return np.concatenate(
            [v[mask if rows is None else mask[rows]] for (v, rows), mask in found]
        )

    for name in labels:
        blank_in(name, listed_codes(options.missing))
    real = listed_codes(options.not_missing)
    if seen:
        samples = seen(table)[line.rows] & (line.rows >= 0)
        masks = np.split(samples, np.cumsum([sheet.count for sheet in sheets])[:-1])
        sentinels, notes = recognise(((labels[n], seen_readings(n)) for n in labels), real)
        table.settled |= Settled(sentinels=sentinels, calendar=table.calendar)
        table.notes += notes
    for name, label in labels.items():
        if codes := set(table.settled.sentinels.get(label, ())).difference(real):
            blank_in(name, sorted(codes))


def merge(
    sheets: list[Readings],
    options: Options,
    labels: dict[str, str],
    seen: Callable[[Table], np.ndarray] | None = None,
) -> Table:
    """A table of the sheets' columns that are keys of `labels`, each under its label.

    `seen` gives the rows from which training may learn, for a table that has only its times yet.
    """
    table = Table(pd.DataFrame(columns=list(labels)), source=source_of(sheets))
    table.settled, table.in_digits = options.settled, sheets[0].in_digits
    for sheet in sheets:
        table.settled |= sheet.settled
    line = timeline(table, sheets, options)
    _blank_codes(table, sheets, line, labels, options, seen)
    columns = _fill(table, sheets, line, labels, average=bool(options.resample))
    table.frame = pd.DataFrame(columns, index=table.frame.index, copy=False)
    table.notes += [note for sheet in sheets for note in sheet.notes]
    for name, label in labels.items():
        units = sorted({sheet.units[name] for sheet in sheets if name in sheet.units})
        if len({unit.casefold() for unit in units}) > 1:
            raise DualFlowError(
                f"{table.source} give '{label}' in {' and '.join(units)}. Export them in one unit."
            )
        table.units |= {label: units[0]} if units else {}
        if states := sum((sheet.states[name] for sheet in sheets), Counter[str]()):
            found = listing((f"{count:,} × {state}" for state, count in states.most_common()), 3)
            table.notes.append(f"{label}: read as missing: {found}.")
    return table
