"""A live model gives what `predict` gives for every row so far."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from dualflow import DualFlowError
from tests.systems import tank, train


def daily(rows, seed=0):
    """An hourly tank with a daily cycle in its outflow, whose meter is later replaced."""
    frame = tank(rows, seed).set_axis(pd.date_range("2024", periods=rows, freq="h", name="time"))
    frame["outflow"] += 20 + 5 * np.sin(2 * np.pi * np.arange(rows) / 24)
    frame.iloc[rows - 300 :, -1] += 3
    return frame


@cache
def trained(horizon=1, dated=True, known=()):
    frame = daily(1300)[:900] if dated else tank(900, dated=False)
    return train(frame, data={"horizon": horizon, "known": list(known)})


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("horizon", [1, 12])
def test_each_update_equals_the_whole_files_forecast(horizon):
    run, frame = trained(horizon), daily(2600, seed=1)
    frame.iloc[2410:2416, 2] = np.nan
    frame.iloc[2440:2470, 2] = frame.iloc[2440, 2]
    whole = run.predict(frame).drop(columns="actual")
    live, done = run.live(frame[:2280]), 2280
    for count in [1] * 8 + [2, 7, 30, 1, 90, 1, 1, 40, 1, 100, 1]:
        found = live.update(frame[done : done + count]).drop(columns="actual")
        done += count
        assert_same(found, whole[whole["origin"] == frame.index[done - 1]].reset_index(drop=True))


@pytest.mark.parametrize(("horizon", "dated"), [(1, True), (12, True), (1, False), (8, False)])
def test_hindsight_and_reach_are_all_the_rows_that_count(horizon, dated):
    run = trained(horizon, dated)
    frame = daily(2600, seed=2) if dated else tank(1600, seed=2, dated=False)
    needed = run.model.hindsight + run.model.task.lags.reach
    assert needed < len(frame) - 300
    bounds = ["prediction", "lower", "upper"]
    whole = run.predict(frame)[bounds].tail(3 * horizon).reset_index(drop=True)
    assert_same(run.predict(frame.tail(needed), latest=True)[bounds], whole)


def test_late_repeated_revised_and_partial_rows_count_once():
    run, frame = trained(), daily(1400, seed=3)
    wrong = frame[1390:1392].assign(outflow=0.5)
    live = run.live(frame[:1380])
    live.update(frame[1385:1390])
    live.update(wrong)
    live.update(frame[1392:].drop(columns="river"))
    live.update(frame[1378:1392])
    live.update(frame[1392:][["river"]])
    assert_same(live.update(frame[-3:]), run.predict(frame, latest=True))
    assert_same(live.update(frame[:0]), run.predict(frame, latest=True))


def test_a_known_columns_future_may_be_revised():
    run, frame = trained(12, known=("valve",)), daily(1400, seed=4)

    def with_plan(now, error):
        plan = frame[now : now + 12][["valve"]] + error
        return pd.concat([frame[:now], plan])

    live = run.live(with_plan(1350, 1.0))
    for now in range(1351, 1370):
        rows = with_plan(now, now % 3)
        found = live.update(rows[-13:])
    assert_same(found, run.predict(rows, latest=True))


def test_rows_without_times_follow_one_another():
    run, frame = trained(dated=False), tank(1500, seed=5, dated=False)
    live = run.live(frame[:1000])
    for start in range(1000, 1500, 50):
        found = live.update(frame[start : start + 50])
    assert_same(found, run.predict(frame, latest=True))


def test_samples_from_files_are_averaged_across_updates(tmp_path):
    frame = tank(2400)
    run = train(frame[:1800], data={"resample": "30min"})
    live = run.live(frame[:2390])
    for row in range(2390, 2400):
        frame[row : row + 1].to_csv(tmp_path / "new.csv")
        found = live.update(tmp_path / "new.csv")
        assert_same(found, run.predict(frame[: row + 1], latest=True))


def test_a_long_service_holds_only_the_rows_that_count():
    run, frame = trained(), daily(4000, seed=6)
    live = run.live(frame[:500])
    for start in range(500, 4000, 100):
        found = live.update(frame[start : start + 100])
    assert_same(found, run.predict(frame, latest=True))
    assert live.rows < 1.5 * (run.model.hindsight + run.model.task.lags.reach)


def test_refused_rows_change_nothing():
    run, frame = trained(), daily(1000, seed=7)
    live = run.live(frame[:990])
    with pytest.raises(DualFlowError, match="kinds of time"):
        live.update(frame[990:].tz_localize("UTC"))
    with pytest.raises(DualFlowError, match="none of"):
        live.update(frame[990:].add_prefix("other_"))
    assert_same(live.update(frame[990:]), run.predict(frame, latest=True))


def test_local_times_go_on_through_the_hour_that_comes_twice():
    frame = tank(1500)
    times = pd.date_range(end="2024-10-27 04:00", periods=1500, freq="10min", tz="Europe/Berlin")
    frame.index = times.tz_localize(None)
    run = train(frame[:600], data={"timezone": "Europe/Berlin"})
    live = run.live(frame[:1475])
    for row in range(1475, 1500):
        found = live.update(frame[row - 1 : row + 1])
        assert found["origin"].iloc[0] == times[row]
    assert_same(found, run.predict(frame, latest=True))


def test_a_row_with_a_wrong_date_does_not_stop_the_service():
    run, frame = trained(), daily(1000, seed=8)
    live = run.live(frame[:990])
    with pytest.raises(DualFlowError, match="without a gap"):
        live.update(frame[990:991].shift(365, freq="D"))
    assert_same(live.update(frame[990:]), run.predict(frame, latest=True))


def test_rows_without_times_keep_their_numbers_at_a_long_horizon():
    run, frame = trained(30, dated=False), tank(3600, seed=9, dated=False)
    whole = run.predict(frame).tail(90).reset_index(drop=True)
    live = run.live(frame[:3300])
    for start in range(3300, 3600, 100):
        found = live.update(frame[start : start + 100])
    assert_same(found, whole)
    assert_same(run.predict(frame, latest=True), whole)
