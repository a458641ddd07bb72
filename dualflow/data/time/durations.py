"""Lengths of time that the config gives as a duration or as a number of rows."""

import re

import pandas as pd

from dualflow.data.windows.lags import YEAR
from dualflow.errors import DualFlowError


def duration(text: str, step: float | None, key: str) -> tuple[float, float | None]:
    """In rows, and in seconds if it has a unit. `step` is in seconds, or None without dates."""
    if re.fullmatch(r"\d+", text):
        return int(text), None
    try:
        years = re.fullmatch(r"(\d+) ?y(ears?)?", text.lower())
        spelt = re.sub(r"(?<![a-z])[dw]\b", lambda unit: unit[0].upper(), text.lower())
        seconds = int(years[1]) * YEAR if years else pd.Timedelta(spelt).total_seconds()
    except ValueError:
        seconds = -1
    if not seconds >= 0 or not re.search("[a-z:]", text.lower()):
        raise DualFlowError(
            f"{key}: '{text}' is no length of time. Give whole rows, such as 10, or a duration, "
            "such as 90min, 2h or 7d."
        )
    if step is None:
        raise DualFlowError(f"{key}: the table has no dates, so give rows in place of '{text}'.")
    return seconds / step, seconds
