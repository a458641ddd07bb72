"""The page of `what-if`."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from dualflow.causal.what_if.answer import LEVEL, Answer
from dualflow.report.sections import Band, Column, Line, Panel, charts, table, write_page

MOST_CHARTS = 40
COLUMNS = (
    Column("node", "Node"),
    Column("largest", "Largest change", "signed"),
    Column("last", "Change at the end", "signed"),
    Column("baseline", "Ends without it", "number"),
    Column("counterfactual", "Ends with it", "number"),
)


def write_what_if(answer: Answer, source: str, units: Mapping[str, str], path: Path) -> None:
    """Chart the nodes with the change and without it, and list how far each one moves."""
    nodes = list(answer.counterfactual.columns)
    change = (answer.counterfactual - answer.baseline).fillna(0).to_numpy()
    largest = change[np.abs(change).argmax(0), np.arange(len(nodes))]
    before = answer.before.tail(max(20, len(change) // 2))
    panels = []
    for name, peak in zip(nodes[:MOST_CHARTS], largest, strict=False):
        size = f"{peak:+.3g}".replace("-", "−") + f" {units.get(name, '')}".rstrip()
        about = "set; " * (name in answer.held) + (
            f"largest change {size}" if peak else "no change"
        )
        panels.append(_panel(answer, before[name].to_numpy(float), name, about))

    caption = "The nodes that are set come first, then those that change most for their own spread."
    caption += " The change begins after the dotted line." * bool(len(before))
    if len(nodes) > MOST_CHARTS:
        caption += f" The first {MOST_CHARTS} of {len(nodes):,} are drawn."
    effects = pd.DataFrame(
        {
            "node": [f"{name} ({units[name]})" if units.get(name) else name for name in nodes],
            "largest": largest,
            "last": change[-1],
            "baseline": answer.baseline.ffill().iloc[-1].to_numpy(),
            "counterfactual": answer.counterfactual.ffill().iloc[-1].to_numpy(),
        }
    )
    past = answer.actual.notna().any(axis=None)
    heading = "What would have happened" if past else "What is expected"
    sections = [
        charts(heading, caption, before.index.append(answer.counterfactual.index), panels),
        table("Effects", "In each node's own units.", effects, COLUMNS, "Find a node"),
    ]
    write_page(path, "What if", source, answer.title, answer.notes, sections)


def _panel(answer: Answer, before: np.ndarray, name: str, about: str) -> Panel:
    """Return one node's chart: its readings, and its course with the change and without."""

    def from_last_reading(frame: pd.DataFrame) -> np.ndarray:
        lead = np.where(np.arange(len(before)) == len(before) - 1, before, np.nan)
        return np.append(lead, frame[name])

    lines = [Line("Actual", np.append(before, answer.actual[name]), "orange")]
    if not answer.baseline[name].equals(answer.actual[name]):
        lines.append(Line("Without the change", from_last_reading(answer.baseline), "grey", "dash"))
    lines.append(Line("With the change", from_last_reading(answer.counterfactual)))
    band = Band(f"{LEVEL:.0%} interval", *map(from_last_reading, (answer.lower, answer.upper)))
    banded = (answer.upper[name] > answer.lower[name]).any()
    goal = [("Goal", answer.goal[1])] if answer.goal and answer.goal[0] == name else []
    marks = [len(before) - 1] if len(before) else []
    return Panel(name, about, lines, band if banded else None, goal, marks)
