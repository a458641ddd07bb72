"""What stands for the samples of a step, and logs that have a row only on a change."""

import re

import numpy as np
import pandas as pd
import pytest

import dualflow
from dualflow.config import DataConfig
from dualflow.errors import DualFlowError
from dualflow.io.reading import read_series
from tests.systems import tank, train

RANDOM = np.random.default_rng(0)
MINUTES = pd.date_range("2024-03-01", periods=2001, freq="min", name="time", unit="us")


def read(table, **keys):
    return read_series(DataConfig(**keys), table)


def by_step(table, step):
    return table.resample(step, closed="right", label="right")


def suggested_step(table):
    with pytest.raises(DualFlowError) as refusal:
        read(table)
    return re.search(r"such as (\w+)", str(refusal.value))[1]


@pytest.mark.parametrize("start", [0, -180])
@pytest.mark.parametrize("keys", [{}, {"angles": ["Wind"]}], ids=["recognised", "listed"])
def test_directions_are_averaged_round_the_circle(start, keys):
    turned = start + RANDOM.normal(0, 12, len(MINUTES))
    table = pd.DataFrame({"wind": (turned - start) % 360 + start, "gust": 1.0}, MINUTES)
    run = train(table, [("gust", "wind")], data={"resample": "10min"} | keys)
    actual = run.predict(table).set_index("time").actual.dropna()
    expected = by_step(pd.Series(turned, MINUTES), "10min").mean()[actual.index]
    assert abs((actual - expected + 180) % 360 - 180).max() < 1
    assert actual.between(start, start + 360).all() and run.model.task.angles == ("wind",)


def test_a_counter_is_not_averaged_across_its_reset():
    counter = pd.DataFrame({"total": (np.arange(len(MINUTES)) + 5) % 700 * 3.0}, MINUTES)
    rises = read(counter, resample="10min").frame.total.diff()
    assert list(rises[rises < 0].round(-2)) == [-2100, -2100]


@pytest.fixture(scope="module")
def fine():
    series = tank(len(MINUTES)).set_axis(MINUTES)
    return series, train(series, data={"resample": "10min"})


@pytest.mark.parametrize("minutes", [1, 5, 9])
def test_a_step_that_has_only_begun_is_no_origin(fine, minutes):
    series, run = fine
    whole, begun = series[:1501], series[: 1501 + minutes]
    assert run.predict(whole, latest=True).origin[0] == whole.index[-1]
    for table in (begun, begun.reset_index().melt("time", var_name="tag")):
        assert run.predict(table, latest=True).equals(run.predict(whole, latest=True))
    assert run.alarms(begun).equals(run.alarms(whole))


def test_a_step_is_complete_when_no_more_samples_are_due(fine):
    series, run = fine
    between_minutes = series[:1500].shift(30, freq="s")
    assert run.predict(between_minutes, latest=True).origin[0] == series.index[1500]


def test_an_open_step_before_a_known_future_is_no_origin():
    series = tank(len(MINUTES)).set_axis(MINUTES)
    run = train(series, data={"resample": "10min", "known": ["valve"], "horizon": 2})

    def forecast(measured):
        table = series[:1531].copy()
        table.iloc[measured:, table.columns != "valve"] = np.nan
        return run.predict(table, latest=True)

    assert forecast(1504).equals(forecast(1501))


def test_a_trained_run_is_told_its_own_step_for_uneven_samples():
    run = train(tank())
    seconds = np.sort(RANDOM.choice(30_000, 400, replace=False))
    uneven = tank().set_axis(MINUTES[0] + pd.to_timedelta(seconds, "s"))
    with pytest.raises(DualFlowError, match="resample=10min"):
        run.predict(uneven)


