import numpy as np
import pandas as pd
import pytest

from dualflow.api.inputs import read_for
from dualflow.api.training import read_problem
from dualflow.causal.discovery.graph_check import check_graph, revised_graph
from dualflow.config import load_config
from dualflow.data import plant
from dualflow.errors import DualFlowError
from dualflow.model.subset import select
from tests.causal.discovery.systems import TRUE, independent, system, wander

DECOYS = [("a", "y"), ("d", "x"), ("x", "z"), ("z", "x")]


def prepare(series, edges, model=None, **data):
    graph = pd.DataFrame(list(edges), columns=["cause", "effect"])
    model = read_problem(
        load_config({"data": data, "model": {"nfeat": 8} | (model or {})}), series, graph
    )[0].model
    return model, select(model, read_for(model, series, others=True), "all", True)


def check(series, edges, model=None, **data):
    return check_graph(*prepare(series, edges, model, **data), fdr=0.01)


def having(checked, verdict):
    return {(e.cause, e.effect): e.lag for e in checked.itertuples() if e.verdict == verdict}


def noted(checked, words):
    return any(words in note for note in checked.attrs["notes"])


def test_true_edges_are_supported_at_their_lags_and_correlated_decoys_are_not():
    checked = check(system(), [*TRUE, *DECOYS])
    assert list(checked) == ["cause", "effect", "verdict", "score", "p_value", "lag"]
    assert having(checked, "supported") == TRUE
    assert set(having(checked, "unsupported")) == set(DECOYS)
    assert len(checked) == len(TRUE) + len(DECOYS)
    score = checked.groupby("verdict")["score"]
    assert score.min()["supported"] > 3 * score.max()["unsupported"]
    assert (
        noted(checked, "5 of 9 edges") and noted(checked, "rate of 1%") and noted(checked, "hidden")
    )
    assert not noted(checked, "reversed") and not noted(checked, "nfeat")


@pytest.mark.parametrize(
    ("model", "data"),
    [
        ({"kind": "gat", "linear": False}, {}),
        ({"hops": 2}, {"horizon": 3}),
        ({"nfeat": 1}, {"horizon": 0}),
        ({}, {"targets": ["z"]}),
        ({}, {"targets": "all", "exclude": [[100, 300]]}),
        ({"nfeat": 1}, {"targets": ["z"], "soft_sensor": True, "horizon": 0}),
    ],
)
def test_every_kind_of_run_gets_the_same_verdicts(model, data):
    checked = check(system(), [*TRUE, *DECOYS], model, **data)
    assert having(checked, "supported") == TRUE
    assert not having(checked, "missing")


def test_removed_edges_come_back_even_if_nonlinear_or_from_outside_the_graph():
    series = system()
    model, subset = prepare(series, [("a", "x"), ("x", "y"), ("y", "z"), ("d", "z")])
    checked = check_graph(model, subset, fdr=0.01)
    assert having(checked, "missing") == {("b", "x"): 1, ("c", "y"): 1}
    revised = revised_graph(model, checked)
    assert set(revised.index) == set(series) and list(revised.index) == list(revised)
    assert set(read_problem(load_config({}), series, revised)[0].model.task.graph.edges) == set(
        TRUE
    )


def test_causes_that_act_only_as_a_product_are_supported():
    rng = np.random.default_rng(1)
    series = pd.DataFrame(rng.standard_normal((1200, 4)), columns=list("abcy"))
    series["y"] += (series["a"].shift(1) * series["b"].shift(4)).fillna(0)
    checked = check(series, [(cause, "y") for cause in "abc"])
    assert having(checked, "supported") == {("a", "y"): 1, ("b", "y"): 4}


@pytest.mark.parametrize("every", [1, 14])
def test_p_values_hold_for_unrelated_slow_series(every):
    """Read every 14 rows, an effect has no recent past, and its errors are autocorrelated."""
    rng, rows = np.random.default_rng(2), 1500 * (1 + (every > 1))
    series = pd.DataFrame({f"n{i:02}": wander(rng, rows, 0.995) for i in range(20)})
    causes, effects = series.columns[:10], series.columns[10:]
    series.loc[series.index % every > 0, effects] = np.nan
    checked = check(series, [(cause, effect) for cause in causes for effect in effects])
    assert (checked["p_value"] < 0.05).mean() <= 0.1
    assert checked["verdict"].isin(["supported", "missing"]).sum() <= 2


