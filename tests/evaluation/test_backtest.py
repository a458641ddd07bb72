import numpy as np
import pandas as pd
import pytest

import dualflow
from dualflow import DualFlowError
from dualflow.api import backtest as backtest_api
from tests.systems import edge_list, tank, train

QUICK = {"model": {"nfeat": 3}, "train": {"epochs": 1, "device": "cpu"}}


def backtest(frame, data=None, **options):
    config = QUICK | {"data": data or {}}
    return dualflow.backtest(config, series=frame, graph=edge_list(), **options)


def test_a_fold_equals_a_fit_on_its_past_that_is_scored_on_its_period():
    frame = tank()
    found = backtest(frame, folds=2)
    spans = found[["fold", "start", "end"]].drop_duplicates().to_numpy().tolist()
    assert spans == [[1, *frame.index[[200, 299]]], [2, *frame.index[[300, 399]]]]
    run = train(frame[:300], data={"split": [0.875, 0.125, 0]}, epochs=1)
    second = found[found["fold"] == 2].iloc[:, 3:].reset_index(drop=True)
    pd.testing.assert_frame_equal(second, run.evaluate(frame, "test"), rtol=1e-4)
    assert found.attrs["notes"][0].startswith("The model beats the best simple forecast in every")
    assert found.attrs["notes"][1].startswith("It does not decay")


def test_a_fit_sees_nothing_that_had_not_arrived(monkeypatch):
    seen, pose = [], backtest_api.problem_of

    def spy(config, table, graph):
        seen.append(table.frame.count().to_dict())
        return pose(config, table, graph)

    monkeypatch.setattr(backtest_api, "problem_of", spy)
    backtest(tank(), {"delay": {"TANK": "50min"}}, folds=2)
    assert [(rows["rain"], rows["tank"]) for rows in seen] == [(200, 195), (300, 295)]


def test_periods_and_origins_by_the_clock():
    frame, start = tank(432), "2024-03-02 12:00"
    found = backtest(frame, {"horizon": 6}, start=start, refit="1d", every="2h")
    assert found["start"].unique().tolist() == list(pd.date_range(start, periods=2))
    assert found.groupby("fold")["n"].unique().tolist() == [[12], [6]]
    assert found["end"].iloc[0] == pd.Timestamp("2024-03-03 10:50")


def test_a_lost_period_is_told():
    frame = tank(900)
    frame.loc[frame.index[450:], "outflow"] *= -1
    notes = backtest(frame, {"targets": ["outflow"]}, folds=3).attrs["notes"]
    assert "but not in period 1 (" in notes[0]
    assert notes[-1].startswith("Over all periods, outflow has RMSE")


def test_a_soft_sensor_decays_though_its_baseline_does_too():
    feed, noise = np.random.default_rng(0).standard_normal((2, 600))
    frame = pd.DataFrame({"feed": feed, "lab": 0.3 * feed + 0.05 * noise + np.arange(600) / 50})
    config = QUICK | {"data": {"targets": ["lab"], "soft_sensor": True}}
    graph = [("feed", "lab")]
    once, twice = (dualflow.backtest(config, series=frame, graph=graph, folds=n) for n in (1, 2))
    stale = np.sqrt(2 * once["rmse"][0] ** 2 - twice["rmse"][0] ** 2)  # in the second period
    note = twice.attrs["notes"][1]
    assert note.startswith("It decays") and f" {stale / twice['rmse'][1] - 1:.0%} more" in note


def test_origins_that_miss_every_lab_value_are_blamed():
    frame = tank(dated=False)
    frame.loc[1::2, "outflow"] = np.nan
    with pytest.raises(DualFlowError, match="at the times that `every` picks"):
        backtest(frame, {"targets": ["outflow"], "soft_sensor": True}, start=301, folds=1, every=2)


def test_a_graph_is_discovered_once_and_an_empty_period_is_left_out():
    frame = tank(600, dated=False)
    frame.loc[400:499, "outflow"] = np.nan
    found = dualflow.backtest(QUICK | {"data": {"targets": ["outflow"]}}, series=frame, folds=3)
    assert found["fold"].tolist() == [1, 3] and (found["rmse"] < found["rmse_last"]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 2, "refit": "1d"}, "not both"),
        ({"folds": 0}, "folds=0"),
        ({"start": "2030-01-01"}, "no rows to score"),
        ({"start": "2020-01-01"}, "no rows to train on"),
        ({"start": "soon"}, "`start`: 'soon'"),
        ({"start": "2024-03-01 00:30"}, "before 2024-03-01 00:30:00, has too few rows"),
        ({"every": "1s"}, "less than one row"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(DualFlowError, match=message):
        backtest(tank(), **options)


def test_the_command_writes_a_table_or_a_page_and_never_an_input(project, command):
    done = command("backtest", "--folds", 2, "--out", "folds.csv")
    assert done.returncode == 0 and "every period" in done.stdout
    assert list(pd.read_csv("folds.csv"))[:5] == ["fold", "start", "end", "target", "horizon"]
    assert command("backtest", "--folds", 1, "--out", "folds.html").returncode == 0
    assert "every period" in (project / "folds.html").read_text("utf-8")
    for name in ("series.csv", "graph.csv", "config.yaml"):
        assert "is an input" in command("backtest", "--out", name).stderr
