"""A real chiller plant's energy use over the next day, beside a seven-day profile."""

from pathlib import Path

import pandas as pd

import dualflow
from scripts.service.records import coverage, read, rmse, split_times

TARGET = "kwh"
WEATHER = ["oat", "dew", "rh", "wind", "baro"]
HORIZON = 48  # half hours
PROFILE_DAYS = 7


def profile(readings: pd.Series) -> pd.Series:
    """Return, for each time, the mean reading at that time of day on the seven days before.

    Days without that reading are skipped. Each reading used is at least a day old, so it is known
    at the origin of any forecast of up to a day.
    """
    days = range(1, PROFILE_DAYS + 1)
    earlier = [readings.shift(day, freq="D").reindex(readings.index) for day in days]
    return pd.concat(earlier, axis=1).mean(axis=1)


def run(data: Path) -> pd.DataFrame:
    """Return the RMSE over all steps ahead, on the test rows that have a reading and a profile."""
    frame = read(data, "chiller", index_col=0, parse_dates=True)
    validation_start, test_start = split_times(frame)
    task = {
        "targets": [TARGET],
        "known": WEATHER,
        "horizon": HORIZON,
        "split": [validation_start, test_start],
    }
    fitted = dualflow.fit(frame, data / "chiller" / "graph.csv", data=task)

    labels = pd.DataFrame({"truth": frame[TARGET], "profile": profile(frame[TARGET])})
    labels = labels.loc[test_start:].dropna()
    forecasts = fitted.predict(frame).join(labels, on="time", how="inner")

    ours = rmse(forecasts["prediction"], forecasts["truth"])
    theirs = rmse(forecasts["profile"], forecasts["truth"])
    row = {
        "set": "chiller",
        "forecasts": len(forecasts),
        "seven-day profile": theirs,
        "DualFlow": ours,
        "÷ profile": ours / theirs,
        "coverage": coverage(forecasts, forecasts["truth"]),
    }
    return pd.DataFrame([row])
