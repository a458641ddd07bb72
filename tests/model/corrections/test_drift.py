import numpy as np
import pandas as pd
import pytest

import dualflow
from dualflow.model.forecast import explained
from tests.systems import train

EVERY, DELAY, ROWS = 4, 6, 1600
GRAPH = [("feed", "lab"), ("heat", "lab")]
BOUNDS = ["prediction", "lower", "upper"]


@pytest.fixture(scope="module")
def plant():
    """A fouling process with dead time: its sensors and lab values, and the truth in every row."""
    feed, heat, walk, noise = np.random.default_rng(0).standard_normal((4, ROWS))
    truth = np.roll(feed, 12) + heat + 0.08 * walk.cumsum() + np.arange(ROWS) / 300
    lab = np.where(np.arange(ROWS) % EVERY == 0, truth + 0.05 * noise, np.nan)
    return pd.DataFrame({"feed": feed, "heat": heat, "lab": lab}), truth


def soft_sensor(frame, **data):
    data = {"targets": ["lab"], "soft_sensor": True} | data
    return train(frame, GRAPH, data=data, model={"nfeat": "auto"})


@pytest.fixture(scope="module")
def run(plant):
    return soft_sensor(plant[0], delay={"lab": DELAY})


def as_known_at(frame, row, delays):
    known = frame.iloc[: row + 1].copy()
    for name, rows in delays.items():
        known.loc[known.index[row + 1 - rows :], name] = np.nan
    return known


def test_lab_values_remove_the_drift(plant, run):
    frame, truth = plant
    found = run.predict(frame).set_index("time").loc[1280:]
    assert np.sqrt(np.mean((found["prediction"] - truth[1280:]) ** 2)) < 0.33  # the walk: 0.22
    assert 0.83 <= run.evaluate()["coverage"].item() <= 0.97
    assert "Corrected for drift" in run.evaluate().attrs["notes"][-1]


def test_other_soft_sensors_never_read_their_target_and_point_to_the_key(plant):
    frame, _ = plant
    plain = soft_sensor(frame)
    with_labs, without = (plain.predict(f)[BOUNDS] for f in (frame, frame.drop(columns="lab")))
    pd.testing.assert_frame_equal(with_labs, without)
    assert "data.delay" in plain.evaluate().attrs["notes"][-1]
    steady = frame.assign(lab=frame["heat"] + np.random.default_rng(1).normal(0, 0.1, ROWS))
    assert not soft_sensor(steady).model.drift.note


@pytest.mark.parametrize(
    "data",
    [
        {"soft_sensor": True, "delay": {"lab": DELAY, "heat": 2}},
        {"soft_sensor": True, "horizon": 1, "delay": {"lab": DELAY}},
        {"horizon": 0, "delay": {"lab": DELAY}},
        {"horizon": 1, "delay": {"lab": DELAY, "feed": 3}},
    ],
    ids=str,
)
def test_eval_equals_a_replay_that_reveals_each_value_when_it_arrives(plant, data):
    frame = plant[0][:700]
    run = train(frame, GRAPH, data={"targets": ["lab"], "split": [0.6, 0.35, 0.05]} | data)
    rows = frame.index[665:][frame["lab"][665:].notna()]
    origins = rows - run.config.data.horizon
    replay = pd.concat(
        run.predict(as_known_at(frame, row, data["delay"]), latest=True) for row in origins
    )
    whole = run.predict(frame).set_index("origin").loc[origins]
    assert replay[BOUNDS].to_numpy() == pytest.approx(whole[BOUNDS].to_numpy(), abs=1e-4)
    actual, [metrics] = frame["lab"][rows].to_numpy(), run.evaluate().to_dict("records")
    rmse = np.sqrt(np.mean((replay["prediction"] - actual) ** 2))
    assert rmse == pytest.approx(metrics["rmse"], rel=1e-4)
    inside = (replay["lower"] <= actual) & (actual <= replay["upper"])
    assert inside.mean() == pytest.approx(metrics["coverage"])


def test_the_memory_is_finite(plant, run):
    frame, model = pd.concat([plant[0]] * 2, ignore_index=True), run.model
    tail = frame.tail(model.hindsight + model.task.lags.reach)
    assert len(tail) < 0.8 * len(frame)
    latest, whole = run.predict(tail, latest=True)[BOUNDS], run.predict(frame)[BOUNDS].tail(1)
    assert latest.to_numpy() == pytest.approx(whole.to_numpy(), abs=1e-4)


def test_intervals_widen_without_lab_values(plant, run):
    frame, _ = plant
    fed, starved = (run.predict(f, latest=True) for f in (frame, frame.drop(columns="lab")))
    assert (starved["upper"] - starved["lower"]).item() > 2 * (fed["upper"] - fed["lower"]).item()


def test_the_status_says_when_lab_values_stop_arriving(plant, run):
    frame, overdue = plant[0].copy(), "no recent lab value: lab"
    assert overdue not in set(run.predict(frame)["status"][DELAY:])
    frame.loc[1501:1559, "lab"] = np.nan
    status = run.predict(frame).set_index("origin")["status"].loc[100:]
    assert status.index[status == overdue].tolist() == [*range(1501 + EVERY + DELAY, 1560 + DELAY)]
    for known in (frame[:1550], plant[0].drop(columns="lab")):
        latest = run.predict(known, latest=True)
        assert latest["status"].item() == overdue
        assert latest.attrs["notes"] == ["No recent lab value to correct drift with: lab."]
    frame.loc[1549, "heat"] = np.nan
    assert run.predict(frame[:1550], latest=True)["status"].item() == "stale: heat"


def test_a_mistyped_lab_value_is_ignored_but_a_step_is_followed(plant, run):
    frame, _ = plant
    typo, step = frame.copy(), frame.copy()
    typo.loc[1400, "lab"] *= 100
    step.loc[1400:, "lab"] += 5
    usual, typo, step = (
        run.predict(f).set_index("time")["prediction"] for f in (frame, typo, step)
    )
    assert (typo - usual).abs().max() < 0.8
    assert (step - usual).loc[1440:].between(4.5, 5.5).all()


def test_the_correction_is_kept_and_contributions_still_add_up(plant, run, tmp_path):
    frame, model = plant[0], run.model
    loaded = dualflow.load(soft_sensor(frame, delay={"lab": DELAY}).save(tmp_path / "run"))
    pd.testing.assert_frame_equal(loaded.predict(frame), run.predict(frame))
    series = model.series(run.inputs.table(frame))
    [found] = explained(model, series, series.origins()[-20:])
    total = model.network.constant + found.contributions.sum(0) + found.rest
    assert found.rest.abs().min() > 0.1
    assert total.numpy() == pytest.approx(found.forecast.model.numpy(), abs=1e-5)


def test_a_step_below_zero_is_followed_though_training_showed_no_drift():
    feed, heat, noise = np.random.default_rng(3).standard_normal((3, ROWS))
    frame = pd.DataFrame({"feed": feed, "heat": heat, "lab": 6 + heat + 0.1 * noise})
    run = soft_sensor(frame[:1000], delay={"lab": 2})
    frame.loc[1100:, "lab"] -= 8
    rows = run.predict(frame).query("time >= 1400")
    assert (rows["prediction"] - rows["actual"]).abs().mean() < 0.3
