"""Closed hours are no steps."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import dualflow
from dualflow.config import DataConfig
from dualflow.data.time.clock import Season, local_seconds
from dualflow.data.time.durations import DAY
from dualflow.data.windows.profiles import cycle_before
from dualflow.errors import DualFlowError
from dualflow.io.reading import read_series, read_table
from dualflow.model.selection.seasons import named_seasons


def hours(first, last, days=range(7), step="h", zone=None, start="2024-02-19"):
    """Return ten weeks of times from `first` to `last`, in openings that begin on these days."""
    times = pd.date_range(start, pd.Timestamp(start) + pd.Timedelta("70D"), freq=step, tz=zone)
    times = times[times.indexer_between_time(first, last)]
    opened = times.tz_localize(None) - pd.Timedelta(f"{first}:00")
    return times[opened.day_of_week.isin(days)].as_unit("us")


def frame(times):
    return pd.DataFrame({"time": times, "a": np.arange(len(times)) / 7})


def read_later(rows, trained, **keys):
    columns = list(trained.frame)
    table = read_table(rows, DataConfig(**keys), columns, inferred=trained.inferred)
    table.require_step(trained.step_seconds)
    return table


SHOP = hours("07:00", "17:00")
WEEKDAYS = hours("07:00", "17:00", range(5))
BERLIN = "Europe/Berlin"
# The times, how the summary names them, and the rows in a day and in a week.
SCHEDULES = {
    "shop": (SHOP, "Mon–Sun 07:00–17:00", 11, 77),
    "short nights": (hours("05:00", "23:00"), "Mon–Sun 05:00–23:00", 19, 133),
    "weekdays": (WEEKDAYS, "Mon–Fri 07:00–17:00", 11, 55),
    "half past": (
        hours("09:30", "13:30", start="2024-02-19 00:30"),
        "Mon–Sun 09:30–13:30",
        5,
        35,
    ),
    "short Saturday": (
        WEEKDAYS.union(hours("09:00", "13:00", [5])),
        "Mon–Fri 07:00–17:00; Sat 09:00–13:00",
        11,
        60,
    ),
    "lunch": (
        hours("08:00", "11:45", step="15min").union(hours("14:00", "17:45", step="15min")),
        "Mon–Sun 08:00–11:45 and 14:00–17:45",
        32,
        224,
    ),
    "working week": (hours("00:00", "23:00", range(5)), "Mon 00:00 to Fri 23:00", 24, 120),
    "night shift": (hours("22:00", "06:00", range(5)), "Mon–Fri 22:00–06:00", 9, 45),
    "local days": (hours("07:00", "17:00", zone=BERLIN), "Mon–Sun 07:00–17:00", 11, 77),
    "nights in spring": (hours("22:00", "06:00", zone=BERLIN), "Mon–Sun 22:00–06:00", 9, 63),
    "nights in autumn": (
        hours("22:00", "06:00", step="30min", zone=BERLIN, start="2024-09-02"),
        "Mon–Sun 22:00–06:00",
        17,
        119,
    ),
}


@pytest.mark.parametrize("name", SCHEDULES)
def test_rows_and_later_times_keep_to_the_hours(name):
    times, text, per_day, per_week = SCHEDULES[name]
    count = len(times) * 3 // 4
    table = read_series(DataConfig(), frame(times[:count]).drop([17, 18, 100]))
    assert str(table.calendar) == text
    assert list(table.frame.index) == list(times[:count])
    assert list(table.starts) == [0]
    assert list(np.flatnonzero(table.frame.a.isna())) == [17, 18, 100]
    ahead = np.arange(len(times))
    assert list(table.times_after(np.zeros_like(ahead), ahead)) == list(times)

    seasons = named_seasons(["1d", "7d"], table.step_seconds, table.calendar, count)
    assert [season.rows for season in seasons] == [per_day, per_week]
    assert table.calendar.has_like_days == (name != "short Saturday")


@pytest.mark.parametrize("name", SCHEDULES)
@pytest.mark.parametrize("as_text", [False, True])
def test_a_short_later_file_has_the_stored_hours(name, as_text):
    times, _, per_day, _ = SCHEDULES[name]
    table = read_series(DataConfig(), frame(times))
    opens = int(np.diff(times).argmax()) + 1
    for first, end in ((opens - 1, opens), (opens - 1, opens + 1), (opens, opens + 3)):
        rows = frame(times[first:end])
        later = read_later(rows.astype({"time": str}) if as_text else rows, table)
        assert list(later.frame.index) == list(times[first:end])
        ahead = np.arange(1, per_day + 1)
        found = later.times_after(np.full(per_day, end - first - 1), ahead)
        assert list(found) == list(times[end : end + per_day])


def test_local_times_are_read_in_the_named_zone():
    times = SCHEDULES["nights in autumn"][0]
    table = read_series(DataConfig(timezone=BERLIN), frame(times.tz_localize(None)))
    assert list(table.frame.index) == list(times)
    assert list(table.starts) == [0]


def test_a_change_of_the_clock_while_closed_moves_no_row():
    times = hours("07:00", "17:45", step="15min", zone=BERLIN)
    first = np.zeros(len(times), np.int64)
    earlier = cycle_before(Season(44, DAY, (1,)), first, local_seconds(times, BERLIN), False)
    assert list(earlier[44:]) == list(range(len(times) - 44))


def test_a_holiday_is_absent_steps():
    times = WEEKDAYS[WEEKDAYS.normalize() != "2024-03-29"]
    table = read_series(DataConfig(), frame(times))
    assert list(table.frame.index) == list(WEEKDAYS)
    assert table.frame.a.isna().sum() == 11


def test_a_few_days_show_the_hours_of_the_day():
    assert str(read_series(DataConfig(), frame(SHOP[:55])).calendar) == "Mon–Sun 07:00–17:00"


def test_jittered_stamps_keep_their_steps():
    jitter = pd.to_timedelta(np.random.default_rng(0).integers(-90, 90, len(SHOP)), "s")
    table = read_series(DataConfig(), frame(SHOP + jitter))
    assert list(table.frame.index) == list(SHOP)


def test_resampled_rows_keep_to_the_hours():
    times = hours("07:15", "17:00", step="15min", zone=BERLIN)
    table = read_series(DataConfig(resample="1h"), frame(times))
    assert list(table.frame.index) == list(hours("08:00", "17:00", zone=BERLIN))
    np.testing.assert_allclose(table.frame.a, frame(times).a.to_numpy().reshape(-1, 4).mean(1))


def test_a_late_evening_is_left_out_with_a_note():
    rows = frame(SHOP.union(pd.DatetimeIndex(["2024-03-01 18:00", "2024-03-01 19:00"])))
    table = read_series(DataConfig(), rows)
    for each in (table, read_later(rows, table)):
        assert list(each.frame.index) == list(SHOP)
        assert each.notes == [
            "Rows outside the opening hours, left out: 2, the last at 2024-03-01 19:00:00."
        ]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (hours("07:00", "20:00"), "outside the opening hours.*Mon 2024-02-19 18:00"),
        (hours("19:00", "22:00")[:3], "outside the opening hours"),
        (SHOP[:5] + pd.Timedelta("30min"), "outside the opening hours"),
        (hours("07:00", "17:00", step="15min"), "a row every 15min"),
        (hours("08:00", "16:00", step="2h"), "a row every 2h"),
        (hours("12:00", "12:00"), "a row every 1D"),
    ],
)
def test_a_later_file_with_other_hours_is_refused(times, message):
    table = read_series(DataConfig(), frame(SHOP))
    with pytest.raises(DualFlowError, match=message):
        read_later(frame(times), table)


def test_known_values_in_closed_hours_are_passed_over():
    table = read_series(DataConfig(known=["b"]), frame(SHOP).assign(b=np.sin(np.arange(770))))
    future = pd.DataFrame({"time": pd.date_range(SHOP[21], periods=25, freq="h")[1:], "b": 2.0})
    rows = pd.concat([frame(SHOP[:22]).assign(b=1.0), future], ignore_index=True)
    later = read_later(rows, table, known=["b"])
    assert list(later.frame.index) == list(SHOP[:33])
    assert list(later.frame.b) == [1] * 22 + [2] * 11


def test_no_logged_change_is_lost_while_closed():
    changes = pd.DataFrame({"time": [SHOP[0], SHOP[11] - pd.Timedelta("2h")], "fan": [0.0, 1.0]})
    table = read_series(DataConfig(on_change=["fan"]), [frame(SHOP), changes])
    assert table.frame.fan[SHOP[11]] == 1


def test_a_run_without_stored_hours_finds_none_later():
    table = read_series(DataConfig(), frame(SHOP))
    table.inferred = replace(table.inferred, hours=None)
    assert len(read_later(frame(SHOP), table).starts) == 70


@pytest.mark.parametrize("days", [5, 12, 20, 30, 90])
def test_outages_are_no_opening_hours(days):
    rng = np.random.default_rng(days)
    times = pd.date_range("2024", periods=24 * days, freq="h")
    for _ in range(20):
        is_kept = rng.random(len(times)) > rng.choice([0, 0.1, 0.4])
        for start in rng.integers(0, len(times), days // 2 + 1):
            is_kept[start : start + rng.integers(1, 30)] = False
        assert read_series(DataConfig(), frame(times[is_kept])).inferred.hours is None


def test_sparse_events_have_no_opening_hours():
    rng = np.random.default_rng(0)
    for _ in range(20):
        times = pd.Timestamp("2024") + pd.to_timedelta(rng.uniform(6, 30, 300).cumsum(), "h")
        assert read_series(DataConfig(resample="2h"), frame(times)).inferred.hours is None


def test_only_the_nights_within_an_episode_are_closings():
    batches = frame(SHOP).assign(batch=[f"B{day}" for day in SHOP.day_of_year])
    table = read_series(DataConfig(episode="batch"), batches.sample(frac=0.85, random_state=0))
    assert table.calendar is None

    shops = pd.concat([frame(SHOP).assign(shop=name) for name in ("north", "south")])
    table = read_series(DataConfig(episode="shop"), shops)
    assert list(table.starts) == [0, len(SHOP)]


def test_the_forecast_from_closing_time_is_the_next_day(tmp_path, capsys):
    def usual(times):
        return 100 + 60 * np.sin(np.pi * (times.hour.to_numpy() - 7) / 10)

    noise = np.random.default_rng(0).normal(0, 3, len(WEEKDAYS))
    rows = pd.DataFrame({"time": WEEKDAYS, "sales": usual(WEEKDAYS) + noise})[:-55]
    run = dualflow.fit(rows, data={"horizon": 11}, train={"epochs": 2}, verbose=True)
    assert "Mon–Fri 07:00–17:00" in capsys.readouterr().err

    run.save(tmp_path / "run")
    forecast = dualflow.load(tmp_path / "run").predict(rows, latest=True)
    monday = WEEKDAYS[-55:-44]
    assert list(forecast.time) == list(monday)
    np.testing.assert_allclose(forecast.prediction, usual(monday), atol=8)
