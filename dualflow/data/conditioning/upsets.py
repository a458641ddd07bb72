"""Upsets: rare spells in which a tag, or the whole plant, reads nothing like its normal self.

A tag is upset while it is off, having dropped to zero, or wild, having leapt ten ranges away. A
flood or a spike is neither: it builds up, or stays within ten ranges. What recurs is a mode.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from dualflow.data.table import Table
from dualflow.data.windows.lags import DAY
from dualflow.stats.runs import latch, readings, run_starts, spans

LONE = 3  # more distinct readings than this on one side are behaviour, not glitches
FAR = 10  # times the range of all the others
FEWEST = 20 * LONE  # readings from which a tag's normal self is judged
FEWEST_LEVELS = 12  # a tag with fewer is a switch or a selector, for which zero is one more state
SAMPLE = 2**14  # readings
AT_ONCE = 2**22  # readings
PLANT_WIDE = 0.3  # the share of the tags that must be down in a shutdown


class Upsets(NamedTuple):
    """Masks over a table.

    Attributes:
        cells: (rows, columns of the frame) each judged from its own column alone.
        rows: (rows,) the shutdowns, in which much of the plant is down at once.
    """

    cells: np.ndarray
    rows: np.ndarray

    @property
    def mask(self) -> np.ndarray:
        """(rows, columns) every cell that is upset or lies in a shutdown."""
        return self.cells | self.rows[:, None]


class Fence(NamedTuple):
    """One tag's normal self. All but `sign` describe sign × reading, which is mostly positive.

    Attributes:
        low, floor: the low end of its normal readings, and half their range below that.
        jump: the size of step that one normal step in a hundred exceeds.
        zero: readings this near to zero are off; NaN if zero is one of its regular states.
        least, most: the ends of its range but for glitches; readings are wild far beyond them.
    """

    sign: float = 1.0
    low: float = np.nan
    floor: float = np.nan
    jump: float = np.nan
    zero: float = np.nan
    least: float = -np.inf
    most: float = np.inf


@dataclass(frozen=True)
class Fences:
    """The `Fence` of each of `names`, as the rows of `values`, and whether shutdowns are rare."""

    names: tuple[str, ...] = ()
    values: np.ndarray = field(default_factory=lambda: np.empty((0, len(Fence._fields))))
    shutdowns: bool = True

    @classmethod
    def fit(cls, table: Table, names: Sequence[str], training: np.ndarray) -> "Fences":
        """From a table that holds no test row. Only `training` rows say what is wild."""
        dated = isinstance(table.frame.index, pd.DatetimeIndex) and table.step_seconds
        day = DAY / dated if dated else np.nan
        fences = [_fence(table.frame[n].to_numpy(), table.starts, training, day) for n in names]
        fitted = cls(tuple(names), np.array(fences).reshape(-1, len(Fence._fields)))
        return replace(fitted, shutdowns=not is_mode(fitted.find(table).rows, day))

    def cells(self, table: Table, shoulders: bool = False) -> np.ndarray:
        """`Upsets.cells`, each judged from its own row and earlier ones.

        With `shoulders`, one lasts while the tag is about to climb steeply: that reads a row ahead.
        """
        cells = np.zeros(table.frame.shape, bool)
        for column, fence, rows, read, steps in self._suspects(table, sunk=False):
            cells[rows, column] = _off(read, steps, fence, shoulders) | _wild(read, steps, fence)
        return cells

    def calm(self, table: Table) -> bool:
        """Whether no reading here could be upset, whatever came before."""
        return all(next(self._suspects(table, sunk), None) is None for sunk in (False, True))

    def find(self, table: Table, shoulders: bool = False) -> Upsets:
        """The `cells`, and the shutdowns likewise."""
        cells, count = self.cells(table, shoulders), len(table.frame)
        down, fell, dead = np.zeros((3, count), np.int32)
        for _, fence, rows, read, steps in self._suspects(table, True) if self.shutdowns else ():
            off = _off(read, steps, fence, shoulders)
            sunk = off | (read < fence.floor)
            down[rows[sunk]] += 1
            dead[rows[off]] += 1
            fell[rows[off | (sunk & (steps < -fence.jump))]] += 1
        if not (fell >= 2).any():
            return Upsets(cells, np.zeros(count, bool))
        fences = Fence(*self.values.T)
        watched = table.frame.columns.isin(np.array(self.names)[~np.isnan(fences.low)])
        enough = np.maximum(PLANT_WIDE * table.frame.notna().to_numpy()[:, watched].sum(1), 2)
        low = latch(fell >= enough, down >= enough)
        lasting = np.convolve(low, np.ones(LONE + 1))[:count] > LONE  # a burst of noise does not
        return Upsets(cells, latch(lasting | (dead >= enough), low))

    def _suspects(
        self, table: Table, sunk: bool
    ) -> Iterator[tuple[int, Fence, np.ndarray, np.ndarray, np.ndarray]]:
        """The column, fence and signed `readings` of the few tags that may be off somewhere.

        With them come those that may be wild or, if asked, `sunk` below their floor.
        """
        if not (self.names and table.frame.size):
            return
        frame, fence = table.frame, Fence(*self.values.T)
        columns = _places(self.names, tuple(frame.columns.tolist()))
        if frame.size <= AT_ONCE:
            values = frame.to_numpy().T
            ranges = np.array([np.fmin.reduce(values, 1), np.fmax.reduce(values, 1)])
        else:  # as one array, a large table would be in memory twice
            values = [column.to_numpy() for _, column in frame.items()]  # type: ignore[assignment]
            ranges = np.array([(np.fmin.reduce(v), np.fmax.reduce(v)) for v in values]).T
        ends = fence.sign * ranges[:, columns]
        least, most, far = ends.min(0), ends.max(0), FAR * (fence.most - fence.least)
        odd = (
            least < fence.floor if sunk else (least < fence.least - far) | (most > fence.most + far)
        )
        for at in np.flatnonzero((columns >= 0) & (odd | (least <= fence.zero))):
            column, one = values[columns[at]], Fence(*self.values[at])
            if odd[at] or (abs(column) <= one.zero).any():
                rows, read, steps = readings(column, table.starts)
                yield columns[at], one, rows, one.sign * read, one.sign * steps


@lru_cache(maxsize=8)
def _places(names: tuple[str, ...], columns: tuple[str, ...]) -> np.ndarray:
    return pd.Index(columns).get_indexer(pd.Index(names))


def is_mode(state: np.ndarray, day: float = np.nan) -> bool:
    """Whether a state is a regular way of running: it recurs, and the rarer, the more often.

    So is one that comes every day or every week, however briefly; a `day` has so many places.
    """
    begins = np.flatnonzero(run_starts(state))
    visits, share = len(begins), state.sum() / max(len(state), 1)
    for cycle in day, 7 * day:
        due = max(3, len(state) / cycle - 2)
        if visits >= due and (abs(np.diff(begins) - cycle) <= 0.02 * cycle).mean() >= 0.75:
            return True
    return bool((visits >= 3 and share >= 0.25) or (visits >= 6 and visits * share >= 0.5))


def _off(read: np.ndarray, steps: np.ndarray, fence: Fence, shoulders: bool) -> np.ndarray:
    """From a drop to zero, or a second exact zero, until the tag has stopped climbing back."""
    near = abs(read) <= fence.zero
    if not near.any():
        return near
    dropped, size = near.copy(), abs(steps[near])
    dropped[near] = ~(size <= fence.jump) | ((read[near] == 0) & (size == 0))
    if not dropped.any():
        return dropped
    below = read < fence.low
    if shoulders:
        below |= np.r_[steps[1:] > fence.jump, False]
    return latch(dropped, near | ((steps > 0) & below))


def _wild(read: np.ndarray, steps: np.ndarray, fence: Fence) -> np.ndarray:
    """From a leap out of the tag's range, for as long as it stays far away."""
    span, middle = fence.most - fence.least, (fence.most + fence.least) / 2
    far = abs(read - middle) > (FAR + 0.5) * span
    return latch(far & (abs(read - steps - middle) < 1.5 * span), far) if far.any() else far


