"""Forecasts follow a plant that changes after training, and lose nothing while it does not."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from tests.systems import train

CHANGE = 2100


@cache
def heater():
    """Steam heats a tank, with a lag."""
    shocks, noise = np.random.default_rng(0).standard_normal((2, 2800))
    steam = lfilter([0.3], [1, -0.95], shocks)
    heat = lfilter([0, 0.6], [1, -0.7], steam) + lfilter([0.1], [1, -0.7], noise)
    index = pd.date_range("2024", periods=2800, freq="10min", name="time")
    return pd.DataFrame({"steam": 20 + steam, "heat": 70 + heat}, index)


@cache
def trained(horizon):
    return train(heater()[:2000], [("steam", "heat")], data={"horizon": horizon})


def rmse(forecasts, start, stop):
    rows = forecasts[forecasts["time"].isin(heater().index[start:stop])]
    return np.sqrt(np.mean((rows["prediction"] - rows["actual"]) ** 2))


def changed(column, gain=1.0, offset=0.0):
    frame = heater().copy()
    frame.loc[frame.index[CHANGE] :, column] = frame[column][CHANGE:] * gain + offset
    return frame


@pytest.mark.parametrize("horizon", [1, 12])
@pytest.mark.parametrize(
    "change",
    [("steam", 1, 2), ("steam", 1.15, 0), ("heat", 1, 10), ("heat", 1, -10)],
    ids=["offset", "gain", "higher level", "lower level"],
)
def test_a_change_is_followed_within_300_rows(horizon, change):
    usual, after = (trained(horizon).predict(frame) for frame in (heater(), changed(*change)))
    assert rmse(after, CHANGE + 300, None) < 2 * rmse(usual, CHANGE + 300, None)
    later = after[after["time"] >= heater().index[CHANGE + 300]].dropna()
    assert later["actual"].between(later["lower"], later["upper"]).mean() > 0.8


def test_an_unchanged_plant_keeps_the_networks_accuracy():
    metrics = trained(1).evaluate(heater(), "all")
    assert metrics["rmse"].item() < 1.02 * metrics["rmse_linear"].item()


@pytest.mark.parametrize(("column", "value"), [("heat", 0.0), ("steam", 0.0), ("heat", 9000.0)])
def test_nothing_is_learned_from_an_upset(column, value):
    frame = heater().copy()
    frame.loc[frame.index[CHANGE : CHANGE + 50], column] = value
    usual, after = (trained(1).predict(rows) for rows in (heater(), frame))
    assert rmse(after, CHANGE + 54, CHANGE + 150) < 1.1 * rmse(usual, CHANGE + 54, CHANGE + 150)


def test_a_frozen_input_is_an_outage_and_says_so():
    frozen, blank = heater().copy(), heater().copy()
    frozen.iloc[CHANGE:, 0] = frozen.iloc[CHANGE, 0]
    blank.iloc[CHANGE + 1 :, 0] = np.nan
    found, expected = (trained(1).predict(frame) for frame in (frozen, blank))
    assert set(found["status"].tail(600)) == {"frozen: steam"}
    assert rmse(found, CHANGE + 20, None) < 1.05 * rmse(expected, CHANGE + 20, None)
    [note] = trained(1).predict(frozen, latest=True).attrs["notes"]
    assert "Frozen" in note and "steam" in note


def test_an_episode_learns_nothing_from_the_one_before():
    first, second = changed("heat", offset=10)[CHANGE:], heater()[:300]
    frame = pd.concat([heater()[:1000].assign(batch="a"), heater()[1000:2000].assign(batch="b")])
    run = train(frame, [("steam", "heat")], data={"episode": "batch"})
    second = second.set_axis(second.index + pd.Timedelta(days=30)).assign(batch="d")
    both = run.predict(pd.concat([first.assign(batch="c"), second])).query("episode == 'd'")
    np.testing.assert_allclose(both["prediction"], run.predict(second)["prediction"], atol=1e-4)
