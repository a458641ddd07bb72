"""A time column as dates or as plain numbers."""

import re
from contextlib import suppress
from datetime import timedelta, timezone

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dualflow.config import DataConfig
from dualflow.data.numbers import decimal_mark, number, to_numbers
from dualflow.data.sheets import distinct
from dualflow.errors import DualFlowError

DATE = (
    r"(?:[a-z]{3,9},? )?(?:\d{1,4}[-/.年] ?\d{1,2}[-/.月] ?\d{1,4}[.日]?|"
    r"\d{1,4}\.?[- /]?[a-z]{3,9}\.?[- /,]*\d{1,4}|[a-z]{3,9}\.?[- /]\d{1,2}[- /,]+\d{2,4})"
)
CLOCK = r"(?P<h>\d{1,2}):(?P<m>\d\d)(?::(?P<s>\d\d(?:[.,]\d+)?))? ?(?:(?P<half>[ap])\.?m\.?)?"
_STAMP = (
    rf"^(?P<date>{DATE}|\d{{8}})(?:[ t_,:]+{CLOCK} ?(?P<utc>z|utc|gmt)?"
    r"(?:(?P<sign>[-+])(?P<oh>\d\d?):?(?P<om>\d\d)?)? ?(?:[a-z]{3,4}|\[.*\])?)?$"
)
_COMPACT = r"^((?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d)(?:[t _]?(\d\d)(\d\d)(\d\d)?)?(z?)$"
_ORDERS = {"year-first": "{y} {m} %d", "day-first": "%d {m} {y}", "month-first": "{m} %d {y}"}


