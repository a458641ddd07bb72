"""A time column as dates or as plain numbers."""

import re
from datetime import timedelta, timezone

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dualflow.config.reading import NeedsKey
from dualflow.data.dates import CLOCK, COMPACT, parse_dates
from dualflow.io.numbers import decimal_mark, number, to_numbers
from dualflow.io.options import Options
from dualflow.io.sheets import distinct


def _from_numbers(values: np.ndarray, name: str, zone: str | None) -> pd.Index:
    """Epoch times and spreadsheet day numbers as dates; other numbers as they are."""
    values = np.where(np.abs(values) < 5e18, values, np.nan)
    early = values[~np.isnan(values)][:50]
    first = np.median(early) if len(early) else 0
    for per_second in (1, 1e3, 1e6, 1e9):
        if 3e8 < first / per_second < 5e9:
            utc = pd.DatetimeIndex(np.rint(values * (1e6 / per_second)).astype("datetime64[us]"))
            return utc.tz_localize("UTC") if zone else utc
    thirds = np.abs(early * 1000 - np.rint(early * 1000)) > 1e-4  # minutes are not round in days
    daily = np.all(np.abs(np.diff(early)) <= 7) and not re.search(r"[\W_]m?s(ec\w*)?\W*$", name)
    if 25_000 < first < 75_000 and daily and (thirds.any() or re.search("dat|stamp", name)):
        return pd.DatetimeIndex(np.rint((values - 25_569) * 86_400).astype("datetime64[s]"))
    return pd.Index(np.where(np.abs(values) < 9e12, values, np.nan))  # millionths must fit int64


def parse_times(
    cells: pa.Array, name: str, options: Options, where: str
) -> tuple[pd.Index, str | None]:
    """The column `name` as dates or numbers, missing where it holds neither, and its format."""
    if pa.types.is_timestamp(cells.type):
        return pd.DatetimeIndex(cells.to_pandas()), None
    text, rows = distinct(cells)
    sample = [cell.strip().lower() for cell in text[:50].to_pylist() if re.search(r"\d", cell)]

    def mostly(pattern: str) -> bool:
        return 2 * sum(bool(re.fullmatch(pattern, cell)) for cell in sample) > len(sample)

    if mostly(CLOCK):  # times of day alone: seconds from the first midnight
        dated = pc.binary_join_element_wise("1970-01-01", text, " ")
        seconds = (parse_dates(dated, None, where)[0][rows] - pd.Timestamp(0)).total_seconds()
        jumps = pd.Series(seconds).ffill().diff().fillna(0)
        return seconds - 86_400 * np.rint(jumps / 86_400).cumsum().to_numpy(), None
    numeric = 2 * sum(number(cell) is not None for cell in sample) > len(sample)
    times, found = parse_dates(text, options.time_format, where, options.later)
    if numeric and not (found or mostly(COMPACT)):
        values = to_numbers(text, decimal_mark(sample), where)[0]
        return _from_numbers(values[rows], name.lower(), options.timezone), None
    return times[rows], found


def in_zone(times: pd.DatetimeIndex, zone: str, series: np.ndarray, where: str) -> pd.DatetimeIndex:
    """Times on the clock of `zone`. Of a stamp that a series repeats, the first is summer time."""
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
    """The clock of these times, as `tz_convert` takes it: Europe/Berlin, or UTC+01:00."""
    return getattr(times.tz, "key", None) or str(timezone(times[0].utcoffset() or timedelta()))
