"""Times of samples to rows of a regular grid. Times are int64 microseconds throughout."""

import math

import numpy as np
import pandas as pd

SECOND = 1_000_000
HOUR = 3600 * SECOND
DAY = 24 * HOUR
JITTER = 0.25  # of a step
_EARLY = 500  # intervals that decide the step, so that later rows cannot change it
_ROUND_STEPS = np.concatenate(
    [
        np.outer([1, 10, 100, 1000, 10_000, 100_000], [1, 2, 2.5, 4, 5]).ravel(),
        np.outer([SECOND, 60 * SECOND], [1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30]).ravel(),
        HOUR * np.array([1, 2, 3, 4, 6, 8, 12]),
        DAY * np.array([1, 7, 365.25 / 12, 365.25 / 4, 365.25]),
    ]
).astype(np.int64)


def ticks(times: pd.Index) -> np.ndarray:
    """Microseconds, or millionths of a plain number."""
    if isinstance(times, pd.DatetimeIndex):
        return times.to_numpy("datetime64[us]").view(np.int64)
    return np.rint(times.to_numpy() * SECOND).astype(np.int64)


def round_step_above(interval: float) -> int:
    """Return the shortest round step, or whole number of days, of at least `interval`."""
    if interval > DAY:
        return math.ceil(interval / DAY) * DAY
    return int(_ROUND_STEPS[interval <= _ROUND_STEPS].min())


def round_step_below(interval: float) -> int:
    """Return the longest round step, up to a day, of at most `interval`."""
    return int(_ROUND_STEPS[min(interval, DAY) >= _ROUND_STEPS].max(initial=1))


def find_step(intervals: np.ndarray, series: int = 1) -> int | None:
    """The sampling step behind the intervals between samples, which come in time order."""
    early = intervals[intervals > 0][: _EARLY * series]
    if not len(early):
        return None
    usual, short = np.quantile(early, [0.5, 0.1], method="lower")
    for step in (usual, short):
        if np.mean(early % step == 0) > 0.9 and (step == usual or step * 20 >= usual):
            return int(step)
    single = early[abs(early / usual - 1) < 2 * JITTER]
    mean, doubt = single.mean(), 2 * JITTER / len(single)
    nearest = _ROUND_STEPS[np.argmin(abs(_ROUND_STEPS / mean - 1))]
    if abs(nearest / mean - 1) < 0.02 + doubt / 2:
        return int(nearest)
    return int(usual if abs(usual / mean - 1) < doubt else round(mean))


def is_uneven(times: np.ndarray) -> bool:
    """Return whether samples come when they will: over a quarter are not the usual time apart."""
    intervals = abs(np.diff(times))
    if not len(intervals):
        return False
    usual = np.quantile(intervals, 0.5, method="lower")
    return bool(np.mean(abs(intervals - usual) > 0.02 * usual) > 0.25)


def irregular(intervals: np.ndarray, step: int) -> bool:
    """Whether more than a few intervals are no whole number of steps, give or take jitter."""
    steps = intervals[intervals > 0] / step
    return bool(np.mean(abs(steps - np.rint(steps).clip(1)) > 1.2 * JITTER) > 0.1)


def _origin(times: np.ndarray, step: int) -> int:
    """A point of the grid that the first stamps of a stretch lie on or around."""
    first = int(times[0])
    late = (times[:50] - first + step // 2) % step - step // 2
    if np.mean(late == 0) > 0.6 or step >= DAY:
        return first
    centre = first + int(np.median(late))
    on_the_dot = (centre + step // 2) // step * step
    return on_the_dot if abs(on_the_dot - centre) < JITTER * step else centre


def place(
    times: np.ndarray,
    intervals: np.ndarray,
    parts: np.ndarray,
    step: int,
    max_gap: float,
    bins_from: int | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row of each sample, the grid time of each sample, and which samples begin a stretch.

    Readings are sorted by part, then time. Each goes to the first grid point at or after it, so no
    row holds a later reading, but one that is only slightly late keeps its own point. With
    `bins_from`, the grid passes through that time and nothing counts as slightly late.
    """
    begins = np.concatenate([[True], np.diff(parts) != 0])
    if bins_from is None:
        begins[1:] |= np.diff(times) / step > max_gap + 1.5
        first = np.flatnonzero(begins)
        origins = [_origin(stretch, step) for stretch in np.split(times, first[1:])]
        origin = np.repeat(origins, np.diff(first, append=len(times)))
        on_beat = (intervals <= 0) | (intervals > step // 2)
        due = times - np.where(on_beat, int(JITTER * step), 0)
        points = origin - (origin - due) // step * step
    else:
        points = bins_from - (bins_from - times) // step * step
        begins[1:] |= np.diff(points) // step > max_gap + 1
    advance = np.where(begins, 1, np.diff(points, prepend=points[0]) // step)
    return np.cumsum(advance) - 1, points, begins


def since_previous(times: np.ndarray, series: np.ndarray) -> np.ndarray:
    """The time since the previous sample of the same series; 0 for its first."""
    order = np.argsort(series, kind="stable")
    since = np.zeros_like(times)
    since[order[1:]] = np.where(np.diff(series[order]) == 0, np.diff(times[order]), 0)
    return since


def oldest_first(times: np.ndarray, series: np.ndarray) -> np.ndarray:
    """The order of recording: that of the file, reversed for series that run newest first."""
    backwards = np.bincount(series, np.sign(since_previous(times, series)))[series] < 0
    return np.concatenate([np.flatnonzero(~backwards), np.flatnonzero(backwards)[::-1]])


def clock_turns(times: np.ndarray, series: np.ndarray) -> np.ndarray:
    """How often summer time has ended before each sample, from local times in recording order.

    It shows as a step back to the start of an hour, early on a Sunday in spring or autumn.
    """
    since = since_previous(times, series)
    turns = np.zeros_like(times)
    sunday = (times + HOUR - 3 * DAY) % (7 * DAY) <= 5 * HOUR  # 23:00 on Saturday to 04:00
    back = sunday & (since <= -HOUR // 2) & (since >= -HOUR) & (times % HOUR < HOUR // 2)
    if back.any() and 4 * np.sum(since < 0) < np.sum(since > 0):
        for hour in np.unique(times[back] // HOUR):
            if np.datetime64(int(hour), "h").item().month in (3, 4, 9, 10, 11):
                turned = np.full(series.max() + 1, len(times))
                here = np.flatnonzero(back & (times // HOUR == hour))
                np.minimum.at(turned, series[here], here)
                after = (np.arange(len(times)) >= turned[series]) & (times // HOUR == hour)
                turns += after | (times // HOUR > hour)
    return turns
