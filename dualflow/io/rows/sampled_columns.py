"""Each column's samples from all sheets, in time order."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from dualflow.io.columns.sheet_columns import SheetColumns
from dualflow.io.rows.timeline import Timeline


class Sampled(NamedTuple):
    """The samples of one column.

    Attributes:
        values: NaN where a sample has no reading.
        rows: the row of the table that each belongs to.
        times: in ticks of the timeline.
        sheets: the number of the sheet that each came from.
    """

    values: np.ndarray
    rows: np.ndarray
    times: np.ndarray
    sheets: np.ndarray

    def only(self, chosen: np.ndarray | slice) -> "Sampled":
        return Sampled(*(part[chosen] for part in self))

    def readings(self) -> "Sampled":
        """Return the samples that have a reading."""
        blank = np.isnan(self.values)
        return self.only(~blank) if blank.any() else self


class _Order(NamedTuple):
    """Where a column's samples stand in its sheets, and the rest of their `Sampled`."""

    places: np.ndarray | slice
    rows: np.ndarray
    times: np.ndarray
    sheets: np.ndarray


class SampledColumns:
    """The columns of some sheets, on one timeline."""

    def __init__(self, sheets: list[SheetColumns], line: Timeline) -> None:
        self.sheets, self.line = sheets, line
        self._starts = np.cumsum([0, *(sheet.count for sheet in sheets)])
        self._wide_orders: dict[tuple[int, ...], _Order] = {}  # shared by columns of those sheets

    def __getitem__(self, name: str) -> Sampled:
        holders = tuple(at for at, sheet in enumerate(self.sheets) if name in sheet.columns)
        values, rows = zip(*(self.sheets[at].columns[name] for at in holders), strict=True)
        if any(part is not None for part in rows):
            order = self._order(holders, rows)
        elif (known := self._wide_orders.get(holders)) is not None:
            order = known
        else:
            order = self._wide_orders[holders] = self._order(holders, rows)
        joined = np.concatenate(values) if len(values) > 1 else values[0]
        return Sampled(joined[order.places], order.rows, order.times, order.sheets)

    def pop(self, name: str) -> Sampled:
        """Return a column and remove it from the sheets, so that it is not in memory twice."""
        column = self[name]
        for sheet in self.sheets:
            sheet.columns.pop(name, None)
        return column

    def drop_empty_cells(self, name: str) -> None:
        """Leave a column only the samples that were logged, whether good or bad."""
        for sheet in (sheet for sheet in self.sheets if name in sheet.columns):
            values, rows = sheet.columns[name]
            if rows is None:
                read = np.flatnonzero(~np.isnan(values))
                logged = np.unique(np.concatenate([read, *sheet.bad_rows[name]]))
                sheet.columns[name] = values[logged], logged

    def _order(self, holders: tuple[int, ...], rows: Iterable[np.ndarray | None]) -> _Order:
        """Return the order in time of a column's samples, given the sheets that hold it."""
        parts = [
            self._starts[at] + (np.arange(self.sheets[at].count) if own is None else own)
            for at, own in zip(holders, rows, strict=True)
        ]
        samples = np.concatenate(parts)
        places = np.flatnonzero(self.line.rows[samples] >= 0)
        places = places[np.argsort(self.line.sequence[samples[places]], kind="stable")]
        in_order = np.array_equal(places, np.arange(len(samples)))
        samples = samples[places]
        return _Order(
            slice(None) if in_order else places,
            self.line.rows[samples],
            self.line.times[samples],
            self._starts.searchsorted(samples, "right") - 1,
        )
