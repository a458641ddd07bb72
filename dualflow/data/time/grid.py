"""Times of samples to rows of a regular grid. Times are int64 microseconds throughout."""

import math

import numpy as np
import pandas as pd

SECOND = 1_000_000
HOUR = 3600 * SECOND
DAY = 24 * HOUR
JITTER = 0.25  # of a step: how far a stamp may lie from its grid point and still belong to it
OFF_GRID = 1.2 * JITTER  # clearly more than jitter
_NEARLY_ALL = 0.9  # of the intervals must be whole steps; the rest are extra or displaced samples
CLOCK_ERROR = 0.02  # of a step, by which a logger's interval may miss its nominal one
_FIRST_STAMPS = 50  # that place the grid of a stretch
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
    """Return times as microseconds, or plain numbers as millionths."""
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
    """Return the sampling step behind the `intervals` between samples, which come in time order.

    They may be those of several `series`. It is None if there is no interval.
    """
    early = intervals[intervals > 0][: _EARLY * series]
    if not len(early):
        return None

    # Exact stamps: the usual interval or, if most samples are missing, a shorter one.
    usual, short = np.quantile(early, [0.5, 0.1], method="lower")
    for step in (usual, short):
        is_jitter = step * 20 < usual  # so short an interval is the stamps' resolution
        if np.mean(early % step == 0) > _NEARLY_ALL and not is_jitter:
            return int(step)

    # Jittered stamps: the mean of the single steps, or a round step within its uncertainty.
    single_steps = early[abs(early / usual - 1) < 2 * JITTER]
    mean = single_steps.mean()
    uncertainty = 2 * JITTER / len(single_steps)
    nearest_round = _ROUND_STEPS[np.argmin(abs(_ROUND_STEPS / mean - 1))]
    if abs(nearest_round / mean - 1) < CLOCK_ERROR + uncertainty / 2:
        return int(nearest_round)
    return int(usual if abs(usual / mean - 1) < uncertainty else round(mean))


def is_uneven(times: np.ndarray) -> bool:
    """Return whether samples come when they will: over a quarter are not the usual time apart."""
    intervals = abs(np.diff(times))
    if not len(intervals):
        return False
    usual = np.quantile(intervals, 0.5, method="lower")
    return bool(np.mean(abs(intervals - usual) > CLOCK_ERROR * usual) > 0.25)


def irregular(intervals: np.ndarray, step: int) -> bool:
    """Return whether many intervals are no whole number of steps, by clearly more than jitter."""
    steps = intervals[intervals > 0] / step
    is_off_grid = abs(steps - np.rint(steps).clip(1)) > OFF_GRID
    return bool(np.mean(is_off_grid) > 0.1)


def find_origin(times: np.ndarray, step: int) -> int:
    """Return a point of the grid that the first stamps of a stretch lie on or around.

    Where they jitter, it is a round time if one is near their centre.
    """
    first = int(times[0])
    lateness = (times[:_FIRST_STAMPS] - first + step // 2) % step - step // 2
    are_mostly_exact = np.mean(lateness == 0) > 0.6
    if are_mostly_exact or step >= DAY:
        return first
    centre = first + int(np.median(lateness))
    round_time = (centre + step // 2) // step * step
    return round_time if abs(round_time - centre) < JITTER * step else centre


def place(
    times: np.ndarray,
    intervals: np.ndarray,
    parts: np.ndarray,
    step: int,
    max_gap: float,
    bins_from: int | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each sample's row, its grid time, and whether it begins a stretch.

    Readings are sorted by part, then time. Each goes to the first grid point at or after it, so no
    row holds a later reading, but one that is only slightly late keeps its own point. With
    `bins_from`, the grid passes through that time and nothing counts as slightly late.
    """
    begins = np.concatenate([[True], np.diff(parts) != 0])
    if bins_from is None:
        begins[1:] |= np.diff(times) / step > max_gap + 1.5
        first = np.flatnonzero(begins)
        origins = [find_origin(stretch, step) for stretch in np.split(times, first[1:])]
        origin = np.repeat(origins, np.diff(first, append=len(times)))
        is_regular = (intervals <= 0) | (intervals > step // 2)  # and not an extra sample
        due = times - np.where(is_regular, int(JITTER * step), 0)
        points = origin - (origin - due) // step * step
    else:
        points = bins_from - (bins_from - times) // step * step
        begins[1:] |= np.diff(points) // step > max_gap + 1
    advance = np.where(begins, 1, np.diff(points, prepend=points[0]) // step)
    return np.cumsum(advance) - 1, points, begins


def since_previous(times: np.ndarray, series: np.ndarray) -> np.ndarray:
    """Return the time since the previous sample of the same series; 0 for its first."""
    order = np.argsort(series, kind="stable")
    since = np.zeros_like(times)
    since[order[1:]] = np.where(np.diff(series[order]) == 0, np.diff(times[order]), 0)
    return since


def oldest_first(times: np.ndarray, series: np.ndarray) -> np.ndarray:
    """Return the order of recording: the file's, reversed for series that run newest first."""
    backwards = np.bincount(series, np.sign(since_previous(times, series)))[series] < 0
    return np.concatenate([np.flatnonzero(~backwards), np.flatnonzero(backwards)[::-1]])


def clock_turns(times: np.ndarray, series: np.ndarray) -> np.ndarray:
    """Return how often summer time has ended before each sample.

    The `times` are local, and in the order of recording. The end of summer time shows as a step
    back to the start of an hour, early on a Sunday in spring or autumn.
    """
    since = since_previous(times, series)
    hours = times // HOUR
    turns = np.zeros_like(times)
    is_sunday_night = (times + HOUR - 3 * DAY) % (7 * DAY) <= 5 * HOUR  # 23:00 to 04:00
    steps_back = (since <= -HOUR // 2) & (since >= -HOUR) & (times % HOUR < HOUR // 2)
    is_turn = is_sunday_night & steps_back
    is_shuffled = 4 * np.sum(since < 0) >= np.sum(since > 0)
    if is_shuffled:
        return turns
    for hour in np.unique(hours[is_turn]):
        if np.datetime64(int(hour), "h").item().month not in (3, 4, 9, 10, 11):
            continue
        turned_at = np.full(series.max() + 1, len(times))  # each series' first sample after it
        samples = np.flatnonzero(is_turn & (hours == hour))
        np.minimum.at(turned_at, series[samples], samples)
        is_repeated_hour = (hours == hour) & (np.arange(len(times)) >= turned_at[series])
        turns += is_repeated_hour | (hours > hour)
    return turns
