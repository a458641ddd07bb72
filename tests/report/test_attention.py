from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from dualflow.causal.attribution.attention import AttentionSummary
from dualflow.report.attention import write_attention

SOURCE = "/home/ann/<b>march.csv"


@pytest.fixture
def summary():
    nodes = ("=1+1", 'a, "b"', "温度")
    ends = {"cause": [nodes[0], nodes[2], nodes[1]], "effect": [nodes[2], nodes[2], nodes[0]]}
    edges = pd.DataFrame(ends).assign(
        attention=[0.25, 0.75, 1.0], importance=0.1, hops=[1, 0, 1], attention_used=True
    )
    heads = pd.concat(edges.assign(layer="output", head=head) for head in (1, 2))
    return AttentionSummary(edges, heads, nodes, "", None)


def test_matrices_read_back_and_their_labels_are_no_formulas(summary, tmp_path):
    write_attention(summary, SOURCE, tmp_path)
    for name in ("matrix", "matrix_output_head1", "matrix_output_head2"):
        matrix = pd.read_csv(tmp_path / f"{name}.csv", index_col=0)
        assert list(matrix.index) == list(matrix.columns) == ["'=1+1", 'a, "b"', "温度"]
        np.testing.assert_array_equal(matrix, [[0, 0, 0.25], [1, 0, 0], [0, 0, 0.75]])


def test_the_heat_map_has_importance_and_every_head(summary, tmp_path, page_data):
    write_attention(summary, SOURCE, tmp_path)
    mean, importance, *heads = page_data(tmp_path / "heatmap.html")["heat"]
    assert importance["values"] == pytest.approx([0.1, 0.1])
    assert len(heads) == 2
    for view in (mean, *heads):
        cells = zip(view["cause"], view["effect"], view["values"], strict=True)
        assert set(cells) == {(0, 2, 0.25), (2, 2, 0.75), (1, 0, 1)}


def test_the_heads_of_a_large_graph_go_into_one_list(summary, tmp_path):
    nodes = (*summary.nodes, *map(str, range(1000)))
    write_attention(replace(summary, nodes=nodes), SOURCE, tmp_path)
    assert [path.name for path in tmp_path.glob("matrix*")] == ["matrix.csv"]
    assert len(pd.read_csv(tmp_path / "heads.csv")) == 6


def test_the_heat_map_names_its_data_but_not_the_folder(summary, tmp_path):
    write_attention(summary, SOURCE, tmp_path)
    assert "<bdi>&lt;b&gt;march.csv</bdi>" in (tmp_path / "heatmap.html").read_text("utf-8")
