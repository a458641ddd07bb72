"""Time columns, and the grid that they give."""

import numpy as np
import pandas as pd
import pytest

from dualflow.config import DataConfig
from dualflow.errors import DualFlowError
from dualflow.io.reading import read_inputs, read_table

GRAPH = pd.DataFrame({"cause": ["a"], "effect": ["b"]})
TIMES = pd.date_range("2024-03-01 20:00", periods=120, freq="10min", unit="us")
MINUTE = pd.Timedelta("1min")


def frame(times, name="time", **columns):
    count = np.arange(len(times), dtype=float)
    return pd.DataFrame({name: times, "a": count, "b": -count, **columns})


def read(table, **options):
    return read_inputs(DataConfig(**options), table, GRAPH)[0]


def assert_unbroken(table, times):
    assert list(table.frame.index) == list(times)
    assert list(table.frame.a) == list(range(len(times)))
    assert list(table.starts) == [0]


@pytest.mark.parametrize(
    "pattern",
    [
        "%Y-%m-%dT%H:%M:%S.%f",
        "%Y/%m/%d %H:%M",
        "%d.%m.%Y %H:%M:%S",
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%d-%b-%y %H:%M:%S",
        "%a, %B %d, %Y %H:%M",
        "%Y%m%d%H%M%S",
        "%Y%m%dT%H%M",
    ],
)
def test_date_formats(pattern):
    assert_unbroken(
        read(frame(TIMES.strftime(pattern), name="when" if ":" in pattern else "time")), TIMES
    )


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_epoch_times(unit):
    assert_unbroken(read(frame(TIMES.as_unit(unit).asi8)), TIMES)