def _fence(values: np.ndarray, starts: np.ndarray, training: np.ndarray, day: float) -> Fence:
    rows, read, steps = readings(values, starts)
    if training[rows].sum() < FEWEST:
        return Fence()
    fence = Fence()
    if np.count_nonzero(np.diff(_sample(read))) + 1 >= FEWEST_LEVELS:
        sign = -1.0 if 2 * np.count_nonzero(read < 0) > np.count_nonzero(read) else 1.0
        read, steps = sign * read, sign * steps
        fence = _zero_fence(read, steps, day * len(read) / len(values))._replace(sign=sign)
    known = read[training[rows] & ~_off(read, steps, fence, True)]
    known.sort()
    levels = known[np.diff(known, prepend=np.nan) != 0]  # a stuck 9999 counts once, however long
    for candidates in (levels, known):
        if len(candidates) >= FEWEST and candidates[LONE] < candidates[-1 - LONE]:
            fenced = fence._replace(least=candidates[LONE], most=candidates[-1 - LONE])
            if not is_mode(_wild(read, steps, fenced)):
                return fenced
    return fence


def _zero_fence(read: np.ndarray, steps: np.ndarray, day: float) -> Fence:
    """A fence with a band around zero if the tag only ever jumps there, or with zero alone."""
    running = abs(read) > _quantiles(abs(read[read != 0]), 0.5)[0] / 10
    fence = _normal_self(read, steps, running)
    if fence.zero and read.min() >= fence.low / 2:
        return fence
    backward = _off(read[::-1], -np.roll(steps, -1)[::-1], fence, True)[::-1]
    spells = _off(read, steps, fence, True) | backward
    sinks = (read[~spells] < fence.low / 2).any()  # as a road does in a jam
    if not fence.zero or sinks or _walks(abs(read) <= fence.zero, steps, fence.jump):
        fence = _normal_self(read, steps, read != 0)._replace(zero=0.0)
    near = abs(read) <= fence.zero
    # No unrounded tag that passes through zero stays there by chance.
    passes = fence.low < 0 and (steps[~near] == 0).mean() < 0.01
    ordinary = not passes and fence.low <= 2 * fence.jump and _walks(near, steps, fence.jump)
    return fence._replace(zero=np.nan, floor=np.nan) if ordinary or is_mode(near, day) else fence


