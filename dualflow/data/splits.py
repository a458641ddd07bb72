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
        place, bounds = np.arange(len(kept)), [table.locate(t, "data.split") for t in data.split]
    else:
        place, total = np.cumsum(kept) - 1, kept.sum()
        bounds = [round(data.split[0] * total), round((data.split[0] + data.split[1]) * total)]
    parts = np.where(place >= bounds[1], Part.TEST, place >= bounds[0])
    return np.where(kept, parts, Part.EXCLUDED).astype(np.int8)


@dataclass(frozen=True)
class SeenRows:
    """A run's memory of its training and validation rows.

    Attributes:
        ends: the rows at which training and validation end.
        digest: of the readings up to there.
        landmarks: (row, hash of its readings) for a sample of the rows that are unlike any other.
        spans: the first and last time of each of the two parts, if the table has dates.
    """

    ends: tuple[int, int]
    digest: str
    landmarks: Sequence[tuple[int, int]]
    spans: Sequence[tuple[float, float]]

    @classmethod
    def remember(cls, table: Table, columns: Sequence[str], parts: np.ndarray) -> "SeenRows":
        train, val = (np.flatnonzero(parts == part) for part in (Part.TRAIN, Part.VAL))
        hashes, clock = _hashes(table, columns)[: val[-1] + 1], _clock(table)
        unique = np.flatnonzero(~pd.Series(hashes).duplicated(keep=False))
        rows = unique[:: len(unique) // _LANDMARKS + 1]
        spans = [(clock[r].min(), clock[r].max()) for r in (train, val) if clock is not None]
        return cls(
            (int(train[-1]) + 1, len(hashes)),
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
        row = np.arange(len(hashes))
        if hashlib.sha256(hashes[: self.ends[1]].data).hexdigest() == self.digest:
            return np.searchsorted(self.ends, row, "right")
        verdicts = []
        if self.spans and clock is not None:
            inside = [(clock >= first) & (clock <= last) for first, last in self.spans]
            verdicts.append(np.select(inside, [Part.TRAIN, Part.VAL], Part.TEST))
        if self.landmarks:
            rows, known = np.array(self.landmarks, np.int64).T
            match = pd.Index(known).get_indexer(pd.Index(hashes))
            found = np.flatnonzero(match >= 0)
            shift = found - rows[match[found]]
            agreed = np.flatnonzero(np.diff(shift) == 0)  # one match alone may be chance
            if len(agreed):
                nearest = (np.searchsorted(found[agreed], row, "right") - 1).clip(0)
                verdicts.append(np.searchsorted(self.ends, row - shift[agreed][nearest], "right"))
        return np.min(verdicts, 0) if verdicts else None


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
