"""Graphs in the formats of other tools: DOT, GML, GraphML and networkx's own."""

import copy
import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import redirect_stdout
from itertools import accumulate, product
from pathlib import Path
from typing import Any, Protocol, runtime_checkable
from xml.etree import ElementTree

import pandas as pd

from dualflow.errors import DualFlowError
from dualflow.io.columns.numbers import number
from dualflow.io.files.sheets import Row
from dualflow.io.graphs.edge_lists import InTable, directions
from dualflow.io.graphs.matrices import Pairs
from dualflow.io.writing import atomic, table_format, write_table, write_text

# Each format, by the endings of its files and by how they begin.
_FORMATS = {
    "dagitty": ("", r"(dag|pdag|mag|pag)\s*\{"),
    "DOT": (".dot .gv", r"(strict\s+)?(di)?graph\b[^\n,;\[]*\s*\{"),
    "GML": (".gml", r"(Creator.*\s+)?(Version.*\s+)?graph\s*\["),
    "GraphML": (".graphml", r"(<\?xml.*\s*)?<graphml"),
    "networkx": ("", r"\S+[ ,\t]\S+[ ,\t]\{.*\}\s*\n"),
    "Tetrad": ("", r"Graph Nodes:"),
    "Mermaid": (".mmd", r"(graph|flowchart) (TD|TB|LR|RL|BT)\b"),
    "Pajek": (".net", r"\*[Vv]ertices"),
    "GEXF": (".gexf", r"(<\?xml.*\s*)?<gexf"),
    "Bayesian network": (".bif .xmlbif .xdsl", r"network \S+ \{"),
    "JSON": (".json .cyjs", r'\{\s*"|\[\s*[\[{]'),
    "networkx adjacency list": (".adjlist", "(?!)"),
    "Matrix Market": (".mtx", "(?!)"),
    "Cytoscape": (".sif .xgmml .cx", "(?!)"),
    "Trivial Graph Format": (".tgf", "(?!)"),
    "YAML": (".yaml .yml", "(?!)"),
    "pickle": (".pkl .pickle .gpickle .pt .pth", "(?!)"),
    "NumPy or SciPy archive": (".npz", "(?!)"),
    "R data": (".rds .rda .rdata", "(?!)"),
    "MATLAB or HDF5": (".mat .h5 .hdf5", "(?!)"),
}
_EXPORTS = {
    "dagitty": "In R: write.csv(edges(g)[, c('v', 'e', 'w')], 'graph.csv', row.names = FALSE).",
    "Tetrad": "Export it as DOT, or keep only its edges, as lines like 'a --> b'.",
}
_READ = ("DOT", "GML", "GraphML", "networkx")
_DOT_BYTES, _DOT_DEPTH = 1_000_000, 8  # pydot takes a minute for so many; twice as long per level
_ZERO_WEIGHT = r"'weight': (np\.\w+\()?-?0(\.0)?[,)}]"  # networkx cannot read numpy's numbers back
_NO_ARROWHEAD = {"none", "odot"}  # a tail, or the circle of a partial ancestral graph


@runtime_checkable
class Network(Protocol):
    """A networkx graph."""

    @property
    def nodes(self) -> Any: ...

    @property
    def edges(self) -> Any: ...

    def is_directed(self) -> bool: ...


def network_format(suffix: str, start: str, where: str) -> str | None:
    """Return the format that a file's first text or its ending shows; None for a table."""
    start = re.sub(r"(?s)^(\s|\ufeff|//[^\n]*|#[^\n]*|/\*.*?\*/)*+", "", start) + "\n"
    found = [name for name, (_, begins) in _FORMATS.items() if re.match(begins, start)]
    found += [name for name, (endings, _) in _FORMATS.items() if suffix in endings.split()]
    if found and found[0] not in _READ:
        remedy = "Export it as DOT, GML, GraphML or a CSV file with the columns cause and effect."
        raise DualFlowError(
            f"{where} is a {found[0]} file, which is not read. {_EXPORTS.get(found[0], remedy)}"
        )
    return found[0] if found else None


