"""All that was recognised in a run's training and validation rows."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from dualflow.config import DataConfig
from dualflow.data.conditioning import historian, kinds
from dualflow.data.conditioning.upsets import Fences, Upsets
from dualflow.data.table import Table
from dualflow.errors import listing
from dualflow.stats.runs import readings, spans


@dataclass(frozen=True)
class Limit:
    """A floor and a ceiling, either of which may be None."""

    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Conditioning:
    """How a run takes any table. The defaults take it as it is.

    Attributes:
        interpolated: tag → the bend that rounding leaves in its straight stretches. A stored point
            is told from them by the next row, so such a tag is known one row late.
        held: targets whose repeated values are not labels.
        limits: what each tag rested on.
        gaps: the usual rows from one reading to the next, for each tag that skips rows.
        notes: what was set aside, and the key that overrules it.
    """

    interpolated: dict[str, float] = field(default_factory=dict)
    held: tuple[str, ...] = ()
    counters: tuple[str, ...] = ()
    angles: tuple[str, ...] = ()
    limits: dict[str, Limit] = field(default_factory=dict)
    gaps: dict[str, int] = field(default_factory=dict)
    fences: Fences = field(default_factory=Fences)
    notes: tuple[str, ...] = ()

    def apply(self, table: Table) -> Table:
        """The table with blanks for interpolated and held values. Readings stay in their rows."""
        frame, starts = table.frame, table.starts
        columns = {
            name: historian.stored_points(frame[name].to_numpy(), starts, tolerance)
            for name, tolerance in self.interpolated.items()
            if name in frame
        }
        columns |= {n: historian.new_values(frame[n].to_numpy()) for n in self.held if n in frame}
        return _with(table, columns)

    def with_rates(self, table: Table) -> Table:
        """The table with each counter's rise per row in its place, and a blank at each reset."""
        counts = {n: table.frame[n].to_numpy() for n in self.counters if n in table.frame}
        return _with(table, {name: kinds.rate(c, table.starts) for name, c in counts.items()})

    def upsets(self, table: Table) -> Upsets:
        """Shutdowns, zero runs and glitches, each judged from its own row and earlier ones."""
        return self.fences.find(table)

    def upsets_in_hindsight(self, table: Table, rows: np.ndarray) -> Upsets:
        """The upsets among the mask `rows`, with the run-down into each. Reads no other row."""
        found = Upsets(np.zeros(table.frame.shape, bool), np.zeros(len(rows), bool))
        table = _only(table, rows)
        count = len(table.frame)
        ends = count - np.r_[table.starts[1:], count][::-1]
        forward = self.fences.find(table, shoulders=True)
        backward = self.fences.find(Table(table.frame.iloc[::-1], ends), shoulders=True)
        for both, one, other in zip(found, forward, backward, strict=True):
            both[:count] = one | other[::-1]
        return found


def blanked(table: Table, cells: np.ndarray) -> Table:
    """The table with blanks in these cells. Untouched columns are shared, not copied."""
    frame, touched = table.frame, np.flatnonzero(cells.any(0)).tolist()
    columns = {
        frame.columns[at]: np.where(cells[:, at], np.nan, frame.iloc[:, at]) for at in touched
    }
    return _with(table, columns)


