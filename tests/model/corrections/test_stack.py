from functools import cache

import numpy as np
import pandas as pd
import pytest

import dualflow
from dualflow.data import plant
from dualflow.data.plant import record
from tests.troubles.harness import exchanger

TRUTH, EDGES = exchanger(0).truth[:1000], exchanger(0).edges
TROUBLED = record(
    TRUTH,
    [
        plant.Outage("inlet", 820, 20),
        plant.Stuck("steam", 860, 4),
        plant.Shutdown(890, 30),
        plant.Stuck("outlet", 950, 1, 9000),
        plant.Bias("ambient", 970, offset=8),
    ],
)


def fit(frame=TRUTH, **data):
    return dualflow.fit(frame, EDGES, data=data, model={"nfeat": 8}, train={"epochs": 2})


@cache
def trained():
    return fit(horizon=3)


def test_contributions_stay_exact_through_every_trouble():
    parts = trained().contributions(TROUBLED, split="all").astype({"effect": str})
    groups = parts.groupby(["origin", "effect", "horizon"])
    total = groups["contribution"].sum() + groups["constant"].first()
    forecasts = trained().predict(TROUBLED).astype({"target": str})
    forecasts = forecasts.set_index(["origin", "target", "horizon"]).loc[total.index]
    np.testing.assert_allclose(total, forecasts["prediction"], rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(
    ("row", "inlet", "outlet"),
    [
        (500, "ok", "ok"),
        (830, "stale: inlet", "stale: inlet"),
        (862, "ok", "outside the training range: steam"),
        (950, "ok", "outside the training range: outlet"),
        (990, "outside the training range: ambient", "outside the training range: inlet"),
    ],
)
def test_a_live_forecast_and_its_status_are_those_of_the_whole_file(row, inlet, outlet):
    live = trained().predict(TROUBLED[: row + 1], latest=True).drop(columns="actual")
    later = trained().predict(TROUBLED).drop(columns="actual")
    later = later[later["origin"] == TRUTH.index[row]].reset_index(drop=True)
    pd.testing.assert_frame_equal(live, later, rtol=1e-4)
    assert live["status"].tolist() == [inlet] * 3 + [outlet] * 3


def test_eval_scores_every_row_and_shows_the_upset_ones_apart():
    clean = trained().evaluate()
    stopped = trained().evaluate(record(TRUTH, [plant.Shutdown(890, 30)]))
    assert stopped["n"].equals(clean["n"]) and not clean["n_upset"].any()
    assert (stopped["n_upset"] == 30 + stopped["horizon"]).all()
    assert (stopped["rmse"] > 5 * clean["rmse"]).all()
    np.testing.assert_allclose(stopped["rmse_healthy"], clean["rmse"], rtol=0.25)
    assert "upsets" in stopped.attrs["notes"][-1]


def test_a_shutdown_of_all_validation_is_named_made_up_for_and_can_be_overruled():
    frame = record(TRUTH, [plant.Shutdown(690, 107)])
    run = fit(frame, horizon=3)
    assert any(str(TRUTH.index[690]) in note for note in run.model.provenance.notes)
    metrics = run.evaluate()
    assert (metrics["rmse"] < 1.15 * trained().evaluate()["rmse"]).all()
    assert metrics["coverage"].mean() > 0.8
    assert not fit(frame, as_read="all").model.provenance.notes


def test_firm_bounds_hold_even_when_readings_pass_them():
    low, high = TRUTH["outlet"].quantile([0.2, 0.8])
    rows = fit(bounds={"outlet": [low, high]}).predict().query("target == 'outlet'")
    values = rows[["prediction", "lower", "upper"]].to_numpy()
    assert (values.min(), values.max()) == (low, high)


def test_a_sparse_random_walk_is_forecast_by_its_last_value():
    walk = TRUTH.assign(inlet=np.random.default_rng(4).standard_normal(1000).cumsum())
    frame = record(walk, [plant.Sparse("inlet", 24)])
    rows = fit(frame).predict().query("target == 'inlet'")
    np.testing.assert_allclose(rows["prediction"], frame["inlet"].ffill()[7:], atol=1e-4)
    assert (rows["status"][:700] == "ok").all()
