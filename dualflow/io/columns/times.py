"""The time columns as dates or as plain numbers."""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta, timezone
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dualflow.config.reading import NeedsKey
from dualflow.data.time.dates import (
    CLOCK,
    PERIOD,
    YEARLESS,
    any_year,
    digit_date,
    parse_dates,
    run_on,
)
from dualflow.io.columns.date_parts import Part, TimeColumns, part_number
from dualflow.io.columns.numbers import decimal_mark, is_state, number, to_numbers
from dualflow.io.columns.time_columns import MINUTES_AND_SECONDS
from dualflow.io.files.sheets import Head, distinct, trimmed
from dualflow.io.options import Options

_ELAPSED = (
    r"^(?:(?P<d>\d+)(?: days?,? |\.))?(?P<h>\d+):(?P<m>[0-5]\d)(?::(?P<s>[0-5]\d(?:[.,]\d+)?))?$"
)
_ZONE = r" \(?(?P<zone>[A-Z]{3,4})\)?$"
_FOOTER = r"(?i)export|print|creat|rows|record"
_NO_YEAR = "The dates have no year, so one is made up. The days of the week may be wrong."


@dataclass(frozen=True)
class Times:
    """Each row's time, missing where it has none, and the format that the rows made evident."""

    index: pd.Index
    format: str | None = None
    notes: list[str] = field(default_factory=list)
    in_digits: bool = False


def _from_spreadsheet_days(days: np.ndarray) -> pd.DatetimeIndex:
    """Return day numbers as dates: in whole seconds, unless their digits show finer times."""
    seconds = (days - 25_569) * 86_400  # since 1970
    early = np.flatnonzero(~np.isnan(days))[:200]
    decimals = next((n for n in range(9) if (days[early].round(n) == days[early]).all()), 9)
    rounding = 86_400 * 10.0**-decimals  # seconds in the last digit
    if (abs(seconds[early] - np.rint(seconds[early])) <= max(rounding, 0.0005)).all():
        return pd.DatetimeIndex(np.rint(seconds).astype("datetime64[s]"))
    return pd.DatetimeIndex(np.rint(seconds * 1000).astype("datetime64[ms]"))


def _from_numbers(values: np.ndarray, name: str, zone: str | None) -> pd.Index:
    """Return epoch times and spreadsheet day numbers as dates, and other numbers as they are."""
    values = np.where(np.abs(values) < 5e18, values, np.nan)
    early = values[~np.isnan(values)][:50]
    first = np.median(early) if len(early) else 0
    for per_second in (1, 1e3, 1e6, 1e9):
        if 3e8 < first / per_second < 5e9:  # the years 1979 to 2128
            utc = pd.DatetimeIndex(np.rint(values * (1e6 / per_second)).astype("datetime64[us]"))
            return utc.tz_localize("UTC") if zone else utc

    # A spreadsheet's day numbers could as well be a count. Their name or their steps must tell.
    thirds = np.abs(early * 1000 - np.rint(early * 1000)) > 1e-4  # minutes are not round in days
    steps = set(np.abs(np.diff(early)).tolist())
    monthly = {30, 31} <= steps <= {0, 28, 29, 30, 31}
    fine = thirds.any() and max(steps, default=0) <= 7
    daily = max(steps, default=0) <= 366 and not re.search(r"[\W_]m?s(ec\w*)?\W*$", name)
    is_in_range = 25_000 < first < 75_000  # the years 1968 to 2105
    if is_in_range and daily and (fine or monthly or re.search("dat|stamp|^ds$", name)):
        return _from_spreadsheet_days(values)
    return pd.Index(np.where(np.abs(values) < 9e12, values, np.nan))  # millionths must fit int64


def _elapsed(text: pa.Array, rows: np.ndarray, where: str) -> pd.Index:
    """Return clock readings as seconds. Times of day count from the first midnight."""
    if pc.any(pc.match_substring_regex(text, r"(?i)\d ?[ap]\.?m|^\d+\.\d+\.\d+$")).as_py():
        dated = pc.binary_join_element_wise("1970-01-01", text, " ")
        seconds = (parse_dates(dated, None, where)[0] - pd.Timestamp(0)).total_seconds().to_numpy()
    else:
        parts = text.to_pandas().str.replace(",", ".").str.replace(r"(days?)\.", r"\1", regex=True)
        amounts = parts.str.extract(_ELAPSED).astype(float).fillna({"d": 0, "s": 0})
        seconds = amounts.to_numpy() @ [86_400, 3600, 60, 1]
    seconds = seconds[rows]
    return pd.Index(seconds if (seconds > 86_400).any() else run_on(seconds, 86_400))