def _normal_self(read: np.ndarray, steps: np.ndarray, running: np.ndarray) -> Fence:
    """The running readings' range: the nearer of their outer percentiles and Tukey's fences."""
    first, lower, upper, last = _quantiles(read[running], 0.01, 0.25, 0.75, 0.99)
    reach = 1.5 * (upper - lower) or np.inf
    low, high = max(first, lower - reach), min(last, upper + reach)
    inside = running & (read >= low) & (read <= high)
    moves = abs(steps[1:][inside[1:] & inside[:-1]])
    moves = moves[moves > 0]
    jump = _quantiles(moves, 0.99)[0] if len(moves) else high - low
    floor = low - (high - low) / 2
    return Fence(1.0, low, floor, jump, max(low / 10, 0.0))


def _sample(values: np.ndarray) -> np.ndarray:
    """Evenly spaced values, sorted: enough for a percentile."""
    return np.sort(values[:: len(values) // SAMPLE + 1])


def _quantiles(values: np.ndarray, *shares: float) -> list[float]:
    sample = _sample(values)
    return [sample[round(share * (len(sample) - 1))] for share in shares]


def _walks(near: np.ndarray, steps: np.ndarray, jump: float) -> bool:
    """Whether some visit was both entered and left without a jump."""
    abrupt = np.r_[abs(steps) > jump, False]
    return not all(abrupt[first] or abrupt[end] for first, end in spans(near))
