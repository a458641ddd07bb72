"""What sensors and historians do to a plant's readings. The process itself stays as it was.

Each trouble rewrites a frame of readings, simulated or not, so the frame before it is the truth.
Rows are counted from 0, and a trouble without ``rows`` lasts to the end.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dualflow.errors import DualFlowError, suggest


class Trouble(ABC):
    """Something that stands between a process and its record."""

    @abstractmethod
    def spoil(self, frame: pd.DataFrame) -> None:
        """Rewrite ``frame`` in place."""


def record(truth: pd.DataFrame, troubles: Iterable[Trouble]) -> pd.DataFrame:
    """Return a copy of ``truth`` as it is recorded under these troubles, in their order."""
    frame = truth.copy()
    for trouble in troubles:
        trouble.spoil(frame)
    return frame


def _values(frame: pd.DataFrame, tag: str) -> np.ndarray:
    if tag not in frame:
        raise DualFlowError(f"No tag {tag!r} to spoil.{suggest(tag, map(str, frame.columns))}")
    return frame[tag].to_numpy(float, copy=True)


@dataclass(frozen=True)
class _Spell(Trouble):
    """A trouble of one tag, for ``rows`` rows from ``start``."""

    tag: str
    start: int
    rows: int | None = None

    def spoil(self, frame: pd.DataFrame) -> None:
        values = _values(frame, self.tag)
        spell = values[self.start :][: self.rows]
        spell[:] = self.readings(spell)
        frame[self.tag] = values

    @abstractmethod
    def readings(self, truth: np.ndarray) -> np.ndarray | float:
        """Return what is recorded during the spell."""


@dataclass(frozen=True)
class Outage(_Spell):
    """The tag is blank."""

    def readings(self, truth: np.ndarray) -> float:
        return np.nan


@dataclass(frozen=True)
class Stuck(_Spell):
    """The tag reads ``value``: 0 for a dead sensor, 9999 for a wild one."""

    value: float = 0.0

    def readings(self, truth: np.ndarray) -> float:
        return self.value


@dataclass(frozen=True)
class Frozen(_Spell):
    """The tag repeats the first reading of the spell."""

    def readings(self, truth: np.ndarray) -> np.ndarray:
        return truth[:1]


@dataclass(frozen=True)
class Bias(_Spell):
    """The tag reads ``gain * truth + offset``, in its own units."""

    offset: float = 0.0
    gain: float = 1.0

    def readings(self, truth: np.ndarray) -> np.ndarray:
        return self.gain * truth + self.offset


@dataclass(frozen=True)
class Shutdown(Trouble):
    """The ``tags``, or all of them, read 0 for ``rows`` rows, and take ``ramp`` rows each way.

    ``noise`` is what a sensor at rest still shows, as a share of the tag's standard deviation.
    """

    start: int
    rows: int
    tags: Sequence[str] | None = None
    ramp: int = 0
    noise: float = 0.0

    def spoil(self, frame: pd.DataFrame) -> None:
        row = np.arange(len(frame))
        rng = np.random.default_rng(self.start)
        away = np.maximum(self.start - row, row - (self.start + self.rows - 1))
        running = (away / (self.ramp + 1)).clip(0, 1)
        for tag in self.tags or list(frame.columns):
            values = _values(frame, tag)
            rest = self.noise * np.nanstd(values) * rng.standard_normal(len(row))
            frame[tag] = running * values + (1 - running) * rest


@dataclass(frozen=True)
class _Sampled(Trouble):
    """The tag is stored about once in ``every`` rows: up to ``jitter`` rows sooner or later."""

    tag: str
    every: int
    jitter: int = 0

    def stored(self, rows: int) -> np.ndarray:
        """Return the rows whose readings are stored."""
        slips = np.random.default_rng(self.every).integers(-self.jitter, self.jitter + 1, rows)
        stored = np.r_[0, np.maximum(self.every + slips, 1).cumsum()]
        return stored[stored < rows]

    def spoil(self, frame: pd.DataFrame) -> None:
        stored = self.stored(len(frame))
        points = pd.Series(_values(frame, self.tag)[stored], stored).reindex(range(len(frame)))
        frame[self.tag] = self.between(points).to_numpy()

    @abstractmethod
    def between(self, points: pd.Series) -> pd.Series:
        """Return what an export shows, given the stored points with blanks between them."""


@dataclass(frozen=True)
class Sparse(_Sampled):
    """Blank between samples."""

    def between(self, points: pd.Series) -> pd.Series:
        return points


@dataclass(frozen=True)
class Held(_Sampled):
    """Flat between samples, as lab values are exported."""

    def between(self, points: pd.Series) -> pd.Series:
        return points.ffill()


@dataclass(frozen=True)
class Interpolated(_Sampled):
    """Straight between stored points, and flat after the last.

    Applied to the first rows of the truth, it gives what a live export showed at that time.
    """

    def between(self, points: pd.Series) -> pd.Series:
        return points.interpolate()


@dataclass(frozen=True)
class Counter(Trouble):
    """A new column ``name`` that totals the tag ``of``, or counts hours, from 0 at each reset."""

    name: str
    of: str | None = None
    resets: Sequence[int] = ()

    def spoil(self, frame: pd.DataFrame) -> None:
        rate = np.ones(len(frame)) if self.of is None else _values(frame, self.of)
        since = np.isin(np.arange(len(frame)), self.resets).cumsum()
        frame[self.name] = pd.Series(rate / 12).groupby(since).cumsum().to_numpy()


@dataclass(frozen=True)
class Clipped(Trouble):
    """The tag rests on a floor or a ceiling, as rain or a valve does."""

    tag: str
    low: float = -np.inf
    high: float = np.inf

    def spoil(self, frame: pd.DataFrame) -> None:
        frame[self.tag] = _values(frame, self.tag).clip(self.low, self.high)


@dataclass(frozen=True)
class Switch(Trouble):
    """The tag reads 1 above ``level`` and 0 below."""

    tag: str
    level: float

    def spoil(self, frame: pd.DataFrame) -> None:
        frame[self.tag] = (_values(frame, self.tag) > self.level).astype(float)


@dataclass(frozen=True)
class Angle(Trouble):
    """The tag is a direction from 0 to 360: ``degrees`` per unit, and due north at ``north``."""

    tag: str
    north: float
    degrees: float

    def spoil(self, frame: pd.DataFrame) -> None:
        frame[self.tag] = (_values(frame, self.tag) - self.north) * self.degrees % 360
