"""Where the nodes of a whole graph go: in layers along the flow (Sugiyama and others, 1981)."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from fast_sugiyama import from_edges

from dualflow.report.render import Json, records

MOST_NODES, MOST_EDGES = 400, 800  # more cannot be read, and would take seconds to lay out
SPACING = 100  # of the library's whole-number places, to one row


def places(edges: Iterable[tuple[str, str]]) -> Json | None:
    """Return each `node`'s `layer` and its place `across` it, or None if it cannot be drawn.

    Of two opposite edges, the earlier sets the direction.
    """
    pairs: dict[frozenset[str], tuple[str, str]] = {}
    for edge in edges:
        pairs.setdefault(frozenset(edge), edge)
    nodes = list(dict.fromkeys(name for edge in pairs.values() for name in edge))
    if not 0 < len(pairs) <= MOST_EDGES or len(nodes) > MOST_NODES:
        return None
    number = {name: at for at, name in enumerate(nodes)}
    numbered = [(number[cause], number[effect]) for cause, effect in pairs.values()]
    found, used = [], 0.0
    components = from_edges(numbered, vertex_spacing=SPACING, dummy_vertices=False)
    for positions, *_ in sorted(components, key=lambda component: -len(component[0])):
        x, y = np.array([place for _, place in positions]).T / SPACING
        names = [nodes[int(at)] for at, _ in positions]
        across = used + x - x.min()
        layer = np.unique(-y, return_inverse=True)[1]
        found.append(pd.DataFrame({"node": names, "layer": layer, "across": across}))
        used = across.max() + 1.5
    return records(pd.concat(found))
