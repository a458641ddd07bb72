"""Training rows are never passed off as test rows, however the file has changed."""

import json

import numpy as np
import pandas as pd
import pytest

from dualflow.errors import DualFlowError
from dualflow.evaluation.metrics import as_json
from tests.systems import tank, train

CHANGES = {
    "unchanged": (lambda rows: rows.iloc[100:500], 80),
    "grown": (lambda rows: rows.iloc[100:], 180),
    "rolled on": (lambda rows: rows.iloc[250:], 180),
    "cut short": (lambda rows: rows.iloc[100:450], 30),
    "thinned in the middle": (lambda rows: rows.drop(rows.index[200:260]).iloc[100:], 180),
}


@pytest.fixture(scope="module", params=[True, False], ids=["dated", "numbered"])
def trained(request):
    rows = tank(600, dated=request.param)
    return train(renumbered(rows.iloc[100:500])), rows


def renumbered(rows):
    return rows if isinstance(rows.index, pd.DatetimeIndex) else rows.reset_index(drop=True)


@pytest.mark.parametrize("change", CHANGES)
def test_only_unseen_rows_are_test_rows(trained, change):
    (run, rows), (edit, unseen) = trained, CHANGES[change]
    assert set(run.evaluate(renumbered(edit(rows)))["n"]) == {unseen}


def test_the_training_rows_alone_have_no_test_rows(trained):
    run, rows = trained
    with pytest.raises(DualFlowError, match="no test rows"):
        run.evaluate(renumbered(rows.iloc[100:400]), "test")


def test_seen_readings_are_known_under_new_times_and_seen_times_under_new_readings():
    run = train(tank())
    assert set(run.evaluate(tank().shift(400, freq="D"))["n"]) == {80}
    assert set(run.evaluate(tank().round(2))["n"]) == {80}


def test_a_numbered_file_that_cannot_be_recognised_is_not_called_test(project):
    tank(dated=False).to_csv("series.csv", index=False)
    run = train("series.csv")
    tank(dated=False).round(2).to_csv("series.csv", index=False)
    with pytest.raises(DualFlowError, match="cannot be told apart"):
        run.evaluate()
    assert run.evaluate(tank(seed=1, dated=False)).attrs["verdict"]["split"] == "all"


def test_split_by_dates_and_excluded_periods():
    data = {
        "split": ["2024-03-02 12:00", "2024-03-03"],
        "exclude": [["2024-03-03 06:00", "2024-03-03 06:50"]],
    }
    run = train(tank(), data=data)
    counts = {split: run.evaluate(split=split)["n"][0] for split in ("train", "val", "test")}
    assert counts == {"train": 216 - 3, "val": 72, "test": 112 - 6 - 3}


def test_seen_rows_that_are_appended_again_are_not_test_rows():
    rows = tank(dated=False)
    again = pd.concat([rows, rows[200:], tank(50, seed=1, dated=False)], ignore_index=True)
    assert set(train(rows).evaluate(again)["n"]) == {80 + 80 + 50}


def test_a_split_by_dates_cuts_every_episode():
    rows = pd.concat([tank(200, seed).assign(line=seed) for seed in range(3)])
    run = train(rows, data={"episode": "line", "split": ["2024-03-01 20:00", "2024-03-02 02:00"]})
    counts = [run.evaluate(split=split)["n"][0] for split in ("train", "val", "test")]
    assert counts == [3 * 117, 3 * 36, 3 * 44]


def test_excluded_row_numbers_follow_their_rows():
    rows = tank(dated=False)
    rows.loc[350:369] = 1000
    run = train(rows, data={"exclude": [[350, 369]]})
    later, whole = run.evaluate(rows[30:].reset_index(drop=True)), run.evaluate()
    assert later["n"].equals(whole["n"])
    np.testing.assert_allclose(later["rmse_linear"], whole["rmse_linear"], rtol=1e-5)


def coarse(rows):
    """Slow readings of few digits, whose pairs of rows recur by chance."""
    steps = np.random.default_rng(3).normal(0, 0.3, (2, rows))
    feed = pd.Series(steps[0]).ewm(alpha=0.05).mean() * 20
    return pd.DataFrame({"feed": feed.round(2), "lab": 2 * feed + steps[1]})


def test_rows_that_recur_by_chance_are_still_test_rows():
    data = {"targets": ["lab"], "soft_sensor": True}
    run = train(coarse(3000)[:1200], [("feed", "lab")], data=data)
    assert run.evaluate()["n"][0] == 240
    assert run.evaluate(coarse(3000))["n"][0] == 240 + 1800


def test_the_unchanged_file_gives_the_metrics_that_training_wrote(tmp_path):
    rows = tank(dated=False)
    rows.iloc[340:380] = rows.iloc[100:140].to_numpy()
    run = train(rows, out=tmp_path)
    written = json.loads((tmp_path / "metrics.json").read_text("utf-8"))
    assert as_json(run.evaluate()) == written
