"""Small seeded versions of the what-if benchmark."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import dualflow
from dualflow.budgets import BUDGETS
from dualflow.data.plant import Plant
from dualflow.errors import DualFlowError
from tests.causal.what_if import trials
from tests.causal.what_if.control_loops import ControlLoop
from tests.systems import train

LOOP = ControlLoop(-2.0, 8.0, 1, True, 0.8, 0.03, 0.0, 1, False, True, True)
LOOPS = {
    "plain": LOOP,
    "unrecorded set point": replace(LOOP, recorded=False, valve_noise=0.02),
    "faster than the rows": replace(LOOP, lag=0.3, dead=0, cycles=8),
    "slow and noisy": replace(LOOP, lag=40.0, gain=-6.0, sensor_noise=0.1, cycles=4, late=True),
}


def cascade(rows, seed):
    """A pump fills a tank that nobody measures, which drains into one that overflows at 10."""
    rng = np.random.default_rng(seed)
    phases = np.outer(np.arange(1, 30), np.arange(rows)) / 160 + rng.uniform(0, 7, (29, 1))
    pump, upper, lower, levels = (3 + np.cos(phases).sum(0) / 4).clip(0.2), 5.0, 5.0, []
    for speed in pump:
        levels.append(min(10, lower + 0.02 * rng.standard_normal()) if lower < 10 else 10)
        flow = 0.17 * upper**0.5
        upper, lower = upper + 0.135 * speed - flow, min(10, lower + 1.1 * flow - 0.17 * lower**0.5)
    return pd.DataFrame({"pump": pump, "level": levels})


def test_the_plant():
    plant = Plant(1)
    run = dualflow.fit(
        plant.simulate(3600, 1), plant.graph, model={"nfeat": 2}, train={"epochs": 1}
    )
    sums = trials.holds(plant, run, 1, ahead=False, count=8).sum()
    assert (sums["miss"] / sums["effect"]) ** 0.5 < 0.08
    assert 0.8 < sums["covered"] / sums["cells"] < 0.98
    assert np.median(trials.reaches(plant, run, 1, count=3)) < 0.1


@pytest.mark.parametrize("loop", LOOPS.values(), ids=LOOPS)
def test_a_valve_is_answered_only_if_its_set_point_moved(loop):
    assert trials.ask(loop, 0)[0] < 0.25
    assert np.isnan(trials.ask(replace(loop, moves=False), 0)[0])


def test_a_refusal_names_the_loop_and_the_remedy():
    run = train(replace(LOOP, moves=False).simulate(1000, 0), LOOP.graph)
    with pytest.raises(DualFlowError, match=r"valve → level → valve.*set-point.*step test"):
        run.what_if(shift={"valve": 1})


def test_a_new_set_point_is_followed_by_its_loop():
    run = train(LOOP.simulate(3000, 0), LOOP.graph)
    answer = run.what_if(shift={"set_point": 1}, steps=80).groupby("node").last()
    change = answer["counterfactual"] - answer["baseline"]
    np.testing.assert_allclose(change[["level", "valve"]], [1, 1 / LOOP.gain], rtol=0.15)


def test_a_hidden_tank_runs_freely_and_stays_bounded():
    run, test = train(cascade(1024, 0), [("pump", "level")]), cascade(10_050, 1)
    answer = run.what_if(series=test[:50], schedule=test[50:][["pump"]]).query("node == 'level'")
    errors = answer["counterfactual"].to_numpy() - test["level"][50:]
    assert len(errors) == 10_000 and np.mean(errors**2) ** 0.5 < 0.1 * test["level"].std()
    assert answer["upper"].max() == 10


def test_a_setting_that_is_not_held_stays_where_it_is():
    rng = np.random.default_rng(0)
    heat = pd.DataFrame(rng.uniform(0, 100, (12, 2)).repeat(50, 0), columns=["left", "right"])
    warmth = (0.3 * heat["left"] + 0.1 * heat["right"]).shift().ewm(halflife=20).mean()
    frame = heat.assign(warmth=warmth.ewm(halflife=4).mean() + 0.1 * rng.standard_normal(600))
    run = train(frame, [("left", "warmth"), ("right", "warmth")])
    end = run.what_if({"left": 10}, steps=300).groupby("node").last().loc["warmth"]
    left, right = heat.iloc[-1]
    assert end["baseline"] == pytest.approx(0.3 * left + 0.1 * right, abs=1)
    assert end["counterfactual"] == pytest.approx(3 + 0.1 * right, abs=1)


def test_a_long_record_is_kept_as_periods_from_all_over_it():
    frame = cascade(5000, 0)
    with BUDGETS.changed(sample_cells=2048):
        model = train(frame, [("pump", "level")]).model
    pump = model.readings.sample.values[1] * model.scaling.scale[1] + model.scaling.mean[1]
    assert list(np.unique(model.readings.sample.first)) == [0, 512]
    np.testing.assert_allclose(pump[[0, -1]], frame["pump"][[0, 3999]], rtol=1e-5)


def test_far_beyond_its_range_a_cause_goes_on_at_the_slope_of_the_nearer_end():
    rng = np.random.default_rng(0)
    lamp = rng.uniform(0, 85, 3000)
    frame = pd.DataFrame({"lamp": lamp, "light": (lamp - 25).clip(0) + rng.standard_normal(3000)})
    answer = train(frame, [("lamp", "light")], data={"horizon": 0}).what_if({"lamp": 225})
    assert answer["counterfactual"].iloc[-1] == pytest.approx(200, rel=0.05)


@pytest.mark.parametrize(
    "loop",
    [LOOP, replace(LOOP, late=True, valve_noise=0.005), replace(LOOP, dead=0, cycles=4, lag=3.0)],
    ids=["exact", "late", "between rows"],
)
def test_a_loop_whose_edge_back_is_missing_is_refused(loop):
    run = train(replace(loop, moves=False).simulate(1000, 0), [("valve", "level")], epochs=1)
    with pytest.raises(DualFlowError, match=r"valve → level → valve.*Add level → valve"):
        run.what_if(shift={"valve": 1})


def test_a_valve_that_copies_a_level_is_refused_wherever_the_graph_puts_them():
    frame = replace(LOOP, moves=False, integral=False).simulate(600, 0)
    frame["other"] = np.random.default_rng(0).standard_normal(600)
    run = train(frame, [("valve", "other"), ("level", "other")], epochs=1)
    with pytest.raises(DualFlowError, match=r"valve → level → valve.*set both"):
        run.what_if(shift={"valve": 1})
    assert len(run.what_if(shift={"valve": 1, "level": 1})) == 90