def _days(
    dates: list[str], timed: bool, hint: str | None, where: str, stored: bool
) -> tuple[np.ndarray, str | None]:
    """Distinct dates as datetime64, and the one order of day, month and year that fits them."""
    text = pd.Series(dates, dtype="str").str.replace(
        r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", regex=True
    )
    text = text.str.replace(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*", "", regex=True)
    text = text.str.replace(r"([a-z]{3})[a-z]*", r" \1 ", regex=True)
    text = text.str.replace(r"[^a-z\d]+", " ", regex=True).str.strip()
    year = "%Y" if re.search(r"\d{4}", text[0]) else "%y"
    month = "%b" if re.search("[a-z]", text[0]) else "%m"
    read = {
        order: pd.to_datetime(text, format=pattern.format(y=year, m=month), errors="coerce")
        for order, pattern in _ORDERS.items()
    }
    fits = {order: days for order, days in read.items() if days.notna().all()}
    if not fits:
        odd = dates[int(max(read.values(), key=pd.Series.count).isna().argmax())]
        raise DualFlowError(
            f"{where}: '{odd}' is not a date in the form of the others. Write them all one way, "
            "or set data.time_format."
        )
    if "day-first" in fits and hint not in fits and (month == "%b" or "." in dates[0]):
        fits = {"day-first": fits["day-first"]}
    # Read the wrong way round, consecutive days lie months apart.
    spans = {order: days.max() - days.min() for order, days in fits.items()}
    best, *others = sorted(fits, key=spans.__getitem__)
    evident = all(spans[o] > 5 * spans[best] for o in others) and (timed or len(dates) > 12)
    if hint in fits and not (stored and evident):
        return fits[hint].to_numpy("datetime64[us]"), hint
    if others and not evident and not all(fits[o].equals(fits[best]) for o in others):
        raise DualFlowError(
            f"{where}: '{dates[0]}' can be read {' or '.join(fits)}. Set data.time_format to the "
            "right one of these."
        )
    return fits[best].to_numpy("datetime64[us]"), best if evident or not others else None


def parse_dates(
    cells: pa.Array, hint: str | None, where: str, stored: bool = False
) -> tuple[pd.DatetimeIndex, str | None]:
    """Dates with or without a time of day, NaT for other text, and the format that was found.

    Times with offsets come back on the clock of the earliest. A `stored` hint comes from
    another file, so it settles only what these cells leave open.
    """
    text = pc.utf8_trim_whitespace(cells)
    if hint and "%" in hint:
        try:
            times = pd.to_datetime(text.to_pandas(), format=hint, errors="coerce", utc="%z" in hint)
        except (ValueError, re.error) as error:
            raise DualFlowError(f"data.time_format: {error}. Write it like '%d.%m.%Y'.") from None
        if 2 * times.count() > len(text) - text.null_count:
            return pd.DatetimeIndex(times).as_unit("us"), hint
    with suppress(pa.ArrowInvalid):  # plain ISO, the usual case, needs none of what follows
        return pd.DatetimeIndex(pc.cast(text, pa.timestamp("us")).to_pandas()), None
    text = pc.replace_substring_regex(pc.utf8_lower(text), r"[\s\pZ]{2,}|[\xa0\x{202f}]", " ")
    if pc.any(pc.match_substring_regex(text[:10], _COMPACT)).as_py():
        text = pc.replace_substring_regex(text, _COMPACT, r"\1 \2:\3:\4\5")
        text = pc.replace_substring_regex(text, r"( :)?:(z?)$", r"\2")
    parts = pc.extract_regex(text, _STAMP)
    found = parts.is_valid().to_numpy(zero_copy_only=False)
    stamps = np.full(len(text), np.datetime64("NaT", "us"))
    if not found.any():
        return pd.DatetimeIndex(stamps), None
    parts = parts.drop_null()

    def has(part: str, value: str = "") -> np.ndarray:
        test = pc.equal if value else pc.not_equal
        return test(parts.field(part), value).to_numpy(zero_copy_only=False)

    def amount(part: str) -> np.ndarray:
        digits = pc.replace_substring(pc.utf8_lpad(parts.field(part), 1, "0"), ",", ".")
        return pc.cast(digits, pa.float64()).to_numpy()

    hours = np.where(has("half"), amount("h") % 12 + 12 * has("half", "p"), amount("h"))
    seconds = hours * 3600 + amount("m") * 60 + amount("s")
    offsets = np.where(has("sign", "-"), -60, 60) * (amount("oh") * 60 + amount("om"))
    dates = parts.field("date").dictionary_encode()
    days, order = _days(dates.dictionary.to_pylist(), np.ptp(seconds) > 0, hint, where, stored)
    moments = days[dates.indices.to_numpy()] + np.rint((seconds - offsets) * 1e6).astype("m8[us]")
    zoned = has("sign") | has("utc")
    valid = (seconds <= 86400) & (amount("m") < 60) & (abs(offsets) < 86400)
    valid &= zoned == (zoned.mean() >= 0.5)
    stamps[np.flatnonzero(found)[valid]] = moments[valid]
    index = pd.DatetimeIndex(stamps)
    if (zoned & valid).any():
        offset = timedelta(seconds=offsets[valid][moments[valid].argmin()])
        index = index.tz_localize("UTC").tz_convert(timezone(offset))
    return index, None if order == "year-first" else order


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
    cells: pa.Array, name: str, data: DataConfig, where: str, stored: bool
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
    times, found = parse_dates(text, data.time_format, where, stored)
    if numeric and not (found or mostly(_COMPACT)):
        values = to_numbers(text, decimal_mark(sample), where)[0]
        return _from_numbers(values[rows], name.lower(), data.timezone), None
    return times[rows], found


def in_zone(times: pd.DatetimeIndex, zone: str, series: np.ndarray, where: str) -> pd.DatetimeIndex:
    """Times on the clock of `zone`. Of a stamp that a series repeats, the first is summer time."""
    if times.tz is not None:
        return times.tz_convert(zone)
    clock = pd.Series(times)
    again = (clock <= clock.groupby(series).cummax().groupby(series).shift()).to_numpy()
    local = times.tz_localize(zone, ambiguous=~again, nonexistent="NaT")
    if local.hasnans:
        raise DualFlowError(
            f"{where}: the clocks of {zone} skip {times[local.isna()][0]}. Correct data.timezone "
            "or leave it out."
        )
    return local
