"""Steps of less than a day that skip the same hours of every week, as a shop's nights.

Times and lengths are `grid.ticks`. An *ordinal* counts the steps of the open hours only.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from dualflow.data.time import grid
from dualflow.data.time.grid import DAY, HOUR, SECOND, ticks

_WEEK = 7 * DAY
_MONDAY = 4 * DAY  # the first one of 1970
_DAY_NAMES = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_LEAST_CLOSED = 0.1  # of the time: a closed Sunday is more, a nightly backup less
_SHORTEST_CLOSING = HOUR // 2  # anything shorter is missing rows
_MOST_SPANS = 28  # in a week; more are bursts of sampling, or chance
_SHOWS_WEEKDAYS = 18 * DAY  # from a Monday to the third Friday
_RARELY_OPEN = 0.2  # of the most often seen step's count, so that one late evening sets no hours
_FEWEST_CLOSINGS = 3
_MOSTLY_FILLED = 0.7  # of the rows are followed by the next open step; sparser ones show no hours
_MANY_CYCLES = 8  # outages do not hit the same hours so often
_MOSTLY_PUNCTUAL = 0.7  # of the closings, in fewer cycles, begin and end at the very step


class Span(NamedTuple):
    """The `first` and the `last` step of an opening, since Monday 00:00 on the local clock."""

    first: int
    last: int


@dataclass(frozen=True)
class OpeningHours:
    """A row every `step` within the `spans` of each week, and none between them."""

    step: int
    spans: tuple[Span, ...]

    @property
    def nominal(self) -> pd.Timedelta:
        """The length of a step while open."""
        return pd.Timedelta(microseconds=self.step)

    @property
    def rows_per_week(self) -> int:
        return sum((last - first) // self.step + 1 for first, last in self.spans)

    @property
    def rows_per_day(self) -> int:
        """The rows from a time of day to the same time on the next open day, as a rule."""
        rows = self._rows_between_days()
        return int(np.quantile(rows, 0.5, method="higher"))

    @property
    def has_like_days(self) -> bool:
        """Whether every open day has the same hours."""
        rows = self._rows_between_days()
        return bool(rows.min() == rows.max())

    def __str__(self) -> str:
        days_by_hours: dict[str, list[int]] = {}
        for day in range(7):
            hours = [_describe(span) for span in self.spans if span.first // DAY == day]
            if hours:
                days_by_hours.setdefault(" and ".join(hours), []).append(day)
        return "; ".join(f"{_name_days(days)} {hours}" for hours, days in days_by_hours.items())

    def place(self, times: pd.DatetimeIndex, binned: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the ordinal of each time's step, and a mask of the times that have one.

        A time belongs to a step that it is near or, if `binned`, to the one that it falls in.
        """
        return self._openings(times, 0).place(ticks(times), binned)

    def after(self, times: pd.DatetimeIndex, steps: np.ndarray) -> pd.DatetimeIndex:
        """Return the time `steps` open steps after each of `times`."""
        if not len(times):
            return times
        openings = self._openings(times, int(abs(steps).max()))
        ordinals, _ = openings.place(ticks(times), binned=False)
        return _dates(openings.times(ordinals + steps), times)

    def times(self, ordinals: np.ndarray, samples: pd.DatetimeIndex) -> np.ndarray:
        """Return the ticks of `ordinals` that count as those from `place` do for the `samples`."""
        return self._openings(samples, 0).times(ordinals)

    def _openings(self, times: pd.DatetimeIndex, steps: int) -> "_Openings":
        """Return every opening from some `steps` before these `times` to as many after them."""
        weeks = (ticks(times) - _MONDAY) // _WEEK
        margin = steps // self.rows_per_week + 2
        mondays = _MONDAY + _WEEK * np.arange(weeks.min() - margin, weeks.max() + margin + 1)
        firsts, lasts = (mondays[:, None, None] + np.array(self.spans)).reshape(-1, 2).T
        if times.tz:  # an opening in which the clock changes has an hour more or less
            summer = np.ones(len(firsts), bool)
            firsts = ticks(_dates(firsts).tz_localize(times.tz, summer, "shift_forward"))
            lasts = ticks(_dates(lasts).tz_localize(times.tz, ~summer, "shift_backward"))
        rows = ((lasts - firsts) // self.step + 1).clip(0)
        return _Openings(self.step, firsts, rows, np.cumsum(rows) - rows)

    def _rows_between_days(self) -> np.ndarray:
        """Return, for each step of the week, the rows since the last one at its time of day."""
        week = np.concatenate([np.arange(first, last + 1, self.step) for first, last in self.spans])
        times_of_day = np.tile(week % DAY, 2)
        rows_since = grid.since_previous(np.arange(len(times_of_day)), times_of_day)
        return rows_since[len(week) :]


class _Openings(NamedTuple):
    """Consecutive openings: the time of each one's first step, its rows, and its first ordinal."""

    step: int
    firsts: np.ndarray
    rows: np.ndarray
    ordinals: np.ndarray

    def place(self, times: np.ndarray, binned: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return what `OpeningHours.place` does."""
        lead = _lead(self.step, binned)
        opening = self.firsts.searchsorted(times + lead, "right") - 1
        row, rest = np.divmod(times + lead - self.firsts[opening], self.step)
        is_on_grid = binned | (abs(rest - lead) <= grid.OFF_GRID * self.step)
        return self.ordinals[opening] + row, is_on_grid & (row < self.rows[opening])

    def times(self, ordinals: np.ndarray) -> np.ndarray:
        """Return the time of each of these `ordinals`."""
        opening = self.ordinals.searchsorted(ordinals, "right") - 1
        return self.firsts[opening] + (ordinals - self.ordinals[opening]) * self.step


def find_opening_hours(
    times: pd.DatetimeIndex, episodes: np.ndarray, step: int, binned: bool
) -> OpeningHours | None:
    """Return the hours to which samples keep, or None if no hours are closed week after week.

    The samples are sorted by episode and time. The time between two episodes is no closing.
    """
    if not SECOND <= step < DAY or DAY % step:
        return None
    goes_on = np.diff(episodes) == 0
    intervals = np.diff(ticks(times))[goes_on]
    absent = intervals[intervals > 1.5 * step] - step
    if len(absent) < _FEWEST_CLOSINGS or absent.sum() < _LEAST_CLOSED * intervals.sum():
        return None

    # Count how often each step of the week has a sample. A short table shows only the day.
    clock = ticks(times.tz_localize(None)) - _MONDAY
    phase = 0 if binned else grid.find_origin(clock, step) % step
    steps = (clock - phase + _lead(step, binned)) // step
    cycle = _WEEK if np.ptp(clock) > _SHOWS_WEEKDAYS else DAY
    counts = np.bincount(np.unique(steps) % (cycle // step), minlength=cycle // step)
    is_open = np.tile(counts > _RARELY_OPEN * counts.max(), _WEEK // cycle)
    hours = OpeningHours(step, _spans(phase + step * np.flatnonzero(is_open), step))
    is_mostly_open = hours.rows_per_week * step > (1 - _LEAST_CLOSED) * _WEEK
    if is_mostly_open or not 0 < len(hours.spans) <= _MOST_SPANS:
        return None

    # Sparse samples leave some steps of the week empty by chance.
    ordinals, _ = hours.place(times, binned)
    advance = np.diff(ordinals)
    if np.sum(advance == 1) < _MOSTLY_FILLED * np.sum(advance > 0):
        return None

    # Outages can fall on the same hours a few times, but then they seldom begin and end alike.
    is_closing = goes_on & (np.diff(steps) > advance.clip(1))
    if is_closing.sum() < _FEWEST_CLOSINGS:
        return None
    is_punctual = np.mean(advance[is_closing] == 1) >= _MOSTLY_PUNCTUAL
    return hours if is_punctual or counts.max() >= _MANY_CYCLES else None


def _lead(step: int, binned: bool) -> int:
    """Return how long before a step the times begin that go to it."""
    return step - 1 if binned else step // 2


def _spans(steps: np.ndarray, step: int) -> tuple[Span, ...]:
    """Return the runs of these open `steps` of the week. The last may reach into the next week."""
    closed_after = np.diff(steps, append=steps[0] + _WEEK) - step
    is_last = closed_after >= _SHORTEST_CLOSING
    firsts, lasts = steps[np.roll(is_last, 1)], steps[is_last]
    if len(lasts) and lasts[0] < firsts[0]:
        lasts = np.append(lasts[1:], lasts[0] + _WEEK)
    return tuple(map(Span, firsts.tolist(), lasts.tolist()))


def _dates(times: np.ndarray, like: pd.DatetimeIndex | None = None) -> pd.DatetimeIndex:
    """Return ticks as dates, with the name and the zone of `like`."""
    dates = pd.DatetimeIndex(times.astype("datetime64[us]"))
    if like is None:
        return dates
    return (dates.tz_localize("UTC").tz_convert(like.tz) if like.tz else dates).rename(like.name)


def _describe(span: Span) -> str:
    """Return a span like "07:00–17:00", or like "06:00 to Fri 22:00" if it lasts a day or more."""
    first, last = (f"{pd.Timestamp(time, unit='us'):%H:%M}" for time in span)
    if span.last - span.first < DAY:
        return f"{first}–{last}"
    return f"{first} to {_DAY_NAMES[span.last // DAY % 7]} {last}"


def _name_days(days: list[int]) -> str:
    """Return days of the week, counted from Monday, like "Mon–Fri" or "Tue, Thu"."""
    names = [_DAY_NAMES[day] for day in days]
    is_run = len(days) > 2 and days[-1] - days[0] == len(days) - 1
    return f"{names[0]}–{names[-1]}" if is_run else ", ".join(names)