def test_a_weak_effect_that_is_spread_over_the_window_is_supported_and_ranked_first():
    """No single lag stands out, so it takes the test of the window as a whole."""
    rng = np.random.default_rng(5)
    series = pd.DataFrame(rng.standard_normal((2500, 5)), columns=list("abcdy"))
    series["y"] += 0.05 * sum((-1) ** (lag // 3) * series["a"].shift(lag) for lag in range(1, 25))
    checked = check(series, [(cause, "y") for cause in "abcd"], {"nfeat": 24})
    assert set(having(checked, "supported")) == {("a", "y")}
    assert checked["score"][0] > 3 and checked["score"][1:].between(0.3, 2).all()
    assert checked["lag"][1:].isna().all()


@pytest.mark.parametrize(
    ("edges", "words"),
    [
        (TRUE, "supports all 5 edges,"),
        ([*TRUE, ("flat", "x")], "supports all 5 tested edges,"),
        ([("y", "z")], "supports the one edge,"),
        ([("d", "a")], "does not support the one edge,"),
        ([("flat", "x")], "changes (1): flat → x."),
    ],
)
def test_the_summary_opens_with_the_count(edges, words):
    assert words in check(system().assign(flat=1.0), edges).attrs["notes"][0]


def test_a_transposed_graph_is_noticed():
    checked = check(system(), [edge[::-1] for edge in TRUE])
    assert noted(checked, "reversed graph") and noted(checked, "data.graph_rows")
    assert having(checked, "missing") == TRUE


def test_lags_beyond_the_window_and_within_a_row_are_named():
    series = system()
    series["late"] = series["d"].shift(20) + 0.3 * system(seed=1)["a"]
    series["now"] = series["c"] + 0.3 * system(seed=1)["b"]
    checked = check(series, [("d", "late"), ("c", "now")])
    assert having(checked, "supported") == {("d", "late"): 20, ("c", "now"): 0}
    assert noted(checked, "model.nfeat to 20") and noted(checked, "direction: c → now")


def test_flat_and_sparse_columns_are_untested_and_stay_in_the_revised_graph():
    series = system().assign(flat=3.0, sparse=system(seed=1)["a"][::100])
    series["seldom"] = system(seed=1)["b"][::10]
    doubtful = {("flat", "x"), ("sparse", "x"), ("seldom", "x"), ("a", "flat")}
    model, subset = prepare(series, [*TRUE, *doubtful])
    checked = check_graph(model, subset)
    assert set(having(checked, "untested")) == doubtful
    assert checked.query("verdict == 'untested'")[["score", "p_value", "lag"]].isna().all().all()
    assert revised_graph(model, checked).to_numpy().sum() == len(TRUE) + len(doubtful)


def test_one_of_two_redundant_sensors_is_kept_and_the_other_is_not_suggested():
    series = system().assign(twin=lambda frame: 2 * frame["a"] + 1)
    supported = having(check(series, [*TRUE, ("twin", "x")]), "supported")
    assert len({("a", "x"), ("twin", "x")} & set(supported)) == 1
    assert not having(check(series, TRUE), "missing")


def test_gaps_and_episodes():
    series = system(1800)
    series = series.mask(np.random.default_rng(3).random(series.shape) < 0.03)
    series["batch"] = [f"run {row // 60:02}" for row in series.index]
    checked = check(series, [*TRUE, ("d", "x")], episode="batch")
    assert having(checked, "supported") == TRUE


def test_a_soft_sensor_with_sparse_labels_learns_which_sensors_drive_it():
    series = system(2400)
    series["lab"] = (series["a"] * series["d"] + 0.2 * system(2400, 1)["a"])[::8]
    noise = {f"n{i}": wander(np.random.default_rng(i), 2400) for i in range(5, 15)}
    edges = [*TRUE, ("d", "n5"), *((f"n{i}", "n5") for i in range(6, 15))]
    options = {"targets": ["lab"], "soft_sensor": True, "horizon": 0}
    checked = check(series.assign(**noise), edges, **options)
    assert having(checked, "missing") == {("a", "lab"): 0, ("d", "lab"): 0}


def test_test_rows_column_order_and_units_change_nothing():
    series, edges = system(), [*list(TRUE)[1:], *DECOYS]
    other = series.iloc[:, ::-1] * 2.0 ** np.arange(-9, 12, 3)
    other.iloc[960:] = np.random.default_rng(4).standard_normal((240, 7))
    pd.testing.assert_frame_equal(check(series, edges), check(other, edges[::-1]), check_exact=True)


@pytest.mark.parametrize(("rows", "tested"), [(25, False), (60, True)])
def test_tiny_tables(rows, tested):
    checked = check(system(rows), TRUE, {"nfeat": 2})
    assert set(TRUE) <= {(e.cause, e.effect) for e in checked.itertuples()}
    assert (checked["p_value"].notna() == tested).all()


def test_the_false_discovery_rate_must_be_a_share():
    with pytest.raises(DualFlowError, match="between 0 and 1"):
        check_graph(*prepare(system(100), TRUE), fdr=5)


def test_the_revised_graph_does_not_turn_a_supported_edge_round(tank_run):
    checked = pd.DataFrame(
        [
            ("rain", "river", "supported"),
            ("river", "rain", "missing"),
            ("valve", "rain", "missing"),
        ],
        columns=["cause", "effect", "verdict"],
    )
    revised = revised_graph(tank_run.model, checked).stack()
    assert set(revised.index[revised == 1]) == {("rain", "river"), ("valve", "rain")}


def test_shared_shutdowns_support_no_edge():
    chain = [(f"n{i}", f"n{i + 1}") for i in range(7)]
    checked = check_graph(*prepare(independent(day=False), chain))
    assert checked["verdict"].tolist() == ["unsupported"] * 7


def test_an_interpolated_tag_supports_no_backwards_edge():
    series = plant.record(system(2400), [plant.Interpolated("x", 6)])
    checked = check(series, [("a", "x"), ("x", "a"), ("x", "b")])
    assert set(having(checked, "supported")) == {("a", "x")}


@pytest.mark.parametrize("dated", [True, False])
def test_a_later_file_is_tested_whole_and_a_longer_one_without_its_test_rows(dated):
    series = system(2400)
    series.iloc[1200:, 6] += series["d"].shift(1).iloc[1200:]
    if dated:
        series.index = pd.date_range("2025-01-06", periods=2400, freq="5min", name="time")
    model, _ = prepare(series[:1200], [*TRUE, ("d", "z")])
    later, longer = (
        check_graph(model, select(model, read_for(model, part, others=True), "all", False))
        for part in (series[1200:], series)
    )
    assert having(later, "supported") == TRUE | {("d", "z"): 1}
    assert having(longer, "supported") == TRUE and noted(longer, "as a new file")
