from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.systems import EDGES, edge_list, matrix, tank, train


def test_importance_tells_causes_from_decoys():
    decoys = [("valve", "river"), ("rain", "outflow"), ("outflow", "tank")]
    edges = train(tank(1500), edge_list(EDGES + decoys), epochs=None).attention()
    importance = edges.set_index(["cause", "effect"])["importance"]
    assert importance[EDGES].min() > 0.3 and importance[decoys].abs().max() < 0.1


def test_the_summary_is_that_of_the_rows(tank_run):
    edges = tank_run.attention().set_index(["cause", "effect"])
    rows = tank_run.contributions().astype({"cause": str, "effect": str})
    groups = rows.assign(square=rows["contribution"] ** 2).groupby(["cause", "effect"])
    means = groups[["attention", "square"]].mean().loc[edges.index]
    np.testing.assert_allclose(edges["attention"], means["attention"], rtol=1e-4)
    np.testing.assert_allclose(edges["contribution"], means["square"] ** 0.5, rtol=1e-4)


def test_contributions_are_centred_on_the_training_rows(tank_run):
    rows = tank_run.contributions(split="train").astype({"cause": str, "effect": str})
    rows = rows.query("cause != effect")  # the own past also carries the online correction
    assert rows.groupby(["cause", "effect", "horizon"])["contribution"].mean().abs().max() < 1e-4


def test_targets_whose_attention_does_nothing_are_flagged():
    edges = train(tank(), lr=1e-9).attention()
    assert not edges["attention_used"].any()
    assert any("no effect on the prediction of 3 of 3" in note for note in edges.attrs["notes"])


@pytest.mark.parametrize(
    ("kind", "layers"), [("edge", ["output"] * 2), ("gat", ["hidden", "hidden", "output"])]
)
def test_matrices_are_labelled_like_the_graph_with_causes_in_rows(tmp_path, kind, layers):
    graph = matrix(list(tank()), EDGES)
    run = train(tank(), graph, tmp_path, model={"kind": kind, "nheads": 2})
    folder = Path(run.export_attention().attrs["folder"])
    mean = pd.read_csv(folder / "matrix.csv", index_col=0)
    assert list(mean.index) == list(mean.columns) == list(graph)
    assert (mean.gt(0) == (graph + np.diag(graph.any())).gt(0)).all(axis=None)
    np.testing.assert_allclose(mean.sum()[run.targets], 1, rtol=1e-5)
    files = sorted(folder.glob("matrix_*.csv"))
    assert [file.name.split("_")[1] for file in files] == layers
    heads = [pd.read_csv(file, index_col=0) for file in files if "output" in file.name]
    np.testing.assert_allclose(sum(heads) / len(heads), mean, atol=1e-5)


def test_other_data_is_exported_beside_the_runs_own(project):
    run = train("series.csv", out="run")
    own = (project / "run/attention/edges.csv").read_bytes()
    tank(seed=1).shift(99, freq="D").to_csv("june.csv")
    assert run.export_attention("june.csv").attrs["folder"].endswith("attention-june")
    assert run.export_attention(["series.csv", "june.csv"]).attrs["folder"].endswith("-june")
    assert (project / "run/attention/edges.csv").read_bytes() == own
