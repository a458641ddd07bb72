"""The page of `discover`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dualflow.causal.discovery.result import Discovery
from dualflow.errors import listing
from dualflow.report.render import Tile
from dualflow.report.sections import Column, graph, table, write_page

KEYS = {
    "thick": "Thicker: stronger evidence",
    "given": "Given",
    "undirected": "The data does not tell the direction",
}
COLUMNS = (
    Column("cause", "Cause"),
    Column("effect", "Effect"),
    Column("lag", "Lag", "whole"),
    Column("score", "Score", "number"),
    Column("p_value", "p-value", "chance"),
    Column("style", "Kind"),
)


def write_discovery(found: Discovery, source: str, path: Path, notes: Sequence[str] = ()) -> None:
    """Draw the graph and list its edges, an undirected one once. `notes` are on the reading."""
    edges, nodes = found.edges, found.graph.nodes
    edges = edges[edges["directed"] | (edges["cause"] < edges["effect"])]
    evidence = np.log(np.fmax(edges["score"].to_numpy(float), 1))
    style = np.select([~edges["directed"], edges["given"]], ["undirected", "given"], "directed")
    edges = edges.assign(
        style=style,
        strength=evidence / evidence.max(initial=1e-9),
        about=[f"score {score:.3g}" for score in edges["score"]],
    )
    tied = {*edges["cause"], *edges["effect"]}
    sections = []
    if len(edges):
        drawing = (
            "Arrows run from cause to effect. Point at a node to trace its edges, or choose it."
        )
        if alone := [name for name in nodes if name not in tied]:
            drawing += f" Without an edge, and not drawn: {listing(alone)}."
        rows = "Lag is the rows from cause to effect. A score above 1 makes an edge."
        sections = [
            graph("Graph", drawing, edges[["cause", "effect", "style", "strength", "about"]], KEYS),
            table("Edges", rows, edges, COLUMNS, "Find an edge"),
        ]
    tiles = [
        Tile(f"{len(edges):,}", "edge" + "s" * (len(edges) != 1)),
        Tile(f"{(style == 'undirected').sum():,}", "without a direction"),
        Tile(f"{len(tied):,} of {len(nodes):,}", "columns have an edge"),
    ]
    title, *rest = found.notes
    write_page(path, "Discover", source, title, [*rest, *notes], sections, tiles)
