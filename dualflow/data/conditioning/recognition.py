"""Working out a table's `Conditioning` from the rows that training may see."""

from dataclasses import replace

import numpy as np

from dualflow.config import DataConfig
from dualflow.data.conditioning import historian, kinds, repeats
from dualflow.data.conditioning.recognised import Conditioning, Limit
from dualflow.data.conditioning.steps import read_steps
from dualflow.data.conditioning.upsets import Upsets, fit_fences
from dualflow.data.readings import Readings
from dualflow.data.table import Table
from dualflow.errors import listing
from dualflow.stats.runs import spans

_ROWS_FOR_HABITS = 2**16  # the latest, in which repeats are counted


def recognise(
    table: Table, training: np.ndarray, validation: np.ndarray, data: DataConfig
) -> Conditioning:
    """Return what each column is, judged from these two masks of rows alone."""
    table = table.blank_outside(training | validation)
    rows = len(table.frame)
    conditioning, measurements = _kinds(table, data)

    table = Readings.of(table, conditioning).table
    fences = fit_fences(table, measurements, training[:rows], data.known)
    conditioning = replace(conditioning, fences=fences)
    upsets = Readings.taken_as_is(table, conditioning).upsets_in_hindsight(np.ones(rows, bool))
    conditioning = replace(
        conditioning, limits=_limits(table, measurements, upsets), gaps=_usual_gaps(table)
    )
    conditioning = _with_repeats(conditioning, table, measurements, data.horizon)
    return replace(conditioning, notes=_notes(conditioning, table, upsets, data))


def _kinds(table: Table, data: DataConfig) -> tuple[Conditioning, list[str]]:
    """Return the counters, angles and made-up values, and the tags that are plain measurements."""
    lab_targets = data.targets if data.horizon == 0 and isinstance(data.targets, tuple) else ()
    angles = set(data.angles or table.inferred.angles)  # resampling has seen the finer samples
    interpolated = {}
    held = []
    counters = []
    measurements = []
    for name in sorted(table.frame.columns):
        values = table.frame[name].to_numpy()
        _, read, steps = read_steps(values, table.starts)
        if data.as_read == ("all",) or name in data.as_read or not len(read):
            continue
        if kinds.is_counter(read, steps):
            counters.append(name)
            continue
        if data.angles is None and kinds.is_angle(read):
            angles.add(name)
        if name in data.known:  # a schedule means what it says, and its future is no leak
            continue
        if name not in angles:
            measurements.append(name)
        tolerance = historian.interpolation_tolerance(values)
        if tolerance is not None:
            interpolated[name] = tolerance
        elif name in lab_targets and historian.is_held(read):
            held.append(name)
    found = Conditioning(
        interpolated=interpolated,
        held=tuple(held),
        counters=tuple(counters),
        rates=tuple(counters),
        angles=tuple(sorted(angles)),
    )
    return found, measurements


def _limits(table: Table, names: list[str], upsets: Upsets) -> dict[str, Limit]:
    """Return the floor or ceiling of each of these tags that rested on one in normal operation."""
    limits = {}
    for name in names:
        values = table.frame[name].to_numpy()
        is_upset = upsets.cells[:, table.frame.columns.get_loc(name)] | upsets.rows
        limit = Limit(*kinds.resting_limits(values[~is_upset & ~np.isnan(values)]))
        if limit != Limit():
            limits[name] = limit
    return limits


def _with_repeats(
    found: Conditioning, table: Table, names: list[str], horizon: int
) -> Conditioning:
    """Return what was `found`, with how each of these tags repeats its readings."""
    rests = {}
    frozen_after = {}
    for name in names:
        values = table.frame[name].to_numpy()[-_ROWS_FOR_HABITS:]
        limit = found.limits.get(name, Limit())
        if rest := repeats.resting_habit(values, limit, horizon):
            rests[name] = rest
        if rows := repeats.freezing_time(values, limit):
            frozen_after[name] = rows
    return replace(found, rests=rests, frozen_after=frozen_after)


def _usual_gaps(table: Table) -> dict[str, int]:
    """Return the median rows between readings, for each tag where that is more than one."""
    gaps = {}
    for name in sorted(table.frame.columns):
        rows = np.flatnonzero(table.frame[name].notna())
        if 2 < len(rows) < len(table.frame) and (gap := int(np.median(np.diff(rows)))) > 1:
            gaps[name] = gap
    return gaps


def _notes(found: Conditioning, table: Table, upsets: Upsets, data: DataConfig) -> tuple[str, ...]:
    """Return a sentence for each kind of thing that was recognised, with its columns."""
    index = table.frame.index
    shutdowns = [f"{index[first]} to {index[end - 1]}" for first, end in spans(upsets.rows)]
    lists = {
        "Shutdowns, left out of training": shutdowns,
        "Drops to zero and absurd readings, left out of training": _lone_upsets(table, upsets),
        "Interpolated, so only their stored points are read": list(found.interpolated),
        "Held between samples, so only their new values are labels": list(found.held),
        "Counters, taken as their rise per row": list(found.counters),
    }
    notes = [f"{heading}: {listing(names)}." for heading, names in lists.items() if names]
    if notes:
        notes[-1] += " To take columns as they are, list them in data.as_read, or set it to all."
    if found.angles and data.angles is None:
        notes.append(f"Angles in degrees: {listing(found.angles)}. data.angles overrules this.")
    return tuple(notes)


def _lone_upsets(table: Table, upsets: Upsets) -> list[str]:
    """Return a phrase for each tag that was upset outside a shutdown, with its first such spell."""
    phrases = []
    for at in np.flatnonzero(upsets.cells.any(0)).tolist():
        # The way into or out of a shutdown belongs to that shutdown.
        upset = spans(upsets.cells[:, at] | upsets.rows)
        spells = [(first, end) for first, end in upset if not upsets.rows[first:end].any()]
        if not spells:
            continue
        first, end = spells[0]
        column = table.frame.iloc[:, at]
        values = column.to_numpy()[first:end]
        oddest = values[np.nanargmax(abs(values - column.median()))]
        length = f" for {end - first:,} rows" if end - first > 1 else ""
        more = f", and {len(spells) - 1} more" if len(spells) > 1 else ""
        phrases.append(f"{column.name} ({oddest:.6g}{length} at {table.frame.index[first]}{more})")
    return sorted(phrases)