def _unquoted(text: object) -> str:
    """Return a DOT name without its quotes and port."""
    quoted = re.match(r'(?s)"((?:[^"\\]|\\.)*)"', str(text))
    return re.sub(r'\\(["\\])', r"\1", quoted[1]) if quoted else str(text).partition(":")[0]


def _dot_arrow(style: Mapping[str, str]) -> str:
    """Return an edge's arrow as it is drawn. A plain dir=both is an edge each way."""
    if style["dir"] == "both" and not {"arrowtail", "arrowhead"} & {*style}:
        return "--"
    tail = style["dir"] in {"back", "both"} and style.get("arrowtail") not in _NO_ARROWHEAD
    head = style["dir"] in {"forward", "both"} and style.get("arrowhead") not in _NO_ARROWHEAD
    return f"{'<' if tail else '-'}{'>' if head else '-'}"


def _dot_into(network: Any, dot: Any, style: dict[str, str]) -> Iterator[str]:
    """Add a pydot graph and its subgraphs to `network`, and yield the nodes that it names."""
    import pydot

    def ends(end: Any) -> list[str]:
        if isinstance(end, Mapping):
            return list(_dot_into(network, pydot.Subgraph(obj_dict=dict(end)), style))
        return [_unquoted(end)]

    # A default holds only for the statements after it, so they are taken in the file's order.
    statements = [*dot.get_nodes(), *dot.get_edges(), *dot.get_subgraphs()]
    for statement in sorted(statements, key=lambda statement: statement.get_sequence()):
        shown = {key: _unquoted(value) for key, value in statement.get_attributes().items()}
        if isinstance(statement, pydot.Graph):
            yield from _dot_into(network, statement, style)
        elif isinstance(statement, pydot.Edge):
            causes = ends(statement.get_source())
            effects = ends(statement.get_destination())
            network.add_nodes_from(causes + effects)
            yield from causes + effects
            drawn = style | shown
            if "invis" not in drawn.get("style", ""):  # such an edge only steers the layout
                for cause, effect in product(causes, effects):
                    pairs = directions(cause, effect, _dot_arrow(drawn))
                    network.add_edges_from(pairs, given=drawn.get("given"))
        elif statement.get_name().lower() == "edge":
            style = style | shown
        elif statement.get_name().lower() not in {"node", "graph", '"\\n"'}:
            network.add_node(_unquoted(statement.get_name()), label=shown.get("label"))
            yield _unquoted(statement.get_name())


def _flat_graphml(content: bytes) -> bytes:
    """Return GraphML with the nodes and edges of all its nested graphs in one directed graph.

    networkx reads only the outermost graph, and only edges of one kind.
    """
    root = ElementTree.fromstring(content)
    prefix = root.tag.removesuffix("graphml")
    flat = ElementTree.Element(f"{prefix}graph", edgedefault="directed")
    graphs = list(root.iter(f"{prefix}graph"))
    ends = {edge.get(end) for edge in root.iter(f"{prefix}edge") for end in ("source", "target")}
    for graph in graphs:
        for node in graph.findall(f"{prefix}node"):
            is_group = node.find(f"{prefix}graph") is not None
            node.attrib.pop("yfiles.foldertype", None)  # or networkx would look inside once more
            if not is_group or node.get("id") in ends:
                flat.append(node)
        flat.extend(graph.findall(f"{prefix}hyperedge"))  # which networkx refuses
        default = "true" if graph.get("edgedefault") == "directed" else "false"
        for edge in graph.findall(f"{prefix}edge"):
            flat.append(edge)
            if edge.attrib.pop("directed", default) in ("false", "0"):
                back = copy.deepcopy(edge)
                back.attrib |= {"source": edge.attrib["target"], "target": edge.attrib["source"]}
                flat.append(back)
    root[:] = [*root.findall(f"{prefix}key"), flat]
    return ElementTree.tostring(root)


