"""The four promises, for every kind of model and task, on random graphs with gaps in the data."""

from dataclasses import dataclass

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.systems import matrix, same_weights, train, wide

ROWS, TEST_BEGINS = 150, 120
SETUPS = {
    "edge": ({"horizon": 2}, {}),
    "edge, two hops": ({}, {"hops": 2, "dropout": 0.2}),
    "edge alone": ({}, {"linear": False}),
    "edge, present": ({"horizon": 0}, {}),
    "edge, present, two hops": ({"horizon": 0}, {"hops": 2}),
    "edge, soft": ({"soft_sensor": True}, {}),
    "gat": ({"horizon": 2}, {"kind": "gat", "dropout": 0.2}),
    "gat alone": ({}, {"kind": "gat", "linear": False, "nfeat": 1}),
    "gat, soft": ({"soft_sensor": True}, {"kind": "gat"}),
}
every_setup = pytest.mark.parametrize("setup", SETUPS)
quick = settings(max_examples=3, deadline=None, derandomize=True, database=None)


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
            data = data | {"targets": [self.edges[0][1]]}
        series = self.series if series is None else series
        return train(series, self.graph if graph is None else graph, data=data, model=model)

    def scrambled(self, rows, columns):
        """The series with other values, and other gaps, in these cells."""
        series = self.series.copy()
        shape = series.loc[rows, columns].shape
        noise = 5 * self.rng.standard_normal(shape)
        series.loc[rows, columns] = np.where(self.rng.random(shape) < 0.1, np.nan, noise)
        return series


@st.composite
def systems(draw):
    names = [f"n{i}" for i in range(draw(st.integers(3, 7)))]
    pairs = [(a, b) for a in names for b in names if a != b]
    edges = draw(st.lists(st.sampled_from(pairs), min_size=1, max_size=8, unique=True))
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    values = rng.standard_normal((ROWS, len(names)))
    weights = 0.8 * matrix(names, edges).to_numpy()
    for t in range(1, ROWS):
        values[t] += 0.5 * values[t - 1] + np.tanh(values[t - 1]) @ weights
    values[rng.random(values.shape) < 0.05] = np.nan
    return System(pd.DataFrame(values, columns=names), edges, rng)


@every_setup
@quick
@given(system=systems())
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
@quick
@given(system=systems(), row=st.integers(10, ROWS - 2))
def test_a_forecast_reads_no_later_row_and_never_its_own_label(setup, system, row):
    run = system.train(setup)
    before = wide(run.predict(system.series))
    after = wide(run.predict(system.scrambled(slice(row + 1, None), slice(None))))
    pd.testing.assert_frame_equal(after.loc[:row], before.loc[:row], check_exact=True)
    for target in run.targets if run.config.data.horizon == 0 else ():
        after = wide(run.predict(system.scrambled([row], [target])))
        assert after.loc[row, target].equals(before.loc[row, target])


@every_setup
@quick
@given(system=systems())
def test_editing_test_rows_leaves_the_model_identical(setup, system):
    edited = system.scrambled(slice(TEST_BEGINS, None), slice(None))
    assert same_weights(system.train(setup), system.train(setup, edited))


@every_setup
@quick
@given(system=systems())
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
@settings(quick, max_examples=2)
@given(system=systems())
def test_the_same_seed_gives_the_same_model_whatever_ran_before(setup, system):
    first = system.train(setup)
    torch.rand(3)
    state = torch.get_rng_state()
    assert same_weights(first, system.train(setup))
    assert torch.equal(state, torch.get_rng_state())


@every_setup
@settings(quick, max_examples=2)
@given(system=systems())
def test_contributions_add_up_to_the_prediction(setup, system):
    run = system.train(setup)
    parts = run.contributions(split="all").astype({"effect": str})
    groups = parts.groupby(["origin", "effect", "horizon"])
    total = groups["contribution"].sum() + groups["constant"].first()
    forecasts = run.predict().astype({"target": str}).set_index(["origin", "target", "horizon"])
    np.testing.assert_allclose(total, forecasts.loc[total.index, "prediction"], atol=1e-4)
    np.testing.assert_allclose(groups["attention"].sum(), 1, atol=1e-5)
