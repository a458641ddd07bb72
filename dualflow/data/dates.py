"""Dates from text."""

import re
from contextlib import suppress
from datetime import timedelta, timezone

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dualflow.config.reading import NeedsKey

DATE = (
    r"(?:[a-z]{3,9},? )?(?:\d{1,4}[-/.年] ?\d{1,2}[-/.月] ?\d{1,4}[.日]?|"
    r"\d{1,4}\.?[- /]?[a-z]{3,9}\.?[- /,]*\d{1,4}|[a-z]{3,9}\.?[- /]\d{1,2}[- /,]+\d{2,4})"
)
CLOCK = r"(?P<h>\d{1,2}):(?P<m>\d\d)(?::(?P<s>\d\d(?:[.,]\d+)?))? ?(?:(?P<half>[ap])\.?m\.?)?"
_STAMP = (
    rf"^(?P<date>{DATE}|\d{{8}})(?:[ t_,:]+{CLOCK} ?(?P<utc>z|utc|gmt)?"
    r"(?:(?P<sign>[-+])(?P<oh>\d\d?):?(?P<om>\d\d)?)? ?(?:[a-z]{3,4}|\[.*\])?)?$"
)
COMPACT = r"^((?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d)(?:[t _]?(\d\d)(\d\d)(\d\d)?)?(z?)$"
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
        raise NeedsKey(
            f"{where}: '{odd}' is not a date in the form of the others. Write them all one way, "
            "or set data.time_format.",
            "time_format",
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
        raise NeedsKey(
            f"{where}: '{dates[0]}' can be read {' or '.join(fits)}. Set data.time_format to the "
            "right one of these.",
            "time_format",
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
            raise NeedsKey(
                f"data.time_format: {error}. Write it like '%d.%m.%Y'.", "time_format"
            ) from None
        if 2 * times.count() > len(text) - text.null_count:
            return pd.DatetimeIndex(times).as_unit("us"), hint
    with suppress(pa.ArrowInvalid):  # plain ISO, the usual case, needs none of what follows
        return pd.DatetimeIndex(pc.cast(text, pa.timestamp("us")).to_pandas()), None
    text = pc.replace_substring_regex(pc.utf8_lower(text), r"[\s\pZ]{2,}|[\xa0\x{202f}]", " ")
    if pc.any(pc.match_substring_regex(text[:10], COMPACT)).as_py():
        text = pc.replace_substring_regex(text, COMPACT, r"\1 \2:\3:\4\5")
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