def parse_network(form: str, content: bytes, encoding: str) -> Network:
    """Return a file in one of the formats that are read. Raises whatever its library raises."""
    import networkx as nx

    if form == "GraphML":
        return nx.read_graphml(io.BytesIO(_flat_graphml(content)))
    text = content.decode(encoding).removeprefix("\ufeff")
    if form == "GML":
        several = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", text, count=1)  # one per lag
        return nx.parse_gml(several, label=None)
    if form == "networkx":
        gap = re.findall(r"([ ,\t])\{", text)[0]
        lines = [line for line in text.splitlines() if not line.startswith("#")]
        listed = nx.parse_edgelist(lines, None, gap, nx.DiGraph, data=False)
        zeros = [line for line in lines if re.search(_ZERO_WEIGHT, line)]
        listed.remove_edges_from(nx.parse_edgelist(zeros, None, gap, nx.DiGraph, data=False).edges)
        return listed
    import pydot

    braces = re.findall(r'"(?:[^"\\]|\\.)*+"|([{}])', text[:_DOT_BYTES])
    depth = max(accumulate({"{": 1, "}": -1, "": 0}[brace] for brace in braces), default=0)
    if len(content) > _DOT_BYTES or depth > _DOT_DEPTH:
        raise ValueError(
            f"DOT is read up to {_DOT_BYTES:,} bytes and {_DOT_DEPTH} levels of braces, so give a "
            "larger graph as CSV"
        )
    with redirect_stdout(io.StringIO()) as complaint:
        graphs = pydot.graph_from_dot_data(text)
    if not graphs:
        raise ValueError(complaint.getvalue().strip().rpartition("\n")[2])
    network = nx.DiGraph()
    direction = "forward" if graphs[0].get_type() == "digraph" else "none"
    list(_dot_into(network, graphs[0], {"dir": direction}))
    return network


def network_edges(network: Network, in_table: InTable) -> tuple[Row, Pairs]:
    """Return the nodes and edges, by whichever of the ids, labels or names the table has."""
    namings = [{node: str(node) for node in network.nodes}]
    for key in ("name", "label"):
        naming = {node: str(text or node) for node, text in network.nodes(data=key)}
        if naming not in namings:
            namings.insert(0, naming)
    known = in_table([n for naming in namings for n in naming.values()]) if namings[1:] else set()
    names = max(namings, key=lambda naming: len(known.intersection(naming.values())))
    edges: Pairs = set()
    for cause, effect, own in network.edges(data=True):
        if number(str(own.get("weight"))) != 0:
            directed = network.is_directed() and number(str(own.get("directed"))) != 0
            edges |= directions(names[cause], names[effect], "->" if directed else "--")
    return list(dict.fromkeys(names.values())), edges


def graph_format(path: str | os.PathLike[str]) -> str:
    """Return the ending of `path`, which must be one that `write_graph` can honour."""
    suffix = Path(path).suffix.lower()
    if suffix in {".dot", ".gv", ".graphml"}:
        return suffix
    try:
        return table_format(path)
    except DualFlowError:
        raise DualFlowError(
            f"Cannot write a graph as {path}. End the name in .csv, .parquet, .dot or .graphml."
        ) from None


def write_graph(edges: pd.DataFrame, nodes: Iterable[str], path: str | os.PathLike[str]) -> None:
    """Write rows with a `cause` and an `effect` as DOT, GraphML or a table, as `path` says.

    Further columns become the edges' attributes. A table cannot hold nodes without an edge.
    """
    suffix = graph_format(path)
    rows = [{str(k): v for k, v in row.items() if pd.notna(v)} for row in edges.to_dict("records")]
    if suffix == ".graphml":
        import networkx as nx

        network = nx.DiGraph()
        network.add_nodes_from(nodes)
        network.add_edges_from((row.pop("cause"), row.pop("effect"), row) for row in rows)
        with atomic(path) as temporary:
            nx.write_graphml_xml(network, temporary)
    elif suffix in {".dot", ".gv"}:
        import pydot

        def quoted(value: object) -> str:
            return '"' + re.sub(r'(["\\])', r"\\\1", str(value)) + '"'

        dot = pydot.Dot(graph_type="digraph")
        for node in nodes:
            dot.add_node(pydot.Node(quoted(node)))
        for row in rows:
            row |= {} if row.get("directed", True) else {"dir": "none"}
            cause = quoted(row.pop("cause"))
            effect = quoted(row.pop("effect"))
            shown: dict[str, Any] = {key: quoted(value) for key, value in row.items()}
            dot.add_edge(pydot.Edge(cause, effect, **shown))
        write_text(dot.to_string(), path)
    else:
        write_table(edges, path)
