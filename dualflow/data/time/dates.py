"""Dates from text."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dualflow.config.reading import NeedsKey

DATE = (
    r"(?:[a-z]{3,9},? )?(?:\d{1,4}[-/.年] ?\d{1,2}[-/.月] ?\d{1,4}[.日]?|"
    r"\d{1,4} \d\d? (?:\d{4}|\d\d?)|\d{4}_\d\d_\d\d|"
    r"\d{1,4}\.?[- /]?[a-z]{3,9}\.?[- /,]*\d{1,4}|[a-z]{3,9}\.?[- /]\d{1,2}[- /,]+\d{2,4})"
)
CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]\.?m\.?)?"
_YEAR, _MONTH = r"(?:1[6-9]|2[01])\d\d", r"(?:0[1-9]|1[0-2])"
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTH_NAME = rf"(?:{'|'.join(MONTHS)})[a-z]*\.?"
_OF_MONTH, _HOUR = r"(?:0[1-9]|[12]\d|3[01])", r"(?:[01]\d|2[0-4])"
_OF_YEAR = r"(?:00[1-9]|0[1-9]\d|[12]\d\d|3[0-5]\d|36[0-6])"
_DAY = rf"(?:1[89]|20)\d\d{_MONTH}{_OF_MONTH}"
COMPACT = (  # dates that look like numbers
    rf"(?:{_DAY}(?:{_HOUR}(?:[0-5]\d){{0,2}})?|(?:1[89]|20)\d\d\.?{_MONTH}|"
    rf"{_MONTH}\.{_YEAR})$"
)
SHORT_DATE_NAMES = "dat[eu]|yymmdd|ddmmyy"
_DIGIT_DATES = (  # the column's name, the form of all its cells, and that form set apart
    ("week|^kw|wk$", rf"({_YEAR})(0[1-9]|[1-4]\d|5[0-3])", r"\1w\2"),
    ("", COMPACT, r"\0"),
    ("dat[eu]|day|doy|ddd", rf"({_YEAR})({_OF_YEAR})", r"\1-\2"),
    ("time|stamp|dat|yymm", rf"2[1-9]{_MONTH}{_OF_MONTH}{_HOUR}(?:[0-5]\d){{1,2}}", r"20\0"),
    (SHORT_DATE_NAMES, rf"([0-3]\d)({_OF_MONTH})({_YEAR})", r"\1/\2/\3"),
    (SHORT_DATE_NAMES, rf"(\d\d)({_OF_MONTH})(\d\d)({_HOUR})?", r"\1/\2/\3 \4"),
)
PERIOD = (  # months, quarters, weeks and days of the year
    rf"(?:{_YEAR}(?:[-/ _:]?[mqw]|[-/_年])\d\d?月?|{_YEAR}(?::{_MONTH}|-{_OF_YEAR})|"
    rf"(?:\d\d?[-/]|(?:q[1-4]|[1-4]q)[-/ ]?){_YEAR}|"
    rf"{MONTH_NAME}[- /,']*(?:{_YEAR}|\d\d)|{_YEAR}[- /]{MONTH_NAME})"
)
YEARLESS = rf"(\d\d?[-/.]\d\d?\.?|{MONTH_NAME} +\d\d?|\d\d?[- ]{MONTH_NAME}) +(\d\d?:\d\d)"
_STAMP = (
    rf"^(?P<date>{DATE}|\d{{8}})(?:(?:[ t_,:]+| ?- ?)(?P<h>\d{{1,2}})(?:[:.h]?(?P<m>\d\d)"
    r"(?:[:.]?(?P<s>\d\d(?:[.,:]\d+)?))?)?h? ?(?:(?P<half>[ap])\.?m\.?)? ?(?P<utc>z|utc|gmt)?"
    r"(?:(?P<sign>[-+])(?P<oh>\d\d?):?(?P<om>\d\d)?)? ?(?:\(?(?P<zone>[a-z]{3,4})\)?|\[.*\])?)?$"
)
_REWRITES = {
    rf"^({_DAY})(\d{{2,6}}z?)$": r"\1 \2",
    r"^(\d{4}.\d\d.\d\d)[- t_](\d\d)[-_](\d\d)$": r"\1 \2:\3",
    r"^(.{8,}[- t_]\d\d)[-_](\d\d)[-_](\d\d)$": r"\1:\2:\3",
    r"^(?:[a-z]{3} )?([a-z]{3} \d\d?) (\d\d:.*) (\d{4})$": r"\1 \3 \2",  # as C and Java print
    rf"^({CLOCK}),? ({DATE})$": r"\2 \1",
    r"^(\d{4}-\d\d-\d\d[^/]*)/(?:\d{4}-|p).*": r"\1",  # a period is read as its start
    rf"^(.*\d) (?:-|–|to) (?:{DATE})(?:\D.*)?$": r"\1",
    r"^(.*\d:\d\d) [-–] \d\d?:\d\d$": r"\1",
}
# Hours ahead of UTC. A name in `_SHARED` counts only beside its partner for the other season.
_ZONES = {
    "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2, "mez": 1, "mesz": 2, "eet": 2, "eest": 3,
    "msk": 3, "awst": 8, "jst": 9, "kst": 9, "acst": 9.5, "acdt": 10.5, "aest": 10, "aedt": 11,
    "nzst": 12, "nzdt": 13, "nst": -3.5, "ndt": -2.5, "ast": -4, "adt": -3, "est": -5, "edt": -4,
    "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "akst": -9, "akdt": -8,
    "hst": -10, "ist": 1,
}  # fmt: skip
_SHARED = {"cst", "ast", "ist"}
_SEASONAL = (
    "Europe/London Europe/Berlin Europe/Helsinki America/New_York America/Chicago America/Denver "
    "America/Los_Angeles America/Anchorage America/Halifax America/St_Johns America/Santiago "
    "Australia/Sydney Australia/Adelaide Pacific/Auckland Asia/Jerusalem"
)
_CLEARLY = 5  # times as long or as uneven; swapping day and month gives about 30
_ORDERS = {"year-first": "{y} {m} %d", "day-first": "%d {m} {y}", "month-first": "{m} %d {y}"}


def any_year(leap: bool) -> int:
    """Return the year that stands in for dates without one."""
    return 2000 if leap else 2001


def run_on(values: np.ndarray, cycle: float) -> np.ndarray:
    """Return values that start again after each `cycle`, like times of day, as if they went on."""
    jumps = pd.Series(values).ffill().diff().fillna(0).to_numpy()
    return values - cycle * np.rint(jumps / cycle).cumsum()


def digit_date(name: str, digits: list[str]) -> tuple[str, str] | None:
    """Return the pattern of dates written as bare digits, and a replacement with separators.

    Only the column's name tells 240305 from a count.
    """
    forms = (form for form in _DIGIT_DATES if digits and re.search(form[0], name.lower()))
    return next((f[1:] for f in forms if all(re.fullmatch(f[1], cell) for cell in digits)), None)


def _period_start(cell: str | None) -> str | None:
    """Return the first day of a month, quarter or ISO week, and any other text as it is."""
    if not cell or not re.fullmatch(f"{PERIOD}|{COMPACT}", cell) or re.fullmatch(r"\d{7,}", cell):
        return cell
    numbers = sorted(re.findall(r"\d{1,4}", cell), key=len)
    year = int(numbers[-1])
    first = int(numbers[0])
    if year <= 99:
        year += 2000 if year < 69 else 1900  # as POSIX has it
    with suppress(ValueError):
        if name := re.search("[a-z]{3}", cell):
            return str(date(year, MONTHS.index(name[0]) + 1, 1))
        if len(numbers[0]) == 3:
            return str(date(year, 1, 1) + timedelta(first - 1))
        if "w" in cell:
            return str(date.fromisocalendar(year, first, 1))
        return str(date(year, 3 * first - 2 if "q" in cell else first, 1))
    return cell


def period_named(text: str, hint: str | None) -> pd.DateOffset | None:
    """Return the length of the day, week, month or quarter that `text` names as a whole.

    None if it has a time of day. `hint` is the file's `time_format`.
    """
    text = " ".join(text.lower().split())
    if _is_period(text):
        months = 3 if "q" in text else 1
        return pd.DateOffset(weeks=1) if "w" in text else pd.DateOffset(months=months)
    if re.fullmatch(rf"{_YEAR}-{_OF_YEAR}|{DATE}|\d{{8}}", text):
        return pd.DateOffset(days=1)
    if hint and "%" in hint and not re.search("%[HIXTRcs]", hint):
        with suppress(ValueError):
            datetime.strptime(text, hint)
            return pd.DateOffset(days=1)
    return None


def _is_period(text: str) -> bool:
    """Return whether `text` names a week, a month or a quarter."""
    is_day_of_year = re.fullmatch(f"{_YEAR}-{_OF_YEAR}", text)
    return not is_day_of_year and _period_start(text) != text


def _shows(text: pa.Array, pattern: str) -> bool:
    """Return whether any of the first few cells matches a pattern."""
    return bool(pc.any(pc.match_substring_regex(text[:20], pattern)).as_py())


def _zone_hours(names: pa.Array, in_utc: bool, where: str) -> np.ndarray:
    """Return the offset that each zone's abbreviation stands for; NaN for local time."""
    encoded = names.dictionary_encode()
    shown = encoded.dictionary.to_pylist()
    kinds = set(shown) - {""}
    alone = len(kinds) + in_utc == 1
    if not alone and (unknown := kinds - _ZONES.keys()):
        raise NeedsKey(
            f"{where}: the zone '{min(unknown).upper()}' is not known. Write offsets such as "
            "+01:00, or remove the zones and set data.timezone.",
            "timezone",
        )
    hours = [np.nan if alone and name in _SHARED else _ZONES.get(name, np.nan) for name in shown]
    return np.array(hours, float)[encoded.indices.to_numpy()]


