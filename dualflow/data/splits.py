"""Which rows train, validate and test, and how those rows are known again in a changed file."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pandas as pd

from dualflow.config import DataConfig
from dualflow.data.table import Table

_LANDMARKS = 2048  # about so many are kept: 32 KB, and one in every few hundred rows of a long file
# Coarse or smooth readings repeat a few rows by chance. A match takes so many landmarks in turn,
# which span so many rows.
_FEWEST_AGREEING, _SHORTEST_MATCH = 3, 8


class Part(IntEnum):
    """What a row is for."""

    TRAIN = 0
    VAL = 1
    TEST = 2
    EXCLUDED = 3


def kept_rows(table: Table, data: DataConfig) -> np.ndarray:
    """Return a mask of the rows outside `data.exclude`."""
    kept = np.ones(len(table.frame), bool)
    for start, end in data.exclude:
        kept &= ~table.rows_between(start, end, "data.exclude")
    return kept


def split_rows(table: Table, data: DataConfig) -> np.ndarray:
    """Return the `Part` of each row. Shares count the rows that are not excluded."""
    kept = kept_rows(table, data)
    if len(data.split) == 2:
        val, test = (table.rows_between(time, None, "data.split") for time in data.split)
    else:
        place = np.cumsum(kept) - 1
        total = kept.sum()
        val, test = (place >= round(share * total) for share in np.cumsum(data.split[:2]))
    parts = np.where(test, Part.TEST, val)
    return np.where(kept, parts, Part.EXCLUDED).astype(np.int8)


@dataclass(frozen=True)
class SeenRows:
    """A run's memory of its training and validation rows.

    Attributes:
        runs: (row, part) wherever the `Part` changes, and last at the end of the table.
        count, digest: how many rows there are up to the last that was seen, and their hash.
        spans: the first and last time of each of the two parts, if the table has dates.
    """

    runs: list[tuple[int, int]]
    count: int
    digest: str
    spans: list[tuple[float, float]]

    @classmethod
    def remember(
        cls, table: Table, columns: Sequence[str], parts: np.ndarray
    ) -> tuple["SeenRows", np.ndarray]:
        """Return the memory of this table, and its landmarks.

        A landmark is the number and the hash of a row that is unlike any other. Shape (count, 2).
        """
        train, val = (np.flatnonzero(parts == part) for part in (Part.TRAIN, Part.VAL))
        hashes = _hashes(table, columns)[: max(train[-1], val[-1]) + 1]
        changes = np.flatnonzero(np.diff(parts, prepend=-1))
        runs = [(int(row), int(parts[row])) for row in changes] + [(len(parts), int(Part.TEST))]
        clock = _clock(table)
        spans = [(clock[r].min(), clock[r].max()) for r in (train, val) if clock is not None]
        seen = cls(runs, len(hashes), hashlib.sha256(hashes.data).hexdigest(), spans)

        unique = np.flatnonzero(~pd.Series(hashes).duplicated(keep=False))
        marked = unique[:: len(unique) // _LANDMARKS + 1]
        return seen, np.c_[marked, hashes[marked]]

    def recognise(
        self, table: Table, columns: Sequence[str], landmarks: np.ndarray | None
    ) -> np.ndarray | None:
        """Return the `Part` of each row of any table, or None if there is no way to tell.

        A row is a test row only if neither its time nor its place among known readings says that
        the run has seen it.
        """
        hashes = _hashes(table, columns)
        clock = _clock(table)
        places = None if landmarks is None else self._places(hashes, landmarks)
        verdicts = [] if places is None else [self._parts(places)]
        if hashlib.sha256(hashes[: self.count].data).hexdigest() == self.digest:
            parts = self._parts(np.arange(len(hashes)))
            trained_rows = self.runs[-1][0]
            if verdicts and len(hashes) != trained_rows:  # new rows may repeat seen ones
                repeats = (np.arange(len(hashes)) >= self.count) & (verdicts[0] < Part.TEST)
                parts[repeats] = verdicts[0][repeats]
            return parts
        if self.spans and clock is not None:
            inside = [(clock >= first) & (clock <= last) for first, last in self.spans]
            verdicts.append(np.select(inside, [Part.TRAIN, Part.VAL], Part.TEST))
        return np.min(verdicts, 0) if verdicts else None

    def _parts(self, places: np.ndarray) -> np.ndarray:
        """Return the parts of these rows of the original table."""
        starts, parts = np.array(self.runs).T
        return parts[(np.searchsorted(starts, places, "right") - 1).clip(0)]

    def _places(self, hashes: np.ndarray, landmarks: np.ndarray) -> np.ndarray | None:
        """Return each row's number in the original table, going by the landmarks around it."""
        original_rows, known = landmarks.T
        match = pd.Index(known).get_indexer(pd.Index(hashes))
        found = np.flatnonzero(match >= 0)
        if not len(found):
            return None

        # Group the landmarks that follow one another and have all moved by as many rows.
        shifts = found - original_rows[match[found]]
        firsts = np.flatnonzero(np.r_[True, np.diff(shifts) != 0])
        lasts = np.r_[firsts[1:], len(found)] - 1
        enough = lasts - firsts + 1 >= _FEWEST_AGREEING
        long = found[lasts] - found[firsts] + 1 >= _SHORTEST_MATCH
        firsts = firsts[enough & long]
        if not len(firsts):
            return None

        rows = np.arange(len(hashes))
        begins = found[firsts] - self.count // _LANDMARKS
        group = (np.searchsorted(begins, rows, "right") - 1).clip(0)
        return rows - shifts[firsts][group]


def _hashes(table: Table, columns: Sequence[str]) -> np.ndarray:
    """Return a hash of each row's readings, blind to the last digits, where parsers differ."""
    hashes = np.zeros(len(table.frame), np.int64)
    for name in columns:
        values = table.frame[name].to_numpy()
        bits = (values + 0.0).view(np.int64)  # adding zero turns −0 into 0
        bits = (bits + (1 << 19)) >> 20  # rounded to about ten significant digits
        hashes *= 0x2545F4914F6CDD1D  # an odd multiplier that mixes well (xorshift*)
        hashes += np.where(np.isnan(values), 1, bits)
    return hashes


def _clock(table: Table) -> np.ndarray | None:
    """Return the seconds since 1970 of each row, if the table has dates."""
    index = table.frame.index
    if not isinstance(index, pd.DatetimeIndex):
        return None
    return index.to_numpy("datetime64[us]").astype(np.int64) / 1e6
