"""Floors, and values that a tag rests on."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from tests.systems import train

ROWS = 2000
RANDOM = np.random.default_rng(0)
FEED = RANDOM.standard_normal(ROWS)
SKEWED = np.exp(lfilter([0.5], [1, -0.9], RANDOM.standard_normal(ROWS)))
RARE = np.where(RANDOM.random(ROWS) < 0.04, RANDOM.gamma(2, 3, ROWS), 0)
SET_POINT = RANDOM.integers(40, 60, ROWS)[np.cumsum(RANDOM.random(ROWS) < 1 / 60)].astype(float)


def forecasts(values, horizon, trained_rows=1500):
    frame = pd.DataFrame({"feed": FEED, "tag": values})
    run = train(frame[:trained_rows], [("feed", "tag")], data={"horizon": horizon})
    return run.predict(frame).query("origin >= @trained_rows").dropna()


def test_a_tag_that_was_never_negative_gets_no_negative_bound():
    assert forecasts(SKEWED, 12)["lower"].min() == 0


def test_the_floor_goes_once_a_reading_passes_it():
    rows = forecasts(SKEWED - 5 * (np.arange(ROWS) >= 1700), 1)
    assert rows.query("origin < 1700")["lower"].min() >= 0
    assert rows.query("origin >= 1900")["prediction"].median() < -2


@pytest.mark.parametrize("horizon", [1, 12])
def test_intermittent_demand_has_zero_in_every_interval(horizon):
    rows = forecasts(RARE, horizon)
    assert (rows["lower"] == 0).all()


@pytest.mark.parametrize("horizon", [1, 12])
def test_a_set_point_at_rest_is_covered_and_is_not_frozen(horizon):
    rows = forecasts(SET_POINT, horizon)
    held = rows["actual"].between(rows["lower"], rows["upper"])
    assert held[rows["actual"] == SET_POINT[rows["origin"]]].all()
    assert "frozen: tag" not in set(rows["status"])
