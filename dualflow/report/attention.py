"""The attention folder: edges, matrices and a heat map."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from dualflow.causal.attribution.attention import AttentionSummary
from dualflow.io.ownership import replacing_export
from dualflow.io.writing import csv_cell, write_table, write_text
from dualflow.report.render import Json, packed, render, without_folders

MOST_NODES = 1000  # for a matrix per head; at 5,000 nodes each would be 50 MB of zeros
MOST_CELLS = 300_000  # in all the heat maps of a page


def write_attention(
    summary: AttentionSummary,
    source: str,
    folder: Path,
    per_row: pd.DataFrame | None = None,
    is_input: Callable[[Path], bool] = lambda _: False,
) -> None:
    """Write `edges.csv`, `matrix.csv`, `heatmap.html` and a matrix for each layer and head.

    `source` names the data. Beyond `MOST_NODES` nodes the heads go into one edge list,
    `heads.csv`. The files take the place of an earlier export's, and of no others.
    """
    with replacing_export(folder / "heatmap.html", is_input) as empty:
        _write_files(summary, without_folders(source, source.split(", ")), empty)
        if per_row is not None:
            write_table(per_row, empty / "per_row.csv")


def _write_files(summary: AttentionSummary, source: str, folder: Path) -> None:
    """Write the edges, the matrices and the heat map into an empty `folder`."""
    write_table(summary.edges, folder / "edges.csv")
    labels = [csv_cell(name) for name in summary.nodes]
    _write_matrix(summary.matrix, labels, folder / "matrix.csv")
    if len(labels) > MOST_NODES:
        write_table(summary.heads, folder / "heads.csv")
    else:
        for name, matrix in summary.head_matrices():
            _write_matrix(matrix, labels, folder / f"matrix_{name}.csv")

    heads = summary.heads.groupby(["layer", "head"])
    views = {"All heads": summary.edges}
    views |= {f"{layer} layer, head {head}".capitalize(): edges for (layer, head), edges in heads}
    position = {name: at for at, name in enumerate(summary.nodes)}
    most = MOST_CELLS // (1 + len(views))
    heat = [_heat_map(title, edges, "attention", position, most) for title, edges in views.items()]
    causes = summary.edges.query("hops > 0")
    heat.insert(1, _heat_map("Importance", causes, "importance", position, most))
    data = {"names": summary.nodes, "heat": heat}
    page = render("heatmap.html", data, source=source, notes=summary.sentences())
    write_text(page, folder / "heatmap.html")


def _heat_map(
    title: str, edges: pd.DataFrame, measure: str, position: dict[str, int], most: int
) -> Json:
    """Return the `most` edges with the highest `measure`, for `attention.js`."""
    edges = edges[edges[measure].abs() > 0]
    values = edges[measure].to_numpy()
    top = np.argsort(-values, kind="stable")[:most]
    ends = {
        end: packed([position[name] for name in edges[end].to_numpy()[top]], "int16")
        for end in ("cause", "effect")
    }
    return ends | {
        "title": title,
        "measure": measure,
        "values": packed(values[top]),
        "count": len(edges),
    }


def _write_matrix(matrix: pd.DataFrame, labels: list[str], path: Path) -> None:
    """Write a labelled square CSV. Only the few entries that are not zero need formatting."""
    lines = [",".join(["", *labels])]
    for label, row in zip(labels, matrix.to_numpy(), strict=True):
        cells, done = [label], 0
        for at in (row != 0).nonzero()[0].tolist():
            cells.append(f"{',0' * (at - done)},{row[at]!s}")
            done = at + 1
        lines.append("".join(cells) + ",0" * (len(row) - done))
    write_text("\n".join([*lines, ""]), path)
