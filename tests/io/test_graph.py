import numpy as np
import pandas as pd
import pytest

from dualflow.config import DataConfig
from dualflow.errors import DualFlowError
from dualflow.io.reading import read_inputs

NAMES = ["FT-1", "b", "c"]
SERIES = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 3)), columns=NAMES)
MATRIX = pd.DataFrame([[1, 0.5, 0], [0, 0, -2], [0, 0, 0]], NAMES, NAMES)
EDGES = (("FT-1", "b"), ("b", "c"))


@pytest.fixture
def read(tmp_path):
    def run(graph, series=SERIES, **options):
        if isinstance(graph, str):
            (tmp_path / "graph.csv").write_text(graph, encoding="utf-8")
            graph = tmp_path / "graph.csv"
        return read_inputs(DataConfig(**options), series, graph)[1]

    return run


FORMS = {
    "pandas": MATRIX.to_csv(),
    "named corner": MATRIX.to_csv(index_label="cause"),
    "header only": MATRIX.to_csv(index=False),
    "row labels only": MATRIX.to_csv(header=False),
    "unlabelled": MATRIX.to_csv(header=False, index=False),
    "numbered": pd.DataFrame(MATRIX.to_numpy()).to_csv(),
    "numbered columns": pd.DataFrame(MATRIX.to_numpy()).to_csv(index=False),
    "columns in another order": MATRIX.iloc[:, ::-1].to_csv(),
    "booleans": (MATRIX != 0).to_csv(),
    "blanks": MATRIX.replace(0, np.nan).to_csv(),
    "title and decimal commas": "My graph\n\n" + MATRIX.to_csv(sep=";", decimal=","),
    "numpy": "1.0e+00 5.0e-01 0.0e+00\n0.0e+00 0.0e+00 -2.0e+00\n0.0e+00 0.0e+00 0.0e+00\n",
    "R write.csv": '"","FT.1","b","c"\n"FT-1",0,1,0\n"b",0,0,1\n"c",0,0,0\n',
    "R write.table": '"FT-1" "b" "c"\n"FT-1" 0 1 0\n"b" 0 0 1\n"c" 0 0 0\n',
    "R without names": '"","V1","V2","V3"\n"1",0,1,0\n"2",0,0,1\n"3",0,0,0\n',
    "cause and effect": "Effect,Cause\nb,ft-1\nc, B\nb,b\nc,b\n",
    "source and target": ",source,target,weight\n0,FT-1,b,-1\n1,b,c,2\n2,c,b,0\n",
    "from and to": "Edges\nfrom;to\nFT-1;b\nb;c\n",
    "no header": "FT-1,b\nb,c\n",
    "networkx": "FT-1 b {}\nb c {'weight': 2}\n",
    "networkx with weights": "FT-1 b 0.5\nb c -2\n",
    "DataFrame": MATRIX,
    "DataFrame without names": pd.DataFrame(MATRIX.to_numpy()),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms(read, form):
    graph = read(FORMS[form])
    assert (graph.nodes, graph.edges) == (tuple(NAMES), EDGES)


@pytest.mark.parametrize("names", [["7", "3", "5"], ["2", "1", "0"], ["source", "target", "to"]])
def test_names_that_look_like_something_else(read, names):
    matrix = pd.DataFrame(MATRIX.to_numpy(), names, names)
    for text in (matrix.to_csv(), matrix.to_csv(index_label="node")):
        graph = read(text, SERIES.set_axis(names, axis=1).iloc[:, ::-1])
        assert set(graph.edges) == {(names[0], names[1]), (names[1], names[2])}


def test_rows_as_effects(read):
    assert read(MATRIX.T, graph_rows="effect").edges == EDGES
    assert read(FORMS["no header"], graph_rows="effect").edges == EDGES


def test_a_symmetric_graph_is_pointed_out(read):
    assert "no direction" in read(MATRIX + MATRIX.T).notes[0]
    assert not read(MATRIX).notes


def test_minus_one_facing_one_needs_the_key(read):
    marks = pd.DataFrame([[0, -1, 0], [1, 0, -1], [0, 1, 0]], NAMES, NAMES)
    with pytest.raises(DualFlowError, match=r"data\.graph_notation"):
        read(marks)
    assert read(marks, graph_notation="causal-learn").edges == EDGES
    assert len(read(marks, graph_notation="weights").edges) == 4


def test_an_unlabelled_matrix_may_leave_out_soft_sensors(read):
    series = SERIES.copy()
    series.insert(1, "lab", 1.0)
    assert read(FORMS["unlabelled"], series, targets="lab", soft_sensor=True).edges == EDGES


def test_an_unlabelled_matrix_needs_a_table_with_a_header(read, tmp_path):
    SERIES.to_csv(tmp_path / "series.csv", header=False, index=False)
    with pytest.raises(DualFlowError, match="no header"):
        read(FORMS["unlabelled"], tmp_path / "series.csv")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,1\n0,0\n", "2 × 2 matrix without names.*3 columns"),
        (",b,c\nb,0,1\n", "1 rows and 2 columns"),
        (",b,c\nb,0,1\ncc,0,0\n", "row 'cc' has no column"),
        (",b,b\nb,0,1\nb,0,0\n", "twice"),
        (",b,c\nb,0,maybe\nc,0,0\n", "row 'b': 'maybe' is not a number"),
        ("cause,effect\nFT1,b\n", "no column 'FT1'.*Did you mean 'FT-1'"),
        ("cause,effect\n", "holds no graph"),
    ],
)
def test_mistakes_are_explained(read, text, message):
    with pytest.raises(DualFlowError, match=message):
        read(text)
