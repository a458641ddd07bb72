import networkx as nx
import numpy as np
import pandas as pd
import pytest

from dualflow.config import DataConfig
from dualflow.errors import DualFlowError
from dualflow.io.graphs.networks import write_graph
from dualflow.io.reading import read_inputs

NAMES = ["FT-1", "b", "c"]
SERIES = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 3)), columns=NAMES)
MATRIX = pd.DataFrame([[1, 0.5, 0], [0, 0, -2], [0, 0, 0]], NAMES, NAMES)
EDGES = (("FT-1", "b"), ("b", "c"))


@pytest.fixture
def read(tmp_path):
    def run(graph, series=SERIES, name="graph.csv", **options):
        if isinstance(graph, str):
            (tmp_path / name).write_text(graph, encoding="utf-8")
            graph = tmp_path / name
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
    "networkx with attributes": "FT-1 b {'lag': 0, 'w': 1}\nb c {'lag': 2, 'w': 1}\n",
    "unknown header words": "upstream,downstream\nFT-1,b\nb,c\n",
    "unknown words and a lag": ",driver,response,lag\n0,FT-1,b,0\n1,b,c,2\n",
    "a title and the lag first": "Plant 7\nlag,driver,response\n0,FT-1,b\n2,b,c\n",
    "one known word": "Target,Regulator\nb,FT-1\nc,b\n",
    "distances": "from,to,cost\nFT-1,b,0\nb,c,3.5\n",
    "arrows": "FT-1 --> b\nc <-- b\n",
    "tigramite": "Variable i,Variable j,Time lag of i,Link type i --- j,Link value\n"
    "FT-1,b,0,-->,0.7\nb,FT-1,0,<--,0.7\nb,c,1,-->,-0.4\nc,c,1,-->,0.4\nc,FT-1,0,<->,0.1\n",
    "positions with a lag": "0,1,1\r1,2,1\r2,2,1\r0,0,1",
    "positions from one": "from,to\n1,2\n2,3\n",
    "DOT": '// plant\ndigraph p {\n rankdir=LR; node [shape=box];\n "FT-1" -> b:w -> c;\n}\n',
    "DOT with subgraphs": 'digraph { "FT-1" -> {b}; subgraph cluster_a { c -> b [dir=back] } }',
    "DOT with labels": 'digraph { 0 [label="FT-1"]; 1 [label=b]; 2 [label=c]; 0 -> 1; 1 -> 2 }',
    "DOT with captions": 'digraph { "FT-1" [label="Feed"]; "FT-1" -> b; b -> c }',
    "GML": "\n".join(nx.generate_gml(nx.DiGraph(EDGES))),
    "GraphML": "\n".join(nx.generate_graphml(nx.DiGraph(EDGES))),
    "GraphML with names": "\n".join(
        nx.generate_graphml(
            nx.convert_node_labels_to_integers(nx.DiGraph(EDGES), 5, "default", "name")
        )
    ),
    "networkx graph": nx.MultiDiGraph([*EDGES, *EDGES]),
    "pairs": list(EDGES),
    "array": MATRIX.to_numpy(),
    "DataFrame": MATRIX,
    "DataFrame without names": pd.DataFrame(MATRIX.to_numpy()),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms(read, form):
    graph = read(FORMS[form])
    assert (sorted(graph.nodes), graph.edges) == (NAMES, EDGES)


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
        ("FT1,c\nb,FT-1\n", "no column 'FT1'"),
        ("dag {\nb -> c\n}", "dagitty file"),
        ("Graph Nodes:\nb;c\n\nGraph Edges:\n1. b --> c\n", "Tetrad file"),
        ('{"nodes": [], "links": []}', "JSON file"),
        ("digraph { b -> ; }", "complete DOT file"),
        ("digraph " + "{" * 30 + "b -> c" + "}" * 30, "levels of braces"),
        ("graph [ node [ id", "complete GML file"),
        ("FT-1 b c\nb c\n", "adjacency list"),
        ("from,to\n1,2\n", "not clearly its columns' positions"),
        ([("b", "c", "d")], r"\(cause, effect\) pairs"),
        (np.zeros((2, 3, 3)), "sum a matrix per lag"),
    ],
)
def test_mistakes_are_explained(read, text, message):
    with pytest.raises(DualFlowError, match=message):
        read(text)


