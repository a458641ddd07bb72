"""Edges as other tools mark them."""

import pytest

from dualflow.config import DataConfig
from dualflow.errors import DualFlowError
from dualflow.io.graphs.reading import read_graph

FORMS = {
    "marks.dot": """digraph { a -> b [dir=both, arrowtail=odot, arrowhead=normal];
        c -> b [dir=both, arrowtail=normal, arrowhead=none];
        a -> c [dir=both, arrowtail=normal, arrowhead=normal] }""",
    "defaults.dot": "digraph { edge [dir=both, arrowtail=none]; a -> b -> c }",
    "later.dot": "digraph { a -> b; edge [dir=back]; c -> b; edge [dir=forward]; a -> b }",
    "scoped.dot": "digraph { subgraph s { a -> b; edge [dir=back] } b -> c; edge [dir=none] }",
    "layout.dot": "digraph { a -> b; edge [style=invis]; c -> a; b -> c [style=solid] }",
    "nested.graphml": """<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
        <graph edgedefault="directed"><node id="c"/>
        <node id="unit"><graph edgedefault="directed"><node id="a"/>
        <node id="inner" yfiles.foldertype="group"><graph><node id="b"/></graph></node>
        <edge source="a" target="b"/></graph></node>
        <edge source="b" target="c"/></graph></graphml>""",
    "lags.gml": """graph [ directed 1
        node [ id 0 label "a" ] node [ id 1 label "b" ] node [ id 2 label "c" ]
        edge [ source 0 target 1 lag 1 ] edge [ source 0 target 1 lag 2 ]
        edge [ source 1 target 2 ] ]""",
    "zero.txt": "a b {'weight': 0.05}\nb c {}\nc a {'weight': np.float64(0.0)}\n",
    "ids.csv": "id,u,v,kind\ne1,a,b,pipe\ne2,b,c,pipe\n",
    "words.csv": "effect_var,cause_var\nb,a\nc,b\n",
}


@pytest.mark.parametrize("name", FORMS)
def test_forms(tmp_path, name):
    (tmp_path / name).write_text(FORMS[name])
    found = read_graph(tmp_path / name, DataConfig(), lambda names: {*names} & {*"abc"})
    assert found.graph.edges == (("a", "b"), ("b", "c"))
    assert sorted(found.graph.nodes) == ["a", "b", "c"]


def test_matrix_market_is_refused_by_name(tmp_path):
    (tmp_path / "a.mtx").write_text("%%MatrixMarket matrix coordinate real general\n2 2 1\n1 2 1\n")
    with pytest.raises(DualFlowError, match="Matrix Market"):
        read_graph(tmp_path / "a.mtx", DataConfig())
