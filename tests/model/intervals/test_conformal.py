from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.systems import train


def stormy(rows, seed):
    """The noise is five times as large in storms, which last about a hundred rows."""
    rng = np.random.default_rng(seed)
    storm = (rng.random(rows // 100) < 0.25).repeat(100)
    a, noise = rng.standard_normal((2, rows))
    return pd.DataFrame({"a": a, "y": 0.5 * np.roll(a, 1) + noise * np.where(storm, 5, 1)}), storm


def held(forecasts):
    inside = forecasts["actual"].between(forecasts["lower"], forecasts["upper"])
    return pd.Series(inside.to_numpy(), forecasts["time"])[:-1]


@pytest.fixture(scope="module")
def run():
    return train(stormy(4000, 0)[0], [("a", "y")])


@pytest.mark.parametrize("level", [0.6, 0.9, 0.97])
def test_intervals_hold_their_share_in_calm_and_in_storms(run, level):
    series, storm = stormy(6000, 1)
    inside = held(run.predict(series, level=level))
    for rows in (storm, ~storm):
        assert inside[rows[inside.index]].mean() == pytest.approx(level, abs=0.06)


def test_misses_widen_the_intervals_when_the_state_gives_no_warning():
    a, noise = np.random.default_rng(0).standard_normal((2, 3000))
    series = pd.DataFrame({"a": a, "y": np.roll(a, 1) + 0.1 * noise})
    run = train(series[:2000], [("a", "y")])
    series.loc[2000:, "y"] += 0.2 * noise[2000:]
    assert held(run.predict(series))[2200:].mean() > 0.8
    run.model.intervals = replace(run.model.intervals, memory=0)
    assert held(run.predict(series))[2200:].mean() < 0.6


def test_the_interval_score_is_the_width_and_the_weighted_miss(run):
    series = stormy(1000, 2)[0]
    rows = run.predict(series, level=0.8).dropna(subset="actual")
    miss = np.maximum(rows["lower"] - rows["actual"], rows["actual"] - rows["upper"]).clip(0)
    score = run.evaluate(series, "all", 0.8)["interval_score"].item()
    assert score == pytest.approx((rows["upper"] - rows["lower"] + 10 * miss).mean(), rel=1e-4)


def test_forecasts_are_the_same_in_chunks(run, budgets):
    series = stormy(1000, 2)[0]
    whole = run.predict(series)
    budgets(chunk_cells=70)
    pd.testing.assert_frame_equal(run.predict(series), whole, atol=1e-4)