def _on_one_clock(utc: pd.DatetimeIndex, offsets: np.ndarray) -> pd.DatetimeIndex:
    """Return times at the earliest one's offset or, if they are local days, in a fitting zone."""
    local = utc.tz_localize(None) + pd.to_timedelta(offsets, "s")
    if np.ptp(offsets) and (local - local.normalize()).nunique() == 1:
        for zone in _SEASONAL.split():
            if (utc.tz_convert(zone).tz_localize(None) == local).all():
                return utc.tz_convert(zone)
    return utc.tz_convert(timezone(timedelta(seconds=offsets[utc.argmin()])))


def _days(
    dates: list[str], timed: bool, hint: str | None, where: str, stored: bool
) -> tuple[np.ndarray, str | None]:
    """Return distinct `dates` as datetime64, and their order of day, month and year if it shows.

    `timed` says that they came with several times of day. Dates that stay ambiguous are refused.
    """
    text = _spaced_parts(dates)
    year = "%Y" if re.search(r"\d{4}", text[0]) else "%y"
    month = "%b" if re.search("[a-z]", text[0]) else "%m"
    read = {
        order: pd.to_datetime(text, format=pattern.format(y=year, m=month), errors="coerce")
        for order, pattern in _ORDERS.items()
    }
    fits = {order: days for order, days in read.items() if days.notna().all()}
    if not fits:
        odd = dates[int(max(read.values(), key=pd.Series.count).isna().argmax())]
        raise NeedsKey(
            f"{where}: '{odd}' is not a date in the form of the others. Write them all one way, "
            "or set data.time_format.",
            "time_format",
        )
    if "day-first" in fits and hint not in fits and (month == "%b" or "." in dates[0]):
        fits = {"day-first": fits["day-first"]}  # by convention, wherever these forms are used

    best, is_evident = _likeliest_order(fits, timed)
    if hint in fits and not (stored and is_evident):
        return fits[hint].to_numpy("datetime64[us]"), hint
    if not is_evident and not all(days.equals(fits[best]) for days in fits.values()):
        raise NeedsKey(
            f"{where}: '{dates[0]}' can be read {' or '.join(fits)}. Set data.time_format to the "
            "right one of these.",
            "time_format",
        )
    return fits[best].to_numpy("datetime64[us]"), best if is_evident or len(fits) == 1 else None