def _set_apart(text: pa.Array, name: str) -> pa.Array | None:
    """Return dates written as numbers, such as 240305, with separators; None for other cells."""
    text = pc.replace_substring_regex(text, r"^(\d+)\.0$", r"\1")
    numeric = pc.match_substring_regex(text, r"^\d+(\.\d+)?$")
    width = pc.max(pc.utf8_length(text.filter(numeric))).as_py()
    if width in (6, 8):  # a leading zero may have been lost
        text = pc.if_else(numeric, pc.utf8_lpad(text, width, "0"), text)
    digits = text.filter(numeric)
    if not digit_date(name, digits[:50].to_pylist()):  # most numbers are no dates
        return None
    form = digit_date(name, digits.unique().to_pylist())
    return pc.replace_substring_regex(text, f"^(?:{form[0]})$", form[1]) if form else None


def _parse(cells: pa.Array, name: str, options: Options, where: str) -> Times:
    """Return one column as dates or numbers."""
    if pa.types.is_timestamp(cells.type):
        return Times(pd.DatetimeIndex(cells.to_pandas()))
    text, rows = distinct(cells)
    sample = [cell.strip().lower() for cell in text[:50].to_pylist() if re.search(r"\d", cell)]

    def mostly(pattern: str) -> bool:
        return 2 * sum(bool(re.match(pattern, cell)) for cell in sample) > len(sample)

    pattern = "%" in (options.time_format or "")
    dotted = mostly(r"\d\d?\.\d\d\.\d\d$") and any(".00" in cell for cell in sample)
    if not pattern and (dotted or mostly(rf"(?!{PERIOD}$)(\d+ days?,? |\d+\.)?\d*{CLOCK}$")):
        return Times(_elapsed(text, rows, where))
    if not pattern and mostly(MINUTES_AND_SECONDS):
        clock = pc.replace_substring_regex(text, f"^{MINUTES_AND_SECONDS}", r"0:\0")
        return Times(pd.Index(run_on(_elapsed(clock, rows, where).to_numpy(), 3600)))
    numeric = 2 * sum(number(cell) is not None for cell in sample) > len(sample)
    if numeric and not _fits(text, options):
        if (dates := _set_apart(text, name)) is None:
            values = to_numbers(text, decimal_mark(sample), where)[0]
            return Times(_from_numbers(values[rows], name, options.timezone))
        text = dates
    zones = pc.extract_regex(text, _ZONE).drop_null().field(0).unique() if options.timezone else []
    if len(zones) == 1 and str(zones[0]) not in {"UTC", "GMT"}:  # a label kept all year round
        text = pc.replace_substring_regex(text, _ZONE, "")
    times, found = parse_dates(text, options.time_format, where, options.later)
    return Times(
        times[rows], found, [_NO_YEAR] if mostly(YEARLESS) and not pattern else [], numeric
    )


def _fits(text: pa.Array, options: Options) -> bool:
    """Return whether the user's own pattern reads most of these cells."""
    if "%" not in (options.time_format or ""):
        return False
    with suppress(ValueError, re.error):
        read = pd.to_datetime(text.to_pandas(), format=options.time_format, errors="coerce")
        return 2 * read.count() > len(text)
    return True


def _amounts(cells: pa.Array, where: str) -> np.ndarray:
    """Return a part of a date as numbers. A few rows, such as a total, may hold something else."""
    text, rows = distinct(cells)
    words = text.to_pylist()
    values = np.array([part_number(word) for word in words], float)
    odd = np.isnan(values) & ~np.array([is_state(word) for word in words])
    if odd[rows].sum() > 2 + len(rows) / 100:
        raise NeedsKey(
            f"{where}: '{words[odd.argmax()]}' is not understood. Write the parts of the date as "
            "numbers, or set data.time to none for row numbers.",
            "time",
        )
    return values[rows]


def _dates_of(parts: dict[Part, np.ndarray]) -> pa.Array:
    """Return a year with its quarter, month, week or day, as ISO dates; zeros if there is none."""
    month = parts.get("month", 3 * parts.get("quarter", 1) - 2)
    day = parts.get("day", 1)
    year = parts.get("year", any_year(bool(np.any((month == 2) & (day == 29)))))
    year = np.where(year < 100, year + np.where(year < 69, 2000, 1900), year)
    month = 1 if "day" in parts and "month" not in parts else month
    known = ~np.isnan(year + month + day + parts.get("week", 0))
    months = np.where(known, (year - 1970) * 12 + month - 1, 0).astype(np.int64).astype("M8[M]")
    days = months.astype("M8[D]") + np.where(known, day - 1, 0).astype(np.int64)
    real = (
        (days.astype("M8[M]") == months) & (month >= 1) & (month <= 12)
        if "month" in parts
        else True
    )
    if "week" in parts:  # ISO weeks: the first holds 4 January
        monday = np.busday_offset(days + 3, 0, "backward", "Mon")
        days = monday + 7 * np.where(known, parts["week"] - 1, 0).astype(np.int64)
    if "year" not in parts and "month" in parts:
        days = (
            np.nan_to_num(run_on(np.where(known, days.astype(float), np.nan), 365))
            .astype(np.int64)
            .astype("M8[D]")
        )
    text = pc.cast(pa.array(days, mask=~known), pa.string())
    return pc.if_else(pa.array(real | ~known), text, "0000-00-00")


