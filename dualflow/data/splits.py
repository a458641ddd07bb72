"""Which rows train, validate and test, and how those rows are known again in a changed file."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pandas as pd

from dualflow.config import DataConfig
from dualflow.data.table import Table

_LANDMARKS = 2048


class Part(IntEnum):
    """What a row is for."""

    TRAIN = 0
    VAL = 1
    TEST = 2
    EXCLUDED = 3


def kept_rows(table: Table, data: DataConfig) -> np.ndarray:
    """A mask of the rows outside `data.exclude`."""
    kept = np.ones(len(table.frame), bool)
    for start, end in data.exclude:
        kept &= ~table.rows_between(start, end, "data.exclude")
    return kept


def split_rows(table: Table, data: DataConfig) -> np.ndarray:
    """The `Part` of each row. Shares count the rows that are not excluded."""
    kept = kept_rows(table, data)
    if len(data.split) == 2:
        val, test = (table.rows_between(time, None, "data.split") for time in data.split)
    else:
        place, total = np.cumsum(kept) - 1, kept.sum()
        val, test = (place >= round(share * total) for share in np.cumsum(data.split[:2]))
    parts = np.where(test, Part.TEST, val)
    return np.where(kept, parts, Part.EXCLUDED).astype(np.int8)


@dataclass(frozen=True)
class SeenRows:
    """A run's memory of its training and validation rows.

    Attributes:
        runs: (row, part) wherever the `Part` changes.
        count, digest: how many rows there are up to the last that was seen, and their hash.
        landmarks: (row, hash of its readings) for a sample of the rows that are unlike any other.
        spans: the first and last time of each of the two parts, if the table has dates.
    """

    runs: Sequence[tuple[int, int]]
    count: int
    digest: str
    landmarks: Sequence[tuple[int, int]]
    spans: Sequence[tuple[float, float]]

    @classmethod
    def remember(cls, table: Table, columns: Sequence[str], parts: np.ndarray) -> "SeenRows":
        train, val = (np.flatnonzero(parts == part) for part in (Part.TRAIN, Part.VAL))
        hashes, clock = _hashes(table, columns)[: max(train[-1], val[-1]) + 1], _clock(table)
        changes = np.flatnonzero(np.diff(parts, prepend=-1))
        unique = np.flatnonzero(~pd.Series(hashes).duplicated(keep=False))
        rows = unique[:: len(unique) // _LANDMARKS + 1]
        spans = [(clock[r].min(), clock[r].max()) for r in (train, val) if clock is not None]
        return cls(
            [*zip(changes.tolist(), parts[changes].tolist(), strict=True), (len(parts), Part.TEST)],
            len(hashes),
            hashlib.sha256(hashes.data).hexdigest(),
            list(zip(rows.tolist(), hashes[rows].tolist(), strict=True)),
            spans,
        )

    def recognise(self, table: Table, columns: Sequence[str]) -> np.ndarray | None:
        """The `Part` of each row of any table, or None if there is no way to tell.

        A row is a test row only if neither its time nor its place among known readings says that
        the run has seen it.
        """
        hashes, clock = _hashes(table, columns), _clock(table)
        places = self._places(hashes)
        verdicts = [] if places is None else [self._parts(places)]
        if hashlib.sha256(hashes[: self.count].data).hexdigest() == self.digest:
            same = self._parts(np.arange(len(hashes)))
            for verdict in verdicts:  # later rows may repeat seen ones
                np.copyto(
                    same[self.count :],
                    verdict[self.count :],
                    where=verdict[self.count :] < Part.TEST,
                )
            return same
        if self.spans and clock is not None:
            inside = [(clock >= first) & (clock <= last) for first, last in self.spans]
            verdicts.append(np.select(inside, [Part.TRAIN, Part.VAL], Part.TEST))
        return np.min(verdicts, 0) if verdicts else None

    def _parts(self, places: np.ndarray) -> np.ndarray:
        """The parts of these rows of the original table."""
        starts, parts = np.array(self.runs).T
        return parts[(np.searchsorted(starts, places, "right") - 1).clip(0)]

    def _places(self, hashes: np.ndarray) -> np.ndarray | None:
        """Each row's number in the original table, going by the landmarks around it."""
        rows, known = np.array(self.landmarks, np.int64).reshape(-1, 2).T
        match = pd.Index(known).get_indexer(pd.Index(hashes))
        found = np.flatnonzero(match >= 0)
        shift = found - rows[match[found]]
        agreed = np.flatnonzero(np.diff(shift) == 0)  # one match alone may be chance
        if not len(agreed):
            return None
        row, begins = np.arange(len(hashes)), found[agreed] - self.count // _LANDMARKS
        return row - shift[agreed][(np.searchsorted(begins, row, "right") - 1).clip(0)]


def _hashes(table: Table, columns: Sequence[str]) -> np.ndarray:
    """A number for each row's readings, blind to the last digits that parsers disagree on."""
    hashes = np.zeros(len(table.frame), np.int64)
    for name in columns:
        values = table.frame[name].to_numpy()
        bits = (values + 0.0).view(np.int64) + (1 << 19) >> 20
        hashes *= 0x2545F4914F6CDD1D
        hashes += np.where(np.isnan(values), 1, bits)
    return hashes


def _clock(table: Table) -> np.ndarray | None:
    """The seconds since 1970 of each row, if the table has dates."""
    index = table.frame.index
    if not isinstance(index, pd.DatetimeIndex):
        return None
    return index.to_numpy("datetime64[us]").astype(np.int64) / 1e6
