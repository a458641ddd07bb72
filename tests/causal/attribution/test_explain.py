import numpy as np
import pandas as pd
import pytest

import dualflow
from dualflow import DualFlowError
from tests.systems import tank

FRAME = tank(1500)


@pytest.mark.parametrize("horizon", [None, 2])
def test_the_parts_add_up_to_what_predict_gives(tank_run, horizon):
    parts = tank_run.explain("TANK", FRAME.index[1400], horizon=horizon)
    rows = tank_run.predict().query(f"target == 'tank' and horizon == {horizon or 1}")
    before, now = rows.set_index("time").loc[FRAME.index[1399:1401]].to_dict("records")
    assert parts["contribution"].sum() == pytest.approx(now["prediction"], abs=1e-4)
    assert parts["before"].sum() == pytest.approx(before["prediction"], abs=1e-4)
    for key in ("prediction", "lower", "upper", "actual"):
        assert parts.attrs[key] == pytest.approx(now[key], abs=1e-4)
    assert parts.set_index("cause")["reading"]["river"] == FRAME["river"][now["origin"]]


def test_the_cause_that_moved_comes_first(tank_run):
    frame = FRAME.copy()
    frame.loc[frame.index[1398:1400], "rain"] = -2, 2
    parts = tank_run.explain("river", frame.index[1400], frame)
    assert parts["cause"][0] == "rain" and parts["change"][0] == pytest.approx(18, rel=0.1)
    assert "most by rain (+1" in parts.attrs["notes"][3]


@pytest.mark.parametrize(("miss", "words"), [(0.1, "a usual miss"), (9, "an unusual miss")])
def test_a_miss_is_judged(tank_run, miss, words):
    frame, at = FRAME.copy(), FRAME.index[1400]
    frame.loc[at, "river"] = tank_run.explain("river", at).attrs["prediction"] + miss
    assert words in tank_run.explain("river", at, frame).attrs["notes"][1]


def test_the_last_row_and_the_future(tank_run):
    assert tank_run.explain("river").attrs["time"] == str(FRAME.index[-1])
    ahead = tank_run.explain("river", FRAME.index[-1] + pd.Timedelta("20min")).attrs
    assert ahead["horizon"] == 2 and np.isnan(ahead["actual"])


@pytest.mark.parametrize(
    ("target", "at", "horizon", "message"),
    [
        ("rivr", None, None, "Did you mean 'river'"),
        ("river", "2024-03-01 00:10", None, "Give a later time"),
        ("river", "2030-01-01", None, "Give an earlier time"),
        ("river", None, 3, "give 1 to 2"),
    ],
)
def test_bad_questions_are_named(tank_run, target, at, horizon, message):
    with pytest.raises(DualFlowError, match=message):
        tank_run.explain(target, at, horizon=horizon)


def test_a_discovered_graph_is_owned_up_to(tank_run):
    run = dualflow.fit(tank(), model={"nfeat": 3}, train={"epochs": 1, "device": "cpu"})
    assert "discovered" in run.explain("tank").attrs["notes"][-1]
    assert "discovered" not in tank_run.explain("tank").attrs["notes"][-1]


def test_the_command(project, command):
    command("train")
    done = command("explain", "--target", "tank", "--at", "2024-03-03 12:00", "--out", "p.parquet")
    assert "The forecast of tank for 2024-03-03 12:00:00" in done.stdout, done.stderr
    assert set(pd.read_parquet("p.parquet")["cause"]) == {"river", "valve", "tank", "(constant)"}
