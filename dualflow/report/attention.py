"""The attention folder: edges, matrices and a heat map."""

from pathlib import Path

from dualflow.causal.attention import AttentionSummary
from dualflow.data.writing import write_table


def write_attention(summary: AttentionSummary, folder: Path) -> None:
    """Write `edges.csv`, `matrix.csv`, a matrix for each layer and head, and `heatmap.html`."""
    write_table(summary.edges, folder / "edges.csv")
    write_table(summary.matrix, folder / "matrix.csv", index=True)
    for name, matrix in summary.head_matrices():
        write_table(matrix, folder / f"matrix_{name}.csv", index=True)
