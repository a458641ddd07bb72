from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from dualflow.api.project import write_example
from dualflow.data.plant import FAULT_KINDS, Fault, Plant
from dualflow.errors import DualFlowError

DATA = Path(__file__).parents[3] / "data"
PLANT = Plant()


def changed(a, b):
    return set(a.columns[(a != b).any()])


@pytest.mark.parametrize("seed", range(4))
def test_graph_has_47_targets_with_loops_and_chains(seed):
    plant = Plant(seed)
    graph = nx.DiGraph(plant.edges)
    assert len(set(plant.names)) == len(plant.units) == 145
    assert len(plant.targets) == 47
    assert set(plant.targets) == {effect for _, effect in plant.edges}
    assert 3.5 < len(plant.edges) / 47 < 4.5
    assert len(graph) >= 140
    assert set(plant.lags.values()) == {1, 2, 3, 4, 5, 6}
    assert nx.number_of_selfloops(graph) == 0
    assert len(list(nx.simple_cycles(graph))) >= 3
    assert nx.shortest_path_length(graph, "intake_flow", "north_pressure") >= 5
    assert set(nx.from_pandas_adjacency(plant.graph, nx.DiGraph).edges) == set(plant.edges)


def test_other_seeds_are_partly_rewired():
    shared = set(Plant(1).edges) & set(PLANT.edges)
    assert 0.7 < len(shared) / len(PLANT.edges) < 0.9


@pytest.mark.parametrize("seed", range(8))
def test_every_tag_moves_and_stays_near_its_range(seed):
    plant = Plant(seed)
    series = plant.simulate(3000, seed)
    z = (series - plant.centre) / plant.spread
    assert z.std().between(0.3, 2).all()
    assert z.abs().to_numpy().max() < 10
    assert series.loc[:, plant.centre > 0].to_numpy().min() > -1e-9


def test_a_run_is_repeatable_and_starts_any_longer_one():
    short = PLANT.simulate(100, seed=3)
    pd.testing.assert_frame_equal(short, Plant().simulate(700, seed=3).iloc[:100])
    assert changed(short, PLANT.simulate(100, seed=4)) == set(PLANT.names)
    assert short.index.name == "time"
    assert short.index[1] - short.index[0] == pd.Timedelta("5min")


def test_sources_move_independently():
    steps = PLANT.simulate(10_000).drop(columns=PLANT.targets).diff()
    assert np.abs(steps.corr().to_numpy() - np.eye(98)).max() < 0.1


def test_every_edge_has_a_real_effect_that_starts_at_its_lag():
    centre, spread = (pd.Series(x, PLANT.names) for x in (PLANT.centre, PLANT.spread))
    for effect in PLANT.targets:
        steady = {cause: centre[cause] for cause, e in PLANT.edges if e == effect}
        normal = PLANT.simulate(20, hold=steady)[effect]
        for cause in steady:
            raised = PLANT.simulate(20, hold={**steady, cause: centre[cause] + 2 * spread[cause]})
            gap = (raised[effect] - normal).abs() / spread[effect]
            assert np.flatnonzero(gap)[0] == PLANT.lags[cause, effect]
            assert gap.max() > 0.15


def test_a_hold_changes_only_descendants_from_its_row_on():
    normal = PLANT.simulate(150)
    held = PLANT.simulate(150, hold={"train_a_ph": 6.1}, at=40)
    assert not changed(normal[:40], held[:40])
    np.testing.assert_allclose(held["train_a_ph"][40:], 6.1)
    downstream = nx.descendants(nx.DiGraph(PLANT.edges), "train_a_ph")
    assert changed(normal, held) == {"train_a_ph", *downstream}


@pytest.mark.parametrize("kind", FAULT_KINDS)
@pytest.mark.parametrize("node", ["hypochlorite_dose", "filter_1_flow"])
def test_a_fault_starts_in_its_node_and_spreads_downstream(node, kind):
    normal = PLANT.simulate(100)
    broken = PLANT.simulate(100, fault=Fault(node, kind, 2.0), at=40)
    assert changed(normal[:41], broken[:41]) == {node}
    assert not changed(normal[:40], broken[:40])
    assert changed(normal, broken) == {node, *nx.descendants(nx.DiGraph(PLANT.edges), node)}
    assert (broken - normal)[node].abs().max() > PLANT.spread[PLANT.names.index(node)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"hold": {"rainfal": 1.0}}, "Did you mean 'rainfall'"),
        ({"fault": Fault("rainfall", "spike")}, "step, drift, noise"),
        ({"at": 10}, "not among 10 rows"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(DualFlowError, match=message):
        PLANT.simulate(10, **arguments)


def test_the_example_files_match_the_simulator(tmp_path):
    write_example(tmp_path)
    for folder in DATA, tmp_path:
        files = folder / "plant.csv", folder / "plant_graph.csv"
        assert 2_890_000 < sum(file.stat().st_size for file in files) <= 2_900_000
        series = pd.read_csv(files[0], index_col="time", parse_dates=True)
        exact = PLANT.simulate(len(series))
        assert list(series) == PLANT.names
        assert (series.index == exact.index).all()
        assert ((series - exact).abs() <= PLANT.spread / 79).all(axis=None)
        pd.testing.assert_frame_equal(pd.read_csv(files[1], index_col=0), PLANT.graph)
