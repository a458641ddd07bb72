import numpy as np
import pandas as pd
import pytest

from dualflow.causal.discovery.engine import discover_graph
from dualflow.config import load_config
from dualflow.data import plant
from dualflow.errors import DualFlowError
from dualflow.io.reading import read_series
from tests.causal.discovery.systems import TRUE, independent, system, wander


def discover(series, rows=None, data=None, **options):
    config = load_config({"data": data or {}})
    rows = np.ones(len(series), bool) if rows is None else rows
    return discover_graph(read_series(config.data, series), rows, config, **options)


def lags(found, directed=True):
    edges = found.edges[found.edges["directed"] == directed]
    return {(edge.cause, edge.effect): edge.lag for edge in edges.itertuples()}


def white(names, rows=1000, seed=0):
    values = np.random.default_rng(seed).standard_normal((rows, len(names)))
    return pd.DataFrame(values, columns=list(names))


def test_direct_causes_are_found_at_their_lags_and_ranked_first():
    found = discover(system())
    assert list(found.edges) == ["cause", "effect", "lag", "score", "p_value", "directed", "given"]
    assert lags(found) == TRUE and found.graph.edges == tuple(sorted(TRUE))
    assert found.graph.nodes == tuple(system()) and found.edges["score"].is_monotonic_decreasing
    scores = found.scores.set_index(["cause", "effect"])["score"]
    assert len(scores) == 7 * 6 and set(scores.index[scores > 1]) == set(TRUE)
    assert scores["a", "y"] > scores["d", "y"]
    assert "5 edges" in found.notes[0] and "discovered" in found.notes[-1]


def test_a_part_of_the_plant_reaches_the_benchmarks_f1():
    truth = plant.Plant(1)
    edges = {edge for edge in truth.edges if edge[1] in truth.targets[:9]}
    causes = {cause for cause, _ in edges}
    names = sorted(causes | set(truth.targets[:9]))
    found = set(discover(truth.simulate(2500, 1)[names]).graph.edges)
    true = {edge for edge in truth.edges if set(edge) <= set(names)}
    assert 2 * len(found & true) / (len(found) + len(true)) >= 0.93


@pytest.mark.parametrize("shape", ["smooth", "square", "undated"])
def test_a_shared_day_and_shared_shutdowns_are_no_edges(shape):
    series = independent(square=shape == "square")
    found = discover(series.reset_index(drop=True) if shape == "undated" else series)
    assert found.edges.empty and "no edges" in found.notes[0]
    assert any("Shutdowns" in note for note in found.notes)


def test_an_edge_is_found_beneath_a_shared_day():
    series = independent(square=True)
    series["n1"] += 0.7 * series["n0"].shift(2).where(series["n1"] > 0, 0).fillna(20)
    assert discover(series).graph.edges == (("n0", "n1"),)


def test_a_collider_directs_independent_rows_and_a_lone_pair_stays_open():
    series = white("abcdpq")
    series["c"] += series["a"] - series["b"]
    series["d"] += series["c"]
    series["q"] += series["p"]
    found = discover(series)
    assert lags(found) == {("a", "c"): 0, ("b", "c"): 0, ("c", "d"): 0}
    assert lags(found, directed=False) == {("p", "q"): 0, ("q", "p"): 0}
    assert {("p", "q"), ("q", "p")} <= set(found.graph.edges)
    assert "4 edges" in found.notes[0] and "p – q" in found.notes[1]


@pytest.mark.parametrize("names", ["xyz", "zyx"])
def test_the_past_directs_a_same_row_effect_and_its_causes_are_not_passed_on(names):
    rng, (source, middle, end) = np.random.default_rng(1), names
    series = white(names)
    series[middle] = wander(rng, 1000) + series[source].shift(1).fillna(0)
    series[end] = 0.5 * series[end] + series[middle]
    found = discover(series)
    assert lags(found) == {(source, middle): 1, (middle, end): 0} and not lags(found, False)


def test_a_controller_acts_within_the_row_and_its_valve_after_it():
    level, valve = white("ab").to_numpy().T * [[1], [0.6]]
    for t in range(1, len(level)):
        level[t] += 0.9 * level[t - 1] + 0.5 * valve[t - 1]
        valve[t] += 0.5 * valve[t - 1] - 0.6 * level[t]
    found = discover(pd.DataFrame({"level": level, "valve": valve}))
    assert lags(found) == {("level", "valve"): 0, ("valve", "level"): 1}


def test_curves_and_products_that_no_straight_line_shows():
    series = white("abcdefghi", 1500)
    series["a"] += (series["b"].shift(1) * series["c"].shift(4)).fillna(0)
    series["d"] += series["e"] ** 2
    series["f"] += (series["g"] * (series["h"] > 0)).shift(2).fillna(0)
    expected = {("b", "a"): 1, ("c", "a"): 4, ("e", "d"): 0, ("g", "f"): 2, ("h", "f"): 2}
    assert lags(discover(series)) == expected


