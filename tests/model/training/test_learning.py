"""What the flows must be able to learn."""

import numpy as np
import pandas as pd
import pytest
import torch

from dualflow.api.training import read_problem
from dualflow.config import load_config
from dualflow.errors import DualFlowError
from dualflow.model.training import loop
from tests.systems import edge_list, matrix, tank, train


def test_the_network_adds_what_is_not_linear_and_spoils_nothing(tank_run):
    metrics = tank_run.evaluate().query("horizon == 1").set_index("target")
    assert metrics.loc["tank", "rmse"] < 0.75 * metrics.loc["tank", "rmse_linear"]
    for target, noise in {"river": 1.5, "outflow": 0.2}.items():
        assert metrics.loc[target, ["rmse", "rmse_linear"]].tolist() == pytest.approx(
            [noise] * 2, 0.12
        )


@pytest.mark.parametrize("kind", ["edge", "gat"])
def test_each_flow_alone_learns_to_attend_to_the_largest_cause(kind):
    series = pd.DataFrame(np.random.default_rng(0).standard_normal((3000, 3)), columns=[*"abc"])
    series["y"] = series.max(axis=1)
    run = train(
        series,
        edge_list([(name, "y") for name in "abc"]),
        data={"targets": ["y"], "soft_sensor": True},
        model={"kind": kind, "linear": False, "nfeat": 1, "nheads": 4, "nhid": 8},
        epochs=25,
        lr=0.03,
        patience=25,
    )
    metrics = run.evaluate().iloc[0]
    assert metrics["r2_linear"] < 0.7 and metrics["r2"] > 0.85


@pytest.mark.parametrize("alike", [True, False])
def test_alike_edges_start_together_and_unlike_ones_apart(alike):
    rng, names = np.random.default_rng(0), [f"x{i}" for i in range(30)]
    causes = pd.DataFrame(rng.standard_normal((300 if alike else 2000, 30)), columns=names)
    signs = 1 if alike else np.resize([1, -1], 30)
    effects = signs * causes.abs().shift(1) + (1 if alike else 0.1) * rng.normal(size=causes.shape)
    series, graph = causes.join(effects.add_prefix("y")), edge_list([(x, f"y{x}") for x in names])
    problem, _ = read_problem(load_config({}), series, graph)
    trainer = loop.new_learner(problem, loop.fit_linear_flow(problem), torch.device("cpu"))
    for done in range(trainer.trial_epochs):
        trainer.epoch(done)
    assert problem.model.network.flow.own_weight.any() != alike


def test_a_second_hop_reads_what_the_first_cannot():
    a, noise = np.random.default_rng(0).standard_normal((2, 600))
    series = pd.DataFrame({"a": a, "b": noise, "c": np.roll(a, 1)})
    graph = edge_list([("a", "b"), ("b", "c")])
    near, far = (train(series, graph, data={"targets": ["c"]}, model={"hops": h}) for h in (1, 2))
    assert near.evaluate()["r2"].item() < 0.1 and far.evaluate()["r2"].item() > 0.99
    assert far.attention().set_index("cause")["hops"].to_dict() == {"a": 2, "b": 1, "c": 0}


def test_horizon_zero_reads_the_causes_present_and_the_targets_past():
    a = np.random.default_rng(0).standard_normal(500)
    series = pd.DataFrame({"a": a, "y": a.cumsum()})
    run = train(series, edge_list([("a", "y")]), data={"horizon": 0}, model={"nfeat": 1})
    metrics = run.evaluate().iloc[0]
    assert metrics["rmse"] < 0.02 and metrics["rmse_last"] == pytest.approx(1, abs=0.2)


def test_soft_sensors_find_their_inputs_among_many_and_need_no_labels_later():
    rng, names = np.random.default_rng(0), [f"s{i:02}" for i in range(40)]
    sensors = pd.DataFrame(rng.standard_normal((2500, 40)), columns=names)
    labs = {"product": sensors.s03 * sensors.s17, "late": sensors.s05.shift(2).abs() + sensors.s30}
    series = sensors.join(pd.DataFrame(labs).mask(rng.random((2500, 2)) < 0.5))
    data = {"targets": list(labs), "soft_sensor": True}
    run = train(series, matrix(names, [("s00", "s01")]), data=data, epochs=None)
    metrics = run.evaluate()
    assert (metrics["r2"] > 0.9).all() and (metrics["r2_mean"] <= 0).all()
    edges = run.attention()
    used = edges.query("importance > 0.1").groupby("effect")["cause"].agg(set).to_dict()
    assert len(edges) == 80 and used == {"product": {"s03", "s17"}, "late": {"s05", "s30"}}
    assert run.predict(sensors)["prediction"].equals(run.predict(series)["prediction"])


def test_glitches_in_the_training_rows_spoil_neither_flow():
    series = tank(1500)
    series.iloc[[200, 500, 501]] = -9999
    metrics = train(series, epochs=20).evaluate().set_index("target")
    assert metrics.loc["outflow", "rmse_linear"] < 0.3
    assert metrics.loc["tank", "rmse"] < 0.8 * metrics.loc["tank", "rmse_linear"]


def test_flat_and_empty_columns_change_no_forecast_when_they_come_alive():
    series = tank().assign(flat=7.0, empty=np.nan)
    edges = [("flat", "tank"), ("empty", "tank"), ("river", "tank"), ("rain", "flat")]
    run = train(series, edge_list(edges))
    before, after = run.predict(series), run.predict(series.assign(flat=9.0, empty=3.0))
    assert np.isfinite(before["prediction"]).all()
    assert after.query("target == 'tank'").equals(before.query("target == 'tank'"))
    assert after.query("target == 'flat'")["prediction"].to_numpy() == pytest.approx(9)


def test_training_stops_early_and_keeps_the_best_epoch():
    noise = pd.DataFrame(np.random.default_rng(0).standard_normal((300, 5)), columns=tank().columns)
    errors = train(noise, epochs=200, patience=3).history["val_error"]
    assert len(errors) == errors.idxmin() + 1 + 3


@pytest.mark.parametrize("kind", ["edge", "gat"])
def test_a_diverging_loss_names_the_learning_rate(kind):
    with pytest.raises(DualFlowError, match=r"diverged in epoch 1.*train\.lr"):
        train(tank(), model={"kind": kind}, lr=1e6)


def test_an_untrained_flow_has_the_loss_of_predicting_zero():
    loss = train(tank(1500), epochs=1, lr=1e-9).history["train_loss"].item()
    assert loss == pytest.approx(0.5, abs=0.02)  # half the mean square of a goal of unit size


@pytest.mark.parametrize(("row", "value"), [(100, 2.1e9), (100, 3.4e18), (300, 9000)])
def test_one_absurd_reading_is_named_and_changes_little(row, value):
    series = tank()
    series.iloc[row, 3] = value
    run = train(series)
    np.testing.assert_allclose(run.evaluate()["rmse"], train(tank()).evaluate()["rmse"], rtol=0.1)
    assert any("absurd" in note and "tank" in note for note in run.model.provenance.notes)
    assert series.iloc[row, 3] == value


def test_rare_bursts_of_a_cause_do_not_throw_its_effect():
    rng = np.random.default_rng(0)
    cause = rng.standard_normal(3000)
    series = pd.DataFrame({"a": cause, "y": np.roll(cause, 1) + 0.3 * rng.standard_normal(3000)})
    series.loc[150::300, "a"] = 3000
    metrics = train(series, edge_list([("a", "y")])).evaluate().iloc[0]
    assert metrics["rmse"] < metrics["rmse_last"]
