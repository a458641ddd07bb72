"""What `discover` finds."""

from dataclasses import dataclass

import pandas as pd

from dualflow.data.graph import CausalGraph


@dataclass(frozen=True, eq=False)
class Discovery:
    """A graph read from a table alone.

    Attributes:
        edges: `cause`, `effect`, `lag`, `score`, `p_value`, `directed` and `given`, the strongest
            first. An undirected edge has a row for each direction. A given edge that could not be
            tested has no `p_value`, and one without evidence no `lag`.
        scores: `cause`, `effect` and `score` for every ordered pair of two columns.
        notes: the summary, in sentences.
        graph: the edges, over all columns.
    """

    edges: pd.DataFrame
    scores: pd.DataFrame
    notes: tuple[str, ...]
    graph: CausalGraph
