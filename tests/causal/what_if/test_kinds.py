"""Angles and counters."""

import numpy as np
import pandas as pd
import pytest

from dualflow.errors import DualFlowError
from tests.systems import train


def site(rows=900):
    """A vane follows the wind about north, which cools a wall. A meter counts a pump's flow."""
    noise = np.random.default_rng(0).standard_normal((5, rows))
    wind, pump = (pd.Series(x).ewm(alpha=0.3).mean() for x in (60 * noise[0], 5 * noise[1]))
    flow = 20 + pump.shift(fill_value=0) + 0.2 * noise[2]
    return pd.DataFrame(
        {
            "wind": wind % 360,
            "vane": (wind.shift(fill_value=0) + 2 * noise[3]) % 360,
            "wall": 15 + 0.1 * wind.shift(fill_value=0) + 0.2 * noise[4],
            "pump": 50 + pump,
            "meter": flow.groupby(np.arange(rows) // 250).cumsum(),
        }
    )


@pytest.fixture(scope="module")
def run():
    edges = [("wind", "vane"), ("wind", "wall"), ("pump", "meter")]
    return train(site(), edges, data={"angles": ["wind", "vane"]}, epochs=1)


def end(answer):
    return answer.groupby("node").last()


@pytest.mark.parametrize("wind", [340, -20, 1])
def test_an_angle_runs_on_across_north(run, wind):
    last = end(run.what_if({"wind": wind}, series=site()))
    assert last["counterfactual"]["vane"] == pytest.approx(wind % 360, abs=0.9)
    assert last["counterfactual"]["wall"] == pytest.approx(13 if wind != 1 else 15.1, abs=0.1)
    assert (last["upper"] - last["lower"])["vane"] % 360 < 10 and last["lower"]["vane"] > 300


def test_a_counter_adds_up_the_change_in_its_rate(run):
    frame = site()
    answer = run.what_if({"pump": 52}, steps=2000, series=frame)
    meter = end(answer).loc["meter"]
    assert meter["counterfactual"] == pytest.approx(frame["meter"].iloc[-1] + 44_000, rel=0.005)
    assert meter["lower"] < meter["counterfactual"] < meter["upper"] < meter["lower"] + 500
    assert "range" not in " ".join(answer.attrs["notes"])
    past = end(run.what_if(None, 100, 101, frame, shift={"pump": 1})).loc["meter"]
    assert past["counterfactual"] - past["actual"] == pytest.approx(100, rel=0.03)
    goal = {"meter": frame["meter"].iloc[-1] + 2200}
    found = end(run.what_if(None, None, 100, frame, reach=goal, by="pump"))
    assert found["counterfactual"]["pump"] == pytest.approx(52, abs=0.1)
    with pytest.raises(DualFlowError, match="meter is a counter"):
        run.what_if({"meter": 0}, series=frame)