def _spaced_parts(dates: list[str]) -> pd.Series:
    """Return each date as its three parts with spaces between, and a month's name cut to three."""
    text = pd.Series(dates, dtype="str")
    for pattern, replacement in [
        (r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3"),
        (r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*", ""),
        (r"([a-z]{3})[a-z]*", r" \1 "),
        (r"[^a-z\d]+", " "),
    ]:
        text = text.str.replace(pattern, replacement, regex=True)
    return text.str.strip()


def _likeliest_order(fits: dict[str, pd.Series], timed: bool) -> tuple[str, bool]:
    """Return the likeliest of several readings of the same dates, and whether it is evident.

    Read the wrong way round, consecutive days lie months apart, and months lie in bunches of days.
    A dozen dates without times of day may be either.
    """
    spans = {order: days.max() - days.min() for order, days in fits.items()}
    best, *others = sorted(fits, key=spans.__getitem__)
    are_many = len(fits[best]) > 12
    is_evident = all(spans[o] > _CLEARLY * spans[best] for o in others) and (timed or are_many)
    if is_evident or not (others and are_many):
        return best, is_evident
    gaps = {order: days.drop_duplicates().sort_values().diff() for order, days in fits.items()}
    unevenness = {order: gap.max() / gap.min() for order, gap in gaps.items()}
    best, *others = sorted(fits, key=unevenness.__getitem__)
    return best, all(unevenness[order] > _CLEARLY * unevenness[best] for order in others)


def parse_dates(
    cells: pa.Array, hint: str | None, where: str, stored: bool = False
) -> tuple[pd.DatetimeIndex, str | None]:
    """Return the dates in some text, NaT for any other text, and the format that was found.

    Times with offsets come back on the clock of the earliest. `hint` is `data.time_format`. A
    `stored` one comes from another file, so it settles only what these cells leave open.
    """
    text = pc.utf8_trim_whitespace(cells)
    if hint and "%" in hint and (times := _by_pattern(text, hint)) is not None:
        return times, hint
    with suppress(pa.ArrowInvalid):  # plain ISO, the usual case, needs none of what follows
        return pd.DatetimeIndex(pc.cast(text, pa.timestamp("us")).to_pandas()), None

    text, is_yearless = _in_usual_form(text)
    parts = pc.extract_regex(text, _STAMP)
    rows = np.flatnonzero(parts.is_valid().to_numpy(zero_copy_only=False))
    stamps = np.full(len(text), np.datetime64("NaT", "us"))
    if not len(rows):
        return pd.DatetimeIndex(stamps), None
    parts = parts.drop_null()
    seconds, offsets, is_zoned, is_valid = _times_of_day(parts, where)
    dates = parts.field("date").dictionary_encode()
    days, order = _days(dates.dictionary.to_pylist(), np.ptp(seconds) > 0, hint, where, stored)

    moments = days[dates.indices.to_numpy()] + np.rint((seconds - offsets) * 1e6).astype("m8[us]")
    if is_yearless:
        moments = run_on(moments.astype(np.int64), 365 * 86_400e6).astype(np.int64).astype("M8[us]")
    stamps[rows[is_valid]] = moments[is_valid]
    index = pd.DatetimeIndex(stamps)
    if (is_zoned & is_valid).any():
        clock = _on_one_clock(pd.DatetimeIndex(moments[is_valid], tz="UTC"), offsets[is_valid])
        index = index.tz_localize("UTC").tz_convert(clock.tz)
    return index, None if order == "year-first" else order


def _by_pattern(text: pa.Array, pattern: str) -> pd.DatetimeIndex | None:
    """Return the dates as a strftime `pattern` reads them, or None if it fails on half or more."""
    try:
        times = pd.to_datetime(
            text.to_pandas(), format=pattern, errors="coerce", utc="%z" in pattern
        )
    except (ValueError, re.error) as error:
        raise NeedsKey(
            f"data.time_format: {error}. Write it like '%d.%m.%Y'.", "time_format"
        ) from None
    if 2 * times.count() <= len(text) - text.null_count:
        return None
    return pd.DatetimeIndex(times).as_unit("us")


def _in_usual_form(text: pa.Array) -> tuple[pa.Array, bool]:
    """Return the text as a date and then a time of day, and whether a year had to be made up."""
    text = pc.replace_substring_regex(pc.utf8_lower(text), r"[\s\pZ]{2,}|[\xa0\x{202f}]", " ")
    for pattern, replacement in _REWRITES.items():
        if _shows(text, pattern):
            text = pc.replace_substring_regex(text, pattern, replacement)
    if _shows(text, rf"^(?:{PERIOD}|\d{{6}}|\d+\.\d+)$"):
        text = pa.array(map(_period_start, text.to_pylist()), pa.string())
    if not _shows(text, f"^{YEARLESS}"):
        return text, False
    leap_days = pc.match_substring_regex(text, r"^(29\W(0?2|feb)|(0?2|feb\S*)\W29)")
    year = any_year(leap=pc.any(leap_days).as_py())
    mark = "." if _shows(text, r"^\d+\.") else "/"
    text = pc.replace_substring_regex(text, f"^{YEARLESS}", rf"\1{mark}{year} \2")
    return pc.replace_substring(text, "..", "."), True


def _times_of_day(parts: pa.StructArray, where: str) -> tuple[np.ndarray, ...]:
    """Return each stamp's seconds since midnight, its offset, if it has one, and if it is valid.

    `parts` are the groups of `_STAMP`. A stamp is not valid if it alone has an offset or lacks one.
    """

    def has(part: str, value: str = "") -> np.ndarray:
        test = pc.equal if value else pc.not_equal
        return test(parts.field(part), value).to_numpy(zero_copy_only=False)

    def amount(part: str) -> np.ndarray:
        digits = pc.replace_substring_regex(pc.utf8_lpad(parts.field(part), 1, "0"), "[,:]", ".")
        return pc.cast(digits, pa.float64()).to_numpy()

    hours = np.where(has("half"), amount("h") % 12 + 12 * has("half", "p"), amount("h"))
    seconds = hours * 3600 + amount("m") * 60 + amount("s")

    offsets = np.where(has("sign", "-"), -60, 60) * (amount("oh") * 60 + amount("om"))
    has_offset = has("sign") | has("utc")
    zone_names = pc.if_else(pa.array(has_offset), "", parts.field("zone"))
    zone_hours = _zone_hours(zone_names, bool((has("utc") & ~has("sign")).any()), where)
    offsets += 3600 * np.nan_to_num(zone_hours)
    is_zoned = has_offset | ~np.isnan(zone_hours)

    is_valid = (seconds <= 86400) & (amount("m") < 60) & (amount("s") < 61) & (abs(offsets) < 86400)
    is_valid &= is_zoned == (is_zoned.mean() >= 0.5)
    return seconds, offsets, is_zoned, is_valid
