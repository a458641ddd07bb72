"""The answers of `what-if` and `root-cause` as pages: a few sentences, and a chart per node."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dualflow.errors import listing
from dualflow.io.writing import write_text
from dualflow.report.render import packed, render, time_axis
from dualflow.report.thinning import kept_rows

MOST_CHARTS, MOST_POINTS = 60, 1500
MOST_RANKS = 50


def write_what_if(frame: pd.DataFrame, units: Mapping[str, str], path: Path) -> None:
    """Chart `actual` beside `counterfactual`: the held nodes, then those that change most."""
    held, moved = frame.attrs["held"], frame.attrs["by_effect"]
    wide = frame.pivot(index="time", columns="node", values=["actual", "counterfactual"])
    actual, other = pd.DataFrame(wide["actual"]), pd.DataFrame(wide["counterfactual"])
    change = other - actual
    clock, axis = time_axis(wide.index)
    panels = []
    for name in [*held, *moved][:MOST_CHARTS]:
        unit, peak = units.get(name, ""), max(change[name].dropna(), key=abs, default=0)
        about = f"held at {held[name]:g}" if name in held else f"largest change {peak:+.3g}"
        lines = {"Actual": actual[name], "Counterfactual": other[name]}
        panels.append(_panel(name, f"{about} {unit}".strip(), clock, lines))
    holds = ", ".join(f"{n} at {v:g} {units.get(n, '')}".strip() for n, v in held.items())
    page = render(
        "answer.html",
        {"panels": panels, "axis": axis},
        kind="What if",
        title=f"Holding {holds or 'nothing'}",
        notes=frame.attrs["notes"],
        ranking=[],
        heading="What would have happened",
        caption="The held nodes come first, then those that change most for their own spread."
        + _omissions(len(held) + len(moved), len(clock)),
    )
    write_text(page, path)


def write_root_cause(frame: pd.DataFrame, path: Path) -> None:
    """List the ranking, and chart the abnormality of the nodes at its top, from their onset."""
    evidence, top = frame.attrs["evidence"], frame.head(MOST_RANKS)
    clock, axis = time_axis(evidence.index)
    ranking = [
        {"rank": rank, "node": node, "score": score, "onset": "" if pd.isna(onset) else str(onset)}
        for rank, node, score, onset in top[["rank", "node", "score", "onset"]].to_numpy(object)
    ]
    panels = []
    for row, onset in zip(ranking, top["onset"], strict=True):
        if (name := row["node"]) in evidence:
            about = f"rank {row['rank']}" + (f", from {row['onset']}" if row["onset"] else "")
            panel = _panel(name, about, clock, {"Abnormality": evidence[name]})
            onsets = clock[evidence.index == onset][:1] if row["onset"] else clock[:0]
            panels.append(panel | {"marks": onsets.tolist()})
    suspects = listing(frame.dropna(subset="onset")["node"], 3)
    page = render(
        "answer.html",
        {"panels": panels, "axis": axis, "range": [0, float(evidence.fillna(0).to_numpy().max())]},
        kind="Root cause",
        title=f"Suspects: {suspects}" if suspects else "No suspect",
        notes=frame.attrs["notes"],
        ranking=ranking,
        ranked=len(frame),
        heading="Evidence",
        caption="How abnormal the first nodes are, on one scale. A dotted line marks the onset."
        + _omissions(len(panels), len(clock)),
    )
    write_text(page, path)


def _panel(name: str, about: str, clock: np.ndarray, lines: dict[str, pd.Series]) -> dict[str, Any]:
    values = [line.to_numpy(float) for line in lines.values()]
    rows = kept_rows(values[0], values[-1], MOST_POINTS)
    drawn = [
        {"name": n, "y": packed(v[rows], "float64")} for n, v in zip(lines, values, strict=True)
    ]
    return {"name": name, "about": about, "x": packed(clock[rows], "float64"), "lines": drawn}


def _omissions(charts: int, rows: int) -> str:
    """What the page leaves out."""
    few = f" The first {MOST_CHARTS} of {charts:,} are drawn; a CSV file holds them all."
    thin = f" The {rows:,} rows are thinned to at most {MOST_POINTS:,}, keeping the extremes."
    return few * (charts > MOST_CHARTS) + thin * (rows > MOST_POINTS)
