import networkx as nx
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import dualflow
from dualflow.cli.commands import app
from dualflow.errors import DualFlowError
from tests.systems import EDGES, tank

QUICK = {"model": {"nfeat": 3}, "train": {"epochs": 1, "device": "cpu"}}


def pairs(edges):
    return set(zip(edges["cause"], edges["effect"], strict=True))


def test_the_command_writes_a_graph_to_train_on_and_scores_for_all_pairs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tank().to_csv("tank.csv")
    (tmp_path / "sure.csv").write_text("cause,effect\nVALVE,outflow\n")
    (tmp_path / "never.csv").write_text("cause,effect\nriver,rain\n")
    words = "discover --series tank.csv --graph sure.csv --forbid never.csv --out found.csv"
    result = CliRunner().invoke(app, [*words.split(), "--scores", "scores.csv"])
    assert result.exit_code == 0 and "4 edges beside the 1 given" in result.output
    expected = {*EDGES, ("valve", "outflow")}
    assert pairs(pd.read_csv("found.csv")) == expected and len(pd.read_csv("scores.csv")) == 20
    assert set(dualflow.fit("tank.csv", "found.csv", **QUICK).model.task.graph.edges) == expected


def test_other_formats(tmp_path):
    for name in ("graph.graphml", "graph.dot", "graph.html"):
        edges = dualflow.discover(tank().assign(idle=1.0), out=tmp_path / name)
        assert pairs(edges) == set(EDGES) and "outflow" in (tmp_path / name).read_text("utf-8")
    network = nx.read_graphml(tmp_path / "graph.graphml")
    assert set(network.edges) == set(EDGES) and "idle" in network


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"out": "tank.csv"}, "is an input"),
        ({"out": "a.csv", "scores": "a.csv"}, "Two results"),
        ({"out": "a.png"}, "End the name in"),
        ({"forbid": [("rain", "rivr")]}, "Did you mean 'river'"),
        ({"data": {"known": ["valv"]}}, "Did you mean 'valve'"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(tmp_path, monkeypatch, options, words):
    monkeypatch.chdir(tmp_path)
    tank(50).to_csv("tank.csv")
    with pytest.raises(DualFlowError, match=words):
        dualflow.discover("tank.csv", **options)
    assert [path.name for path in tmp_path.iterdir()] == ["tank.csv"]


def test_without_a_graph_a_run_discovers_one_on_its_training_rows_and_says_so(tmp_path):
    series = tank(600)
    series["late"] = tank(600, seed=1)["rain"]
    series.iloc[420:, -1] = series["valve"].shift(1).iloc[420:]
    run = dualflow.fit(series, **QUICK)
    run.save(tmp_path / "run")
    assert run.targets == sorted(series)
    assert pairs(pd.read_csv(tmp_path / "run" / "graph.csv")) == set(EDGES)
    *_, caution, assumption = run.check_graph().attrs["notes"]
    assert "no fresh evidence" in caution and "discovered" in assumption


@pytest.mark.parametrize("model", [{}, {"hops": 2}])
def test_no_reading_leaks_into_its_own_estimate_through_an_undirected_edge(model):
    values = np.random.default_rng(0).standard_normal((400, 2))
    series = pd.DataFrame({"p": values[:, 0], "q": values.sum(1)})
    settings = QUICK | {"model": QUICK["model"] | model}
    run = dualflow.fit(series, data={"horizon": 0}, **settings)
    assert run.model.task.graph.edges == (("p", "q"), ("q", "p"))
    changed = series.copy()
    changed.iloc[-1, 0] += 1
    before, after = (
        run.predict(frame, latest=True).set_index("target")["prediction"]
        for frame in (series, changed)
    )
    assert after["p"] == before["p"] and after["q"] != before["q"]


@pytest.mark.parametrize("name", ["found.csv", "found.dot", "found.graphml", None])
def test_a_run_on_the_edges_that_discover_wrote_says_so(tmp_path, name):
    series, out = tank().rename(columns={"rain": 'rain 6"'}), name and tmp_path / name
    edges = dualflow.discover(series, out=out)
    dualflow.fit(series, out or edges, **QUICK).save(tmp_path / "run")
    run = dualflow.load(tmp_path / "run")
    assert set(run.model.task.graph.edges) == pairs(edges)
    assert "discovered" in run.check_graph(series).attrs["notes"][-1]
