"""Samples that arrive a few at a time, kept so that they can be read as one file."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from dualflow.data.table import Table
from dualflow.errors import DualFlowError
from dualflow.io.columns.sheet_columns import SheetColumns
from dualflow.io.columns.times import in_zone
from dualflow.io.files.formats import FRAME
from dualflow.io.options import Options
from dualflow.io.plain import plain_samples, plain_table
from dualflow.io.reading import Sources, read_sheets
from dualflow.io.rows.merging import merge

_BAD = np.inf  # stands for a bad reading of a tag that is logged on change, which ends its hold


@dataclass
class SampleLog:
    """The readings of some columns, by time. A later reading for the same time replaces the first.

    Attributes:
        samples: a column for each of `names`, NaN without a reading. It is indexed by the time or
            the row number, after the episode if there are episodes.
        is_timed: False if the rows have no times, and so simply follow one another.
    """

    options: Options
    names: tuple[str, ...]
    samples: pd.DataFrame = field(default_factory=pd.DataFrame)
    is_timed: bool = True

    def with_rows(self, source: Sources) -> "SampleLog":
        """Return a log with these rows as well. They may lack columns, and come late or twice."""
        if isinstance(source, pd.DataFrame):
            if not len(source):
                return self
            if (plain := plain_samples(source, self.options, self.names)) is not None:
                return self._joined(plain, isinstance(plain.index, pd.DatetimeIndex))
        log = self
        for sheet in read_sheets(source, self.options, self.names):
            log = log._joined(self._samples_of(sheet), sheet.times is not None)
        return log

    def table(self) -> Table:
        """Return what `read_table` gives for one file with all the samples."""
        samples, index = self.samples, self.samples.index
        if isinstance(index, pd.DatetimeIndex) and (
            table := plain_table(samples, self.options, self.names, (), False)
        ):
            return table
        table = merge([self._as_sheet()], self.options, {name: name for name in self.names})
        if not self.is_timed and index.nlevels == 1:
            table.frame.index += index[0]
        return table

    def drop_before(self, table: Table, row: int) -> None:
        """Forget the samples before a `row` of the log's `table`, which has no episodes."""
        start = self.samples.index.searchsorted(table.frame.index[row])
        for name in set(self.options.inferred.change_logs).intersection(self.names):
            earlier = self.samples[name].iloc[: start + 1].dropna()
            self.samples.loc[self.samples.index[start], name] = earlier.iloc[-1:].mean()
        self.samples = self.samples.iloc[start:]

    def before(self, time: object) -> "SampleLog":
        """Return a log without the samples from this time on."""
        return replace(self, samples=self.samples[_times_of(self.samples.index) < time])

    def _joined(self, new: pd.DataFrame, is_timed: bool) -> "SampleLog":
        """Return a log with the `new` samples laid over these."""
        old = self.samples
        if not is_timed:
            new = _numbered_after(old, new)
        new = self._in_the_configured_zone(new)
        if len(old):
            new = self._on_the_same_clock(new, is_timed)
            new = pd.concat([old, new])
        if not (new.index.is_monotonic_increasing and new.index.is_unique):
            levels = list(range(new.index.nlevels))
            new = new.groupby(level=levels, sort=len(levels) == 1).last()
        return replace(self, samples=new, is_timed=is_timed)

    def _in_the_configured_zone(self, new: pd.DataFrame) -> pd.DataFrame:
        """Return the `new` samples on the clock of `data.timezone`, if that is set.

        A time in the hour that comes twice is the second one if the first has another reading.
        """
        zone, times = self.options.timezone, _times_of(new.index)
        if not (zone and isinstance(times, pd.DatetimeIndex)):
            return new
        first = in_zone(times, zone, np.zeros(len(times), int), FRAME)
        if times.tz is not None or not len(self.samples):
            return _at_times(new, first)
        second = times.tz_localize(zone, ambiguous=np.zeros(len(times), bool))
        if first.equals(second):
            return _at_times(new, first)
        held = self.samples.reindex(_at_times(new, first).index).to_numpy()
        clashes = (abs(held - new.to_numpy()) > 0).any(1)
        return _at_times(new, first.where(~clashes, second))

    def _on_the_same_clock(self, new: pd.DataFrame, is_timed: bool) -> pd.DataFrame:
        """Return the `new` samples in the zone of the earlier ones, whose kind they must be of."""
        old_times, new_times = (_times_of(frame.index) for frame in (self.samples, new))
        kinds = [
            (isinstance(times, pd.DatetimeIndex), getattr(times, "tz", None) is None)
            for times in (old_times, new_times)
        ]
        same_keys = is_timed == self.is_timed and new.index.nlevels == self.samples.index.nlevels
        if kinds[0] != kinds[1] or not same_keys:
            raise DualFlowError(
                "The new rows and the history hold different kinds of time (dates with an offset, "
                "dates without, numbers, or none), or only one names an episode. Give them alike."
            )
        zone = getattr(old_times, "tz", None)
        return new if zone is None else new.tz_convert(zone, level=new.index.nlevels - 1)

    def _samples_of(self, sheet: SheetColumns) -> pd.DataFrame:
        """Return a sheet's readings as `samples`."""
        values = np.full((len(self.names), sheet.count), np.nan)
        for column, name in zip(values, self.names, strict=True):
            if name not in sheet.columns:
                continue
            readings, rows = sheet.columns[name]
            if name in self.options.inferred.change_logs:
                for bad in sheet.bad_rows[name] if rows is None else [rows]:
                    column[bad] = _BAD
            is_read = ~np.isnan(readings)
            column[is_read if rows is None else rows[is_read]] = readings[is_read]

        index = pd.RangeIndex(sheet.count) if sheet.times is None else sheet.times
        if sheet.episodes is not None:
            index = pd.MultiIndex.from_arrays([sheet.episodes, index])
        return pd.DataFrame(values.T, index, list(self.names))[_times_of(index).notna()]

    def _as_sheet(self) -> SheetColumns:
        index = self.samples.index
        sheet = SheetColumns(FRAME, list(self.names), len(index))
        sheet.times = _times_of(index) if self.is_timed else None
        if index.nlevels > 1:
            sheet.episodes = pd.Series(index.get_level_values(0))
        for name, values in zip(self.names, self.samples.to_numpy().T.copy(), strict=True):
            if name in self.options.inferred.change_logs:
                sheet.bad_rows[name].append(np.flatnonzero(values == _BAD))
                values[values == _BAD] = np.nan
            sheet.columns[name] = values, None
            sheet.spellings[name] = name
        return sheet


def _times_of(index: pd.Index) -> Any:
    return index.get_level_values(-1)


def _at_times(samples: pd.DataFrame, times: pd.Index) -> pd.DataFrame:
    """Return the samples with other times, in the same episodes."""
    if samples.index.nlevels == 1:
        return samples.set_axis(times)
    return samples.set_axis(pd.MultiIndex.from_arrays([samples.index.get_level_values(0), times]))


def _numbered_after(old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """Return `new` rows without times, numbered on from the `old` ones."""
    start = _times_of(old.index).max() + 1 if len(old) else 0
    return _at_times(new, pd.RangeIndex(start, start + len(new)))
