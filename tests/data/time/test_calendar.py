"""Later times fall on the table's own grid."""

import numpy as np
import pandas as pd
import pytest

from dualflow.config import DataConfig
from dualflow.errors import DualFlowError
from dualflow.io.reading import read_series, read_table

GRIDS = {
    **{
        f: pd.date_range("2019-11-01", periods=60, freq=f)
        for f in ("MS", "ME", "BME", "BMS", "QS", "QE", "YS", "YE", "B", "W", "28D", "D")
    },
    "mid-month": pd.date_range("2020", periods=60, freq="MS") + pd.Timedelta("14D 06:00:00"),
    "Sunday to Thursday": pd.bdate_range(
        "2024", periods=60, freq="C", weekmask="Sun Mon Tue Wed Thu"
    ),
    "local days": pd.date_range("2024-02-10", periods=60, tz="Europe/Berlin"),
    "local months": pd.date_range("2020", periods=60, freq="MS", tz="America/New_York"),
}


def frame(times):
    return pd.DataFrame({"time": times, "a": np.arange(len(times)) / 7})


@pytest.mark.parametrize("grid", GRIDS)
def test_later_times_and_absent_rows_lie_on_the_grid(grid):
    times = GRIDS[grid]
    table = read_series(DataConfig(), frame(times[:45]).drop([7, 8]))
    assert list(table.frame.index) == list(times[:45])
    assert list(np.flatnonzero(table.frame.a.isna())) == [7, 8]
    assert list(table.times_after(np.full(16, 44), np.arange(16))) == list(times[44:])
    for rows in (slice(45, 48), slice(47, 48)):  # too few to show the calendar
        later = read_table(frame(times[rows]), DataConfig(), ["a"], inferred=table.inferred)
        later.require_step(table.step_seconds)
        last = np.full(12, len(later.frame) - 1)
        assert list(later.times_after(last, np.arange(1, 13))) == list(times[48:])


def test_local_days_written_with_offsets():
    times = pd.date_range("2024-03-01", periods=260, tz="Europe/Berlin")
    table = read_series(DataConfig(), frame(times[:230].astype(str)))
    assert list(table.times_after(np.arange(230), 30).astype(str)) == list(times[30:].astype(str))


def test_days_are_resampled_on_the_local_clock():
    hours = pd.date_range("2024-03-25 01:00", "2024-04-05", freq="h", tz="Europe/Berlin")
    expected = frame(hours).groupby(hours.ceil("D"))[["a"]].mean()
    table = read_series(DataConfig(resample="1D"), frame(hours))
    assert list(table.frame.index) == list(expected.index)
    np.testing.assert_allclose(table.frame, expected)


def test_a_file_on_another_calendar_is_refused():
    for trained, later, message in (("B", "D", "days of the week"), ("MS", "QS", "every quarter")):
        table = read_series(DataConfig(), frame(GRIDS[trained]))
        other = read_table(frame(GRIDS[later]), DataConfig(), ["a"], inferred=table.inferred)
        with pytest.raises(DualFlowError, match=message):
            other.require_step(table.step_seconds)
