"""The seasons that a table may have: those that the user names, or that its rows suggest."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dualflow.data.time.calendar import Calendar
from dualflow.data.time.clock import Season
from dualflow.data.time.durations import DAY, WEEK, YEAR, duration
from dualflow.data.time.opening_hours import OpeningHours
from dualflow.data.windows.samples import Samples
from dualflow.errors import DualFlowError
from dualflow.model.linear.fit import spaced

_FEWEST_CYCLES = 2  # in the training rows: one to read, and one to forecast from it
# In a profile: about a week of days or a month of weeks, after which habits have changed.
_MOST_CYCLES_OF_SHORTEST, _MOST_CYCLES_OF_OTHERS = 8, 4
_MOST_ROWS_IN_YEAR = 366  # with finer rows, a year's profile would need too long a history

# For a table without dates.
_EVIDENT_RISE = 0.2  # in the autocorrelation, from its lowest so far, that suggests a season
_NEAR_BEST = 0.8  # of the highest rise, so that a period wins over its multiples
_MOST_ROWS, _MOST_TARGETS = 32_768, 64  # bound the time
_FEWEST_LAGS = 8
_CLIP = 4  # standard deviations, so that no spike makes a season


class _Period(NamedTuple):
    """The length of a season. It has no `seconds` if it is not tied to the clock."""

    rows: int
    seconds: float | None


def named_seasons(
    texts: Sequence[str], step: float | None, calendar: Calendar | OpeningHours | None, stretch: int
) -> tuple[Season, ...]:
    """Return the seasons in `model.seasons`, the shortest first.

    `step` is in seconds, given dates, and `stretch` is the usual number of unbroken training rows.
    """
    periods = []
    for text in texts:
        rows, seconds = duration(text, step, "model.seasons")
        if seconds and step:
            rows = _rows_in(seconds, step, calendar)
        if rows < 2:
            raise DualFlowError(
                f"model.seasons: {text} is under two rows long. Name a longer season."
            )
        periods.append(_Period(round(rows), seconds))
    periods.sort(key=lambda period: (period.rows, period.seconds or 0))
    distinct = {period.rows: period for period in periods}  # of two as long, the clock's stays
    return _with_profiles(list(distinct.values()), stretch)


def likely_seasons(
    train: Samples, step: float | None, calendar: Calendar | OpeningHours | None, stretch: int
) -> tuple[Season, ...]:
    """Return those of the day, the week and the year that the training rows hold twice.

    If there is none, as without dates, it is the period that the readings suggest, if any.
    """
    periods = []
    if step:
        days_differ = isinstance(calendar, OpeningHours) and not calendar.has_like_days
        for seconds in (WEEK, YEAR) if days_differ else (DAY, WEEK, YEAR):
            rows = _rows_in(seconds, step, calendar)
            if 2 <= rows <= train.rows.sum() / _FEWEST_CYCLES:
                periods.append(_Period(round(rows), seconds))
    if not periods and (repeat := _repeats_after(train)):
        periods.append(_Period(repeat, None))
    return _with_profiles(periods, stretch)


def _rows_in(seconds: float, step: float, calendar: Calendar | OpeningHours | None) -> float:
    """Return the rows in a season. Business days and opening hours have fewer than the clock."""
    rows = seconds / step
    if isinstance(calendar, OpeningHours):
        if seconds >= WEEK:
            return seconds / WEEK * calendar.rows_per_week
        return seconds / DAY * calendar.rows_per_day if seconds >= DAY else rows
    if seconds >= WEEK and calendar and calendar.skips_days:
        return rows * (calendar.weekmask.count("1") / 7)
    return rows


def _with_profiles(periods: list[_Period], stretch: int) -> tuple[Season, ...]:
    """Return a season for each period, with a mean profile over as many cycles as a stretch holds.

    The shortest season also reads its last cycle alone. One that is too long gets only the clock.
    """
    seasons = []
    for at, (rows, seconds) in enumerate(periods):
        held = 2 ** int(np.log2(max(1, stretch / rows)))
        if at == 0:
            cycles = tuple(sorted({1, min(held, _MOST_CYCLES_OF_SHORTEST)}))
        else:
            cycles = (min(held, _MOST_CYCLES_OF_OTHERS),)
        is_fine_year = seconds == YEAR and rows > _MOST_ROWS_IN_YEAR
        if stretch < _FEWEST_CYCLES * rows or is_fine_year:
            cycles = ()
        seasons.append(Season(rows, seconds, cycles))
    return tuple(seasons)


def _repeats_after(train: Samples) -> int | None:
    """Return the rows after which the targets repeat themselves, or None if they do not.

    It is the first peak at which their mean autocorrelation has risen nearly as far as it ever
    does.
    """
    readings = train.series.readings.numpy()
    rows = np.flatnonzero(train.rows)[-_MOST_ROWS:]
    values = readings[rows[:, None], spaced(readings.shape[1], _MOST_TARGETS).numpy()]
    values = np.nan_to_num(values).clip(-_CLIP, _CLIP)
    lags = len(values) // (_FEWEST_CYCLES + 1)
    if lags < _FEWEST_LAGS:
        return None

    spectrum = abs(np.fft.rfft(values - values.mean(0), 2 * len(values), 0)) ** 2
    pairs = len(values) - np.arange(lags)
    covariance = np.fft.irfft(spectrum, axis=0)[:lags] / pairs[:, None]
    correlation = (covariance / (covariance[:1] + 1e-12)).mean(1)
    rise = correlation - np.minimum.accumulate(correlation)
    if rise.max() < _EVIDENT_RISE:
        return None
    high = np.flatnonzero(rise >= _NEAR_BEST * rise.max())
    first_peak = np.split(high, np.flatnonzero(np.diff(high) > 1) + 1)[0]
    return int(first_peak[correlation[first_peak].argmax()])