def recognise(
    table: Table, training: np.ndarray, validation: np.ndarray, data: DataConfig
) -> Conditioning:
    """Judge every column from these two masks of rows alone."""
    table = _only(table, training | validation)
    training, seen = training[: len(table.frame)], np.ones(len(table.frame), bool)
    labs = data.targets if data.horizon == 0 and isinstance(data.targets, tuple) else ()
    interpolated, held, counters, plain = {}, [], [], []
    angles = sorted(data.angles or table.inferred.angles)  # resampling has seen the finer samples
    for name, values in _columns(table).items():
        if data.as_read == ("all",) or name in data.as_read:
            continue
        _, read, steps = readings(values, table.starts)
        if not len(read):
            continue
        if kinds.is_counter(read, steps):
            counters.append(name)
            continue
        if data.angles is None and name not in angles and kinds.is_angle(read):
            angles.append(name)
        if name in data.known:  # a schedule means what it says, and its future is no leak
            continue
        if name not in angles:
            plain.append(name)
        if (tolerance := historian.straightness(values)) is not None:
            interpolated[name] = tolerance
        elif name in labs and historian.is_held(read):
            held.append(name)

    found = Conditioning(interpolated, tuple(held), tuple(counters), tuple(sorted(angles)))
    table = found.apply(table)
    found = replace(found, fences=Fences.fit(table, plain, training))
    upsets = found.upsets_in_hindsight(table, seen)
    limits, gaps = {}, {}
    for name, values in _columns(table).items():
        if (gap := _usual_gap(values)) > 1:
            gaps[name] = gap
        unusual = (
            upsets.cells[:, table.frame.columns.get_loc(name)] | upsets.rows | np.isnan(values)
        )
        if name in plain and (ends := kinds.resting_limits(values[~unusual])) != (None, None):
            limits[name] = Limit(*ends)
    found = replace(found, limits=limits, gaps=gaps)
    return replace(found, notes=_notes(found, table, upsets, data))


def _columns(table: Table) -> dict[str, np.ndarray]:
    """In the order of their names."""
    return {name: table.frame[name].to_numpy() for name in sorted(table.frame.columns)}


def _usual_gap(values: np.ndarray) -> int:
    rows = np.flatnonzero(~np.isnan(values))
    return int(np.median(np.diff(rows))) if 2 < len(rows) < len(values) else 1


def _notes(found: Conditioning, table: Table, upsets: Upsets, data: DataConfig) -> tuple[str, ...]:
    index, spells = table.frame.index, []
    for at in np.flatnonzero(upsets.cells.any(0)).tolist():
        name, column, cells = table.frame.columns[at], table.frame.iloc[:, at], upsets.cells[:, at]
        # The way into or out of a shutdown belongs to it.
        own = [(a, b) for a, b in spans(cells | upsets.rows) if not upsets.rows[a:b].any()]
        if own:
            (first, end), more = own[0], f", and {len(own) - 1} more" * (len(own) > 1)
            length = f" for {end - first:,} rows" * (end - first > 1)
            spell = column.to_numpy()[first:end]
            value = spell[np.nanargmax(abs(spell - column.median()))]
            spells.append(f"{name} ({value:.6g}{length} at {index[first]}{more})")
    shutdowns = [f"{index[first]} to {index[end - 1]}" for first, end in spans(upsets.rows)]
    kinds_found = {
        "Shutdowns, left out of training": shutdowns,
        "Drops to zero and absurd readings, left out of training": sorted(spells),
        "Interpolated, so only their stored points are read": list(found.interpolated),
        "Held between samples, so only their new values are labels": list(found.held),
        "Counters, judged by their rate": list(found.counters),
    }
    notes = [f"{what}: {listing(names)}." for what, names in kinds_found.items() if names]
    if notes:
        notes[-1] += " To take columns as they are, list them in data.as_read, or set it to all."
    if found.angles and data.angles is None:
        notes.append(f"Angles in degrees: {listing(found.angles)}. data.angles overrules this.")
    return tuple(notes)


def _only(table: Table, rows: np.ndarray) -> Table:
    """The table up to the last of these rows, with blanks in the others."""
    count = len(rows) - int(rows[::-1].argmax())
    frame, rows = table.frame.iloc[:count], rows[:count]
    if not rows.all():
        values = np.where(rows[:, None], frame.to_numpy(), np.nan)
        frame = pd.DataFrame(values, frame.index, frame.columns, copy=False)
    return replace(table, frame=frame, starts=table.starts[table.starts < count])


def _with(table: Table, columns: dict[str, np.ndarray]) -> Table:
    if not columns:
        return table
    frame = table.frame.copy(deep=False)
    for name, values in columns.items():
        frame[name] = values
    return replace(table, frame=frame)