def test_numpy_files(read, tmp_path):
    arrows = np.full((3, 3, 2), "", "U3")
    arrows[0, 1, 0], arrows[1, 0, 0], arrows[1, 2, 1] = "-->", "<--", "-->"
    for array in (MATRIX.to_numpy(), MATRIX.to_numpy() != 0, arrows):
        np.save(tmp_path / "graph.npy", array)
        assert read(tmp_path / "graph.npy").edges == EDGES
    np.save(tmp_path / "graph.npy", MATRIX.to_numpy(object))
    with pytest.raises(DualFlowError, match="Cannot read"):
        read(tmp_path / "graph.npy")


@pytest.mark.parametrize("loops", range(4))
@pytest.mark.parametrize("header", ["", "a,b,km\n"])
def test_numeric_names_with_a_distance(read, loops, header):
    ids = ["71", "72", "73"]
    text = header + "".join(f"{n},{n},0.0\n" for n in ids[:loops]) + "71,72,812.5\n72,73,440.1\n"
    assert read(text, SERIES.set_axis(ids, axis=1)).edges == (("71", "72"), ("72", "73"))


def test_a_bare_zero_may_be_a_weight_or_a_lag(read):
    text = "FT-1,b,0\nb,c,1\n"
    with pytest.raises(DualFlowError, match="weights or lags"):
        read(text)
    assert read(text, graph_notation="lags").edges == EDGES
    assert read(text, graph_notation="weights").edges == EDGES[1:]


@pytest.mark.parametrize(
    ("notation", "marks"),
    [
        ("pcalg", [[0, 2, 0], [1, 0, 2], [0, 3, 0]]),
        ("pcalg", [[0, 2, 0], [1, 0, 2], [0, 1, 0]]),
        ("causal-learn", [[0, 2, 0], [1, 0, -1], [0, 1, 0]]),
        ("causal-learn", [[0, 2, 1], [1, 0, 2], [1, 1, 0]]),
    ],
)
def test_end_marks_keep_their_directions(read, notation, marks):
    marks = pd.DataFrame(marks, NAMES, NAMES)
    with pytest.raises(DualFlowError, match=f"graph_notation to .*{notation}"):
        read(marks)
    assert read(marks, graph_notation=notation).edges == EDGES
    with pytest.raises(DualFlowError, match="does not hold"):
        read(MATRIX, graph_notation=notation)


def test_an_undirected_graph_runs_both_ways(read):
    for graph in (nx.Graph(EDGES), 'graph { "FT-1" -- b -- c }'):
        assert set(read(graph).edges) == {*EDGES, *(edge[::-1] for edge in EDGES)}


@pytest.mark.parametrize("name", ["g.csv", "g.parquet", "g.dot", "g.graphml"])
def test_a_written_graph_reads_back(read, tmp_path, name):
    a, b, c = names = ['=a: "x" \\', "node", "Höhe <m> & 流量"]
    edges = pd.DataFrame({"cause": [a, b], "effect": [b, c], "directed": [True, False]})
    edges = edges.assign(lag=0, score=0.0, p_value=[0, np.nan], given=False)
    write_graph(edges, names, tmp_path / name)
    graph = read(tmp_path / name, SERIES.set_axis(names, axis=1))
    assert set(graph.edges) == {(a, b), (b, c), (c, b)}


def test_a_score_for_every_pair_is_no_weight(read):
    pairs = pd.DataFrame([(a, b, 0) for a in NAMES for b in NAMES if a != b])
    for last in ("lag", "score"):
        assert len(read(pairs.set_axis(["cause", "effect", last], axis=1)).edges) == 6


def test_formats_that_are_not_read_are_refused_by_name(read):
    with pytest.raises(DualFlowError, match="is a pickle file"):
        read("anything", name="graph.pkl")


def test_without_a_graph_every_numeric_column_is_read():
    table, graph, targets = read_inputs(DataConfig(targets="B"), SERIES.assign(note="text"))
    assert (list(table.frame), graph, targets) == (NAMES, None, ("b",))