def test_given_edges_stay_and_forbidden_ones_never_appear():
    given = [("d", "z"), ("a", "x"), ("flat", "x")]
    found = discover(system().assign(flat=1.0), given=given, forbidden=[("x", "y")])
    edges = found.edges.set_index(["cause", "effect"])
    assert set(edges.index[edges["given"]]) == set(given) and ("x", "y") not in edges.index
    assert set(TRUE) - {("x", "y")} <= set(edges.index) and edges["directed"].all()
    assert edges.loc[given, "lag"].fillna(-1).tolist() == [-1, 2, -1]
    assert edges.loc[given, "p_value"].isna().tolist() == [False, False, True]
    assert found.scores.set_index(["cause", "effect"])["score"]["x", "y"] == 0
    assert any("without evidence" in note and "d → z" in note for note in found.notes)


@pytest.mark.parametrize(
    "options",
    [{"given": [("q", "p")]}, {"forbidden": [("p", "q")]}, {"data": {"known": ["q"]}}],
)
def test_what_the_user_knows_directs_an_open_tie(options):
    series = white("pq")
    series["q"] += series["p"]
    found = discover(series, **options)
    assert lags(found) == {("q", "p"): 0} and len(found.edges) == 1


@pytest.mark.parametrize("names", ["pq", "qp"])
def test_a_tie_that_may_run_one_way_is_found_whatever_its_ends_are_called(names):
    series, (cause, effect) = white("pq"), names
    series[cause] = wander(np.random.default_rng(1), 1000)
    series[effect] += series[cause]
    for a, b in (names, names[::-1]):
        for options in ({"given": [(a, b)]}, {"forbidden": [(b, a)]}, {"data": {"known": [a]}}):
            assert lags(discover(series, **options))[a, b] == 0


def test_nothing_directs_a_column_and_its_copy():
    series = white("abc")
    series["c"] += series["a"] + series["b"]
    found = discover(series.assign(twin=(1.8 * series["c"] + 32).round(2)))
    assert set(lags(found, directed=False)) == {("c", "twin"), ("twin", "c")}


def test_two_columns_are_enough_to_show_a_day_without_dates():
    rng, turns = np.random.default_rng(1), np.arange(900) * 2 * np.pi / 24
    days = {name: 5 * np.sin(turns - k) + wander(rng, 900) for k, name in enumerate("ab")}
    assert discover(white("c", 900).assign(**days)).edges.empty


def test_a_known_column_has_no_causes():
    assert lags(discover(system(), data={"known": ["x"]})) == {
        edge: lag for edge, lag in TRUE.items() if edge[1] != "x"
    }


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"given": [("a", "x")], "forbidden": [("a", "x")]}, "given and forbidden: a → x"),
        ({"given": [("a", "x")], "data": {"known": ["x"]}}, "data.known has no causes"),
        ({"fdr": 1}, "between 0 and 1"),
    ],
)
def test_contradictions_are_refused(options, words):
    with pytest.raises(DualFlowError, match=words):
        discover(system(50), **options)


def test_other_rows_column_order_and_units_change_nothing():
    series, rows = system(), np.arange(1200) < 900
    other = series.iloc[:, ::-1] * 2.0 ** np.arange(-9, 12, 3)
    other.iloc[900:] = white("abcdefg", 300).to_numpy()
    first, second = discover(series, rows), discover(other, rows)
    pd.testing.assert_frame_equal(first.edges, second.edges, check_exact=True)
    pd.testing.assert_frame_equal(first.scores, second.scores, check_exact=True)


def test_an_interpolated_effect_does_not_lead_its_cause():
    series = system(2400)
    found = discover(plant.record(series, [plant.Interpolated("x", 6)]))
    assert ("a", "x") in found.graph.edges
    assert not {("x", "a"), ("x", "b")} & set(found.graph.edges)


def test_a_totaliser_is_tied_to_its_flow_alone():
    series = system().assign(total=lambda frame: (frame["d"] + 10).cumsum())
    ties = {frozenset(edge) for edge in discover(series).graph.edges if "total" in edge}
    assert ties == {frozenset(["d", "total"])}


def test_gaps_and_episodes():
    series = system(1800)
    series = series.mask(np.random.default_rng(3).random(series.shape) < 0.03)
    series["batch"] = [f"run {row // 60:02}" for row in series.index]
    assert lags(discover(series, data={"episode": "batch"})) == TRUE


@pytest.mark.parametrize(
    "series",
    [
        system(3),
        system(40),
        white("a"),
        white("ab", 200).assign(flat=1.0, empty=np.nan, lone=pd.Series([1.0])),
    ],
)
def test_tables_with_little_to_find(series):
    found = discover(series)
    assert set(found.graph.edges) <= set(TRUE) and found.scores["score"].notna().all()


def test_copies_of_a_column_are_tied_and_one_of_them_is_credited():
    found = discover(system().assign(twin=lambda frame: 2 * frame["a"] + 1))
    assert set(lags(found, directed=False)) == {("a", "twin"), ("twin", "a")}
    assert len({("a", "x"), ("twin", "x")} & set(lags(found))) == 1 and len(lags(found)) == 5