@pytest.mark.parametrize("seconds", [0.05, 40, 5000])
def test_the_suggested_step_gives_mostly_full_rows(seconds):
    times = MINUTES[0] + pd.to_timedelta(RANDOM.exponential(seconds, 600).cumsum(), "s")
    uneven = tank(600).set_axis(times)
    with pytest.raises(DualFlowError) as refusal:
        read(uneven)
    step = re.search(r"such as (\S+),", str(refusal.value))[1]
    rain = read(uneven, resample=step).frame.rain
    assert rain.count() > max(150, 0.4 * len(rain))


def switches(count=80):
    hours = RANDOM.uniform(6, 30, count).cumsum()
    times = (MINUTES[0] + pd.to_timedelta(hours, "h")).round("s").as_unit("us")
    return pd.DataFrame({"fan": np.arange(count) % 2.0}, times.rename("time"))


def test_a_state_holds_until_its_next_change():
    log = switches()
    table = read(log.replace({0: "Off", 1: "On"}), resample="1h")
    expected = by_step(log, "1h").last().ffill()
    pd.testing.assert_frame_equal(table.frame, expected, check_freq=False)
    assert list(table.starts) == [0] and "data.as_read" in " ".join(table.notes)
    assert read(log, resample="1h", as_read="fan").frame.fan.count() == len(log)


@pytest.mark.parametrize("rounding", ["s", "h"])
def test_the_step_suggested_for_a_change_log_trains(rounding):
    log = switches()
    log.index = log.index.round(rounding)
    run = dualflow.fit(log, data={"resample": suggested_step(log)}, train={"epochs": 1})
    assert run.evaluate()["n"][0] > 150
    assert run.predict(log[-20:], latest=True).status[0] == "ok"


def test_a_state_among_clocked_tags_holds_until_it_changes_or_goes_bad():
    state = pd.Series(np.arange(40) % 2.0, MINUTES[np.sort(RANDOM.choice(1900, 40, False))])
    state.iloc[30] = np.nan
    lab = pd.Series(RANDOM.integers(0, 4, 40), MINUTES[:2000:50])
    tags = {"flow": pd.Series(RANDOM.random(2001), MINUTES), "pump": state, "lab": lab}
    long = pd.concat(tags, names=["tag", "time"]).rename("value").reset_index()
    frame = read(long).frame
    np.testing.assert_array_equal(frame.pump, state.reindex(MINUTES, method="ffill"))
    assert frame.lab.count() == 40


def test_a_bad_reading_ends_a_state_in_a_wide_log():
    log = switches()
    worded = log.replace({0: "Off", 1: "On"})
    worded.iloc[40] = "Bad Input"
    fan = read(worded, resample="1h").frame.fan
    spell = (fan.index >= log.index[40]) & (fan.index < log.index[41])
    np.testing.assert_array_equal(fan.isna(), spell)


def test_states_that_are_all_written_whenever_one_changes():
    flips = np.eye(3)[RANDOM.integers(0, 3, 300)].cumsum(0) % 2
    log = pd.DataFrame(flips, switches(300).index, ["fan", "pump", "heater"])
    step = suggested_step(log)
    np.testing.assert_array_equal(read(log, resample=step).frame, by_step(log, step).last().ffill())


def test_a_log_with_a_heartbeat_holds_when_it_is_listed():
    log = switches()
    log = pd.concat([log, log.shift(2, freq="h")]).sort_index()
    assert read(log, resample="1h").frame.fan.isna().any()
    assert read(log, resample="1h", on_change="fan").frame.fan.notna().all()


def test_samples_by_the_clock_are_no_log_however_they_alternate():
    table = tank(1000).assign(lab=np.nan)
    table.iloc[::10, -1] = np.tile([10, 20], 50) + RANDOM.integers(0, 3, 100)
    assert read(table).frame.lab.count() == 100


def test_a_trained_run_is_told_how_to_read_finer_rows():
    with pytest.raises(DualFlowError, match="resample=10min"):
        train(tank()).predict(tank(len(MINUTES)).set_axis(MINUTES))
