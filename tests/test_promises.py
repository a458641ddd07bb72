"""The four promises, for every kind of model and task, on random graphs with gaps in the data."""

import zlib
from dataclasses import dataclass

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch

import dualflow
from tests.systems import matrix, same_weights, train, wide

ROWS, TEST_BEGINS, PERIOD = 300, 240, 12
LONG = {"nfeat": "auto", "seasons": [PERIOD]}
SETUPS = {
    "edge": ({"horizon": 2}, {}),
    "edge, two hops": ({}, {"hops": 2, "dropout": 0.2}),
    "edge alone": ({}, {"linear": False}),
    "edge, present": ({"horizon": 0}, {}),
    "edge, present, two hops": ({"horizon": 0}, {"hops": 2}),
    "edge, soft": ({"soft_sensor": True}, {}),
    "edge, long past": ({"horizon": 3}, LONG),
    "edge, long past, present": ({"horizon": 0}, LONG),
    "edge, known": ({"horizon": 3, "known": ["n0"]}, LONG),
    "edge, late": ({"horizon": 2, "delay": {"n0": 2, "n1": 4}}, LONG),
    "gat": ({"horizon": 2}, {"kind": "gat", "dropout": 0.2}),
    "gat alone": ({}, {"kind": "gat", "linear": False, "nfeat": 1}),
    "gat, soft": ({"soft_sensor": True}, {"kind": "gat"}),
}


def every_setup(test):
    return pytest.mark.parametrize("draw", [1, 2])(pytest.mark.parametrize("setup", SETUPS)(test))


@dataclass
class System:
    series: pd.DataFrame
    edges: list
    rng: np.random.Generator

    @property
    def graph(self):
        return matrix(list(self.series), self.edges)

    def train(self, setup, series=None, graph=None):
        data, model = SETUPS[setup]
        if "soft_sensor" in data:
            data = data | {"targets": ["n1"]}
        series = self.series if series is None else series
        return train(series, self.graph if graph is None else graph, data=data, model=model)

    def scrambled(self, rows, columns, series=None):
        """The series with other values, and other gaps, in these cells."""
        series = (self.series if series is None else series).copy()
        shape = series.loc[rows, columns].shape
        noise = 5 * self.rng.standard_normal(shape)
        series.loc[rows, columns] = np.where(self.rng.random(shape) < 0.1, np.nan, noise)
        return series


@pytest.fixture
def system(request, draw):
    """Another graph for every test, setup and draw: sparse or dense, with loops or without."""
    rng = np.random.default_rng(zlib.crc32(request.node.name.encode()))
    names = [f"n{i}" for i in range(rng.integers(3, 9))]
    linked = np.argwhere(rng.random((len(names),) * 2) < rng.uniform(0.05, 0.5))
    edges = sorted({("n0", "n1"), *((names[a], names[b]) for a, b in linked if a != b)})
    cycle = 2 * np.pi * np.arange(ROWS)[:, None] / PERIOD + rng.uniform(0, 6, len(names))
    values = rng.standard_normal((ROWS, len(names))) + np.sin(cycle)
    weights = 0.8 * matrix(names, edges).to_numpy()
    for t in range(1, ROWS):
        values[t] += 0.5 * values[t - 1] + np.tanh(values[t - 1]) @ weights
        values[t] -= 2 * np.tanh(
            values[max(0, t - 24) : max(1, t - 12)].mean(0)
        )  # so that blocks pay
    values[rng.random(values.shape) < 0.05] = np.nan
    start = rng.integers(ROWS - 60)
    values[start : start + 20, rng.integers(len(names))] = np.nan
    values[-1] = np.nan_to_num(values[-1])
    return System(pd.DataFrame(values, columns=names), edges, rng)


@pytest.mark.parametrize("draw", [1])
def test_the_long_past_is_really_read(system):
    task = system.train("edge, long past").model.task
    assert task.lags.blocks and task.lags.seasons and task.decoded


@every_setup
def test_a_prediction_depends_only_on_what_lies_upstream(setup, system):
    run = system.train(setup)
    model = run.config.model
    reach = 2 if model.kind == "gat" else model.hops
    backward = nx.DiGraph(system.edges).reverse()
    before = wide(run.predict(system.series))
    for target in run.targets:
        upstream = set(nx.ego_graph(backward, target, reach))
        others = [name for name in system.series if name not in upstream]
        after = wide(run.predict(system.scrambled(slice(None), others)))
        pd.testing.assert_frame_equal(after[target], before[target], check_exact=True)
        moved = wide(run.predict(system.scrambled(slice(None), sorted(upstream - {target}))))
        assert not model.linear or not moved[target].equals(before[target])


@every_setup
def test_a_forecast_reads_no_later_row_and_never_its_own_label(setup, system):
    run = system.train(setup)
    row, data, later = system.rng.integers(10, ROWS - 6), run.config.data, system.series
    for name in system.series:  # from where each column is not yet known
        last = row + data.horizon * (name in data.known) - int(data.delay.get(name, 0))
        later = system.scrambled(slice(last + 1, None), [name], later)
    numbers = ["prediction", "lower", "upper"]
    before, after = (wide(run.predict(s), numbers) for s in (system.series, later))
    pd.testing.assert_frame_equal(after.loc[:row], before.loc[:row], check_exact=True)
    for target in run.targets if run.config.data.horizon == 0 else ():
        after = wide(run.predict(system.scrambled([row], [target])), numbers)
        assert after.loc[row][:, target].equals(before.loc[row][:, target])


@every_setup
def test_editing_test_rows_leaves_the_model_identical(setup, system):
    edited = system.scrambled(slice(TEST_BEGINS, None), slice(None))
    assert same_weights(system.train(setup), system.train(setup, edited))


@every_setup
def test_order_units_and_the_diagonal_change_nothing(setup, system):
    names = list(system.series)
    factors = pd.Series(2.0 ** system.rng.integers(-20, 20, len(names)), names)
    series = (system.series * factors)[system.rng.permutation(names)]
    order = system.rng.permutation(names)
    graph = (system.graph + np.eye(len(names), dtype=int)).loc[order, order]
    before, after = system.train(setup).predict(), system.train(setup, series, graph).predict()
    numbers = ["prediction", "lower", "upper", "actual"]
    after[numbers] = after[numbers].div(factors[after["target"]].to_numpy(), axis=0)
    pd.testing.assert_frame_equal(after, before, check_exact=True)


@every_setup
def test_the_same_seed_gives_the_same_model_whatever_ran_before(setup, system):
    first = system.train(setup)
    torch.rand(3)
    state = torch.get_rng_state()
    assert same_weights(first, system.train(setup))
    assert torch.equal(state, torch.get_rng_state())


@every_setup
def test_contributions_add_up_to_the_prediction(setup, system):
    run = system.train(setup)
    parts = run.contributions(split="all").astype({"effect": str})
    groups = parts.groupby(["origin", "effect", "horizon"])
    total = groups["contribution"].sum() + groups["constant"].first()
    forecasts = run.predict().astype({"target": str}).set_index(["origin", "target", "horizon"])
    np.testing.assert_allclose(total, forecasts.loc[total.index, "prediction"], atol=1e-4)
    np.testing.assert_allclose(groups["attention"].sum(), 1, atol=1e-5)


@every_setup
def test_the_latest_forecast_is_the_last_of_all_and_survives_saving(setup, system, tmp_path):
    run = system.train(setup)
    latest = dualflow.load(run.save(tmp_path)).predict(system.series, latest=True)
    every = run.predict().tail(len(latest)).reset_index(drop=True)
    pd.testing.assert_frame_equal(latest, every, atol=1e-4)