def test_spreadsheet_day_numbers():
    days = (TIMES - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D")
    assert_unbroken(read(frame(days.to_numpy().round(6))), TIMES)


@pytest.mark.parametrize("time", [None, "Date"])
def test_date_and_time_of_day_apart(time):
    table = frame(TIMES.strftime("%H:%M"), Date=TIMES.strftime("%Y-%m-%d"))
    assert_unbroken(read(table, time=time), TIMES)


def test_times_of_day_alone_run_past_midnight():
    assert_unbroken(read(frame(TIMES.strftime("%H:%M:%S"))), 72_000 + 600 * np.arange(120))


def test_a_pattern_of_ones_own():
    pattern = "%Hh%M %d|%m|%Y"
    assert_unbroken(read(frame(TIMES.strftime(pattern)), time="time", time_format=pattern), TIMES)


def test_an_ambiguous_date_needs_the_key_or_an_earlier_file():
    one_day = frame(TIMES[:12].strftime("%d/%m/%Y %H:%M"))
    with pytest.raises(DualFlowError, match=r"day-first or month-first.*data\.time_format"):
        read(one_day)
    assert read(one_day, time_format="month-first").frame.index[0].month == 1
    inferred = read(frame(TIMES.strftime("%d/%m/%Y %H:%M"))).inferred
    assert_unbroken(read_table(one_day, DataConfig(), ["a"], inferred=inferred), TIMES[:12])
    for pattern in ("%m/%d/%Y %H:%M", "%Y-%m-%d %H:%M"):
        assert_unbroken(
            read_table(frame(TIMES.strftime(pattern)), DataConfig(), ["a"], inferred=inferred),
            TIMES,
        )


def test_one_format_per_column():
    with pytest.raises(DualFlowError, match="form of the others"):
        read(frame(["13/01/2024", "14/01/2024", "01/15/2024"]))


@pytest.mark.parametrize("step", ["15min", "1h"])
@pytest.mark.parametrize("day", ["2024-03-30", "2024-10-26"])
def test_daylight_saving(day, step):
    times = pd.date_range(day, periods=200, freq=step, tz="Europe/Berlin")
    assert_unbroken(read(frame(times.astype(str))), times)
    local = frame(times.tz_localize(None))
    assert_unbroken(read(local, timezone="Europe/Berlin"), times)
    assert_unbroken(read(local[::-1], timezone="Europe/Berlin"), times)


def test_a_repeated_hour_is_kept_without_a_zone():
    times = pd.date_range("2024-10-27", periods=40, freq="15min", tz="Europe/Berlin")
    table = read(frame(times.tz_localize(None)))
    assert list(table.frame.a) == list(range(40))
    assert list(table.starts) == [0, 12]


@pytest.mark.parametrize("seed", range(5))
def test_jitter(seed):
    jitter = pd.to_timedelta(np.random.default_rng(seed).integers(-40, 41, 120), "s")
    assert_unbroken(read(frame(TIMES + jitter)), TIMES)


def test_tags_that_are_polled_one_after_another():
    long = frame(TIMES).melt("time", var_name="tag")
    long["time"] += pd.to_timedelta(np.where(long.tag == "a", 1, 3), "s")
    table = read(long)
    assert table.step == 10 * MINUTE
    assert list(table.frame.a) == list(-table.frame.b) == list(range(120))


def test_short_gaps_are_missing_rows_and_long_ones_break_the_table():
    table = read(frame(TIMES).drop([10, 11, 12, *range(50, 54)]), max_gap=3)
    assert list(np.flatnonzero(table.frame.a.isna())) == [10, 11, 12]
    assert list(table.starts) == [0, 50]
    assert table.frame.index[50] == TIMES[54]


def test_a_reading_between_steps_never_moves_to_an_earlier_row():
    extra = pd.DataFrame({"time": [TIMES[5] + MINUTE], "a": [99.0], "b": [99.0]})
    assert_unbroken(read(pd.concat([frame(TIMES), extra])), TIMES)


def test_the_last_of_a_repeated_time_stands():
    table = read(frame(TIMES.insert(3, TIMES[3])))
    assert list(table.frame.a[:5]) == [0, 1, 2, 4, 5]
    assert "Repeated times" in table.notes[0]


def test_irregular_samples_need_resampling_which_reads_no_future():
    seconds = np.sort(np.random.default_rng(0).choice(7200, 400, replace=False))
    events = frame(TIMES[0] + pd.to_timedelta(seconds, "s"))
    with pytest.raises(DualFlowError, match=r"data\.resample"):
        read(events)
    expected = events.resample("5min", on="time", closed="right", label="right").mean()
    expected = expected[:-1]  # the last step is still open
    table = read(events, resample="5min")
    assert list(table.frame.index) == list(expected.index)
    np.testing.assert_allclose(table.frame, expected)


def test_later_rows_do_not_change_earlier_ones():
    times = pd.date_range("2024", periods=600, freq="10min")
    later = pd.date_range("2025", periods=2000, freq="20min")
    assert read(frame(times.append(later))).frame[:600].equals(read(frame(times)).frame)


def test_episodes():
    runs = frame(np.tile(np.arange(30) / 2, 2), name="time_s", run=np.repeat(["y", "x"], 30))
    table = read(runs.sort_values("time_s", kind="stable"), episode="RUN")
    assert (list(table.starts), table.episodes, table.step) == ([0, 30], ("y", "x"), 0.5)
    assert list(table.frame.a) == list(range(60))
    with pytest.raises(DualFlowError, match=r"data\.episode"):
        read(runs)


def test_months():
    months = pd.date_range("2020", periods=50, freq="MS")
    assert_unbroken(read(frame(months)), months)


def test_rival_time_columns_need_the_key():
    table = frame(TIMES, name="start", end=TIMES + MINUTE)
    with pytest.raises(DualFlowError, match=r"data\.time"):
        read(table)
    assert_unbroken(read(table, time="start"), TIMES)


def test_typed_times():
    table = read(frame(TIMES))
    found = [
        table.locate(when, "--at") for when in ("2024-03-01 20:05", "2024-03-02", "2030-01-01")
    ]
    assert found == [1, 24, 120]
    assert table.rows_between("2024-03-01 21:00", "2024-03-01", "exclude").sum() == 18
    assert table.rows_between("2024-03-01", "2024-03-01T21:00", "exclude").sum() == 7
    assert table.times_after(np.array([119]), 3)[0] == TIMES[-1] + 30 * MINUTE
    for unclear in ("soon", "01/03/2024", "12"):
        with pytest.raises(DualFlowError, match=r"--at.*not a clear time"):
            table.locate(unclear, "--at")
    with pytest.raises(DualFlowError, match="earlier time first"):
        table.rows_between("2024-03-02", "2024-03-01", "exclude")


def test_row_numbers_stand_in_for_times():
    table = read(frame(TIMES).drop(columns="time"))
    assert (table.locate("7", "--at"), table.rows_between("2", "4", "exclude").sum()) == (7, 3)
    assert list(table.times_after(np.array([0, 119]), np.array([1, 2]))) == [1, 121]
    with pytest.raises(DualFlowError, match="has no dates"):
        table.locate("2024-03-01", "--at")


def test_another_step_is_refused():
    stored = read(frame(TIMES)).step_seconds
    for fits in (frame(TIMES[:1]), frame(TIMES).drop(columns="time"), frame(TIMES[[0, 1, 3]])):
        read(fits).require_step(stored)
    with pytest.raises(DualFlowError, match=r"every 20min.*every 10min"):
        read(frame(TIMES[::2])).require_step(stored)


def test_rounded_stamps_leave_no_holes():
    table = read(frame((np.arange(3000) / 3).round(2)))
    assert list(table.frame.a) == list(range(3000))


def test_durations_become_seconds():
    elapsed = frame(TIMES - TIMES[0]).set_index("time").rename_axis(None)
    assert_unbroken(read(elapsed), 600 * np.arange(120))


@pytest.mark.parametrize("step", ["5", "1M", "1MS", "0s", "soon"])
def test_an_unclear_resampling_step_is_refused(step):
    with pytest.raises(DualFlowError, match="is not a step"):
        read(frame(TIMES), resample=step)


def test_epoch_times_are_not_local_times():
    times = pd.date_range("2024-03-30", periods=200, freq="15min", tz="Europe/Berlin")
    assert_unbroken(read(frame(times.as_unit("s").asi8), timezone="Europe/Berlin"), times)


def test_ts_is_the_time_only_if_it_holds_dates():
    assert_unbroken(read(frame(TIMES, name="TS")[::-1]), TIMES)
    for name in ("TS", "T1", "t2"):
        assert read(frame(np.arange(120) / 2, name=name)).step is None


@pytest.mark.parametrize("pattern", ["%d. Mär %Y %H:%M", "%H:%M:%S on %d/%m/%Y"])
def test_times_in_an_unknown_form_are_not_ignored(pattern):
    with pytest.raises(DualFlowError, match=r"data\.time_format"):
        read(frame(TIMES.strftime(pattern), name="Logged"))


def test_huge_counters_are_not_times():
    with pytest.raises(DualFlowError, match="is not a time"):
        read(frame(TIMES.asi8 * 10 + 116_444_736_000_000_000))


@pytest.mark.parametrize("first", [0, 250])
def test_tags_with_their_own_time_columns_must_agree(first):
    times = pd.date_range("2024", periods=300, freq="10min")
    assert_unbroken(read(frame(times, **{"time.1": times})), times)
    later = times.where(np.arange(300) < first, times + 60 * MINUTE)
    with pytest.raises(DualFlowError, match=r"time columns that differ: time, time\.1"):
        read(frame(times, **{"time.1": later}))


def test_periods_and_durations_in_parquet(tmp_path):
    frame(TIMES.to_period("10min")).to_parquet(tmp_path / "a.parquet")
    assert_unbroken(read(tmp_path / "a.parquet"), TIMES)
    frame(TIMES - TIMES[0]).to_parquet(tmp_path / "a.parquet")
    assert_unbroken(read(tmp_path / "a.parquet"), 600 * np.arange(120))


def test_a_time_format_is_checked():
    assert DataConfig(time_format="DayFirst").time_format == "day-first"
    with pytest.raises(ValueError, match="give day-first"):
        DataConfig(time_format="DD/MM/YYYY")


@pytest.mark.parametrize(
    ("end", "last"),
    [
        ("2024-03-01 14h30", "2024-03-01 14:30"),
        ("2024-03-01 14.30", "2024-03-01 14:30"),
        ("01.03.2024 14", "2024-03-01 14:00"),
        ("2024-03-01 2 PM", "2024-03-01 14:00"),
        ("202403011430", "2024-03-01 14:30"),
        ("2024-03-02 00h00", "2024-03-02 00:00"),
        (pd.Timestamp("2024-03-02"), "2024-03-02 00:00"),
        ("2024-03-01", "2024-03-01 23:30"),
        ("1 March 2024", "2024-03-01 23:30"),
        ("20240301", "2024-03-01 23:30"),
        ("2024-W10", "2024-03-10 23:30"),
        ("2024-03", "2024-03-31 23:30"),
    ],
)
def test_an_end_takes_in_just_what_it_names(end, last):
    table = read(frame(pd.date_range("2024-02-20", "2024-04-10", freq="30min")))
    assert table.frame.index[table.rows_between(None, end, "end")][-1] == pd.Timestamp(last)