def _clock_of(hours: np.ndarray, minutes: Any = 0, seconds: Any = 0) -> pa.Array:
    """Return hours, minutes and seconds as text, such as 08:05:00."""
    whole = np.rint(60 * np.nan_to_num(hours) + np.nan_to_num(minutes))
    parts = [whole // 60, whole % 60, np.broadcast_to(np.nan_to_num(seconds), hours.shape)]
    text = [pc.cast(pa.array(part), pa.string()) for part in parts]
    padded = [pc.replace_substring_regex(part, r"^(\d)(\.|$)", r"0\1\2") for part in text]
    return pc.binary_join_element_wise(*padded, ":")


def _time_of_day(cells: pa.Array, where: str) -> pa.Array:
    """Return hours, numbers such as 1830 or 183000, or shares of a day, as clock readings."""
    text = trimmed(cells)
    numeric = pc.match_substring_regex(text, r"^(\d+|0\.\d{3,}|0\.\d)$")
    if 2 * numeric.true_count <= pc.not_equal(text, "").true_count:
        return text
    values = to_numbers(text, ".", where)[0]
    width = pc.max(pc.utf8_length(text.filter(numeric))).as_py()
    if np.nanmax(values) < 1:
        seconds = np.rint(values * 86_400)
        return _clock_of(seconds // 3600, seconds // 60 % 60, seconds % 60)
    values = values * (1 if width > 4 else 100 if width > 2 or np.nanmax(values) > 24 else 10_000)
    return _clock_of(values // 10_000, values // 100 % 100, values % 100)


def read_times(
    head: Head, columns: TimeColumns, cells: dict[int, pa.Array], options: Options
) -> Times:
    """Return the times from one column, from a date and a time of day, or from a date's parts."""
    names = [head.names[at] for at in columns.values()]
    where = f"{head.source}, column{'s' * bool(names[1:])} '{', '.join(names)}'"
    parts: dict[Part, np.ndarray] = {
        p: _amounts(cells[at], where) for p, at in columns.items() if p not in {"stamp", "clock"}
    }
    stamps = cells[columns["stamp"]] if "stamp" in columns else _dates_of(parts)
    if "clock" in columns or "hour" in columns:
        if "clock" in columns:
            clock = _time_of_day(cells[columns["clock"]], where)
        else:
            clock = _clock_of(parts["hour"], parts.get("minute", 0), parts.get("second", 0))
        dates = pc.replace_substring_regex(trimmed(stamps), r"[ T]00:00(:00)?[.0]*$", "")
        dates = pc.ascii_rtrim_whitespace(_set_apart(dates, names[0]) or dates)
        alone = trimmed(cells[columns["clock"]]) if "clock" in columns else ""
        joined = pc.binary_join_element_wise(dates, clock, " ")
        stamps = pc.if_else(pc.equal(dates, ""), alone, joined)
    times = _parse(stamps, names[0].lower(), options, where)
    index = times.index
    odd = trimmed(stamps.filter(pa.array(index.isna())))
    odd = odd.filter(pc.match_substring_regex(odd, r"^\W*\d|\d:\d" if index.notna().any() else "."))
    odd = odd.filter(pc.invert(pc.match_substring_regex(odd, _FOOTER)))
    if len(odd):
        raise NeedsKey(
            f"{where}: '{odd[0]}' is not a time in the form of the others, or in a known one. "
            "Correct it, or give its pattern in data.time_format, such as '%d.%m.%Y %H:%M'. "
            "data.time names another column, or none for row numbers.",
            "time_format",
        )
    yearless = "stamp" not in columns and "year" not in columns
    name = names[0] or None if "stamp" in columns else "time"
    return replace(times, index=index.rename(name), notes=[_NO_YEAR] if yearless else times.notes)


def in_zone(times: pd.DatetimeIndex, zone: str, series: np.ndarray, where: str) -> pd.DatetimeIndex:
    """Return times on the clock of `zone`. Of a stamp that repeats, the first is summer time."""
    if times.tz is not None:
        return times.tz_convert(zone)
    clock = pd.Series(times)
    again = (clock <= clock.groupby(series).cummax().groupby(series).shift()).to_numpy()
    local = times.tz_localize(zone, ambiguous=~again, nonexistent="NaT")
    if local.hasnans:
        raise NeedsKey(
            f"{where}: the clocks of {zone} skip {times[local.isna()][0]}. Correct data.timezone "
            "or leave it out.",
            "timezone",
        )
    return local


def zone_name(times: pd.DatetimeIndex) -> str:
    """Return the clock of these times, as `tz_convert` takes it: Europe/Berlin, or UTC+01:00."""
    return getattr(times.tz, "key", None) or str(timezone(times[0].utcoffset() or timedelta()))
