"""Lengths of time in seconds, and those that the config gives as a duration or as rows."""

import re
from typing import NamedTuple

import pandas as pd

from dualflow.errors import DualFlowError

DAY = 86_400.0
WEEK = 7 * DAY
YEAR = 365.2425 * DAY


class Duration(NamedTuple):
    """A length of time. It has no `seconds` if it was given in rows."""

    rows: float
    seconds: float | None


def duration(text: str, step: float | None, key: str) -> Duration:
    """Return the length that `text` names, such as "2h" or "10".

    Args:
        step: the table's step in seconds, or None if it has no dates.
        key: where the user wrote it, for messages.
    """
    if re.fullmatch(r"\d+", text):
        return Duration(int(text), None)
    seconds = _seconds(text.lower())
    if seconds is None:
        raise DualFlowError(
            f"{key}: '{text}' is no length of time. Give whole rows, such as 10, or a duration, "
            "such as 90min, 2h or 7d."
        )
    if step is None:
        raise DualFlowError(f"{key}: the table has no dates, so give rows in place of '{text}'.")
    return Duration(seconds / step, seconds)


def _seconds(text: str) -> float | None:
    """Return the seconds in a lower-case duration; None if it has no unit or is not understood."""
    if years := re.fullmatch(r"(\d+) ?y(ears?)?", text):
        return int(years[1]) * YEAR
    if not re.search("[a-z:]", text):
        return None
    for_pandas = re.sub(r"(?<![a-z])[dw]\b", lambda unit: unit[0].upper(), text)
    try:
        seconds = pd.Timedelta(for_pandas).total_seconds()
    except ValueError:
        return None
    return seconds if seconds >= 0 else None
