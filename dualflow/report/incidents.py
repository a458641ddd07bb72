"""The pages of `monitor` and `root-cause`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from dualflow.causal.incidents.findings import THRESHOLD, Diagnosis, Timeline
from dualflow.errors import listing
from dualflow.report.render import Tile, time_axis
from dualflow.report.sections import (
    MOST_SPANS,
    Column,
    Line,
    Panel,
    Section,
    charts,
    table,
    write_page,
)
from dualflow.stats.runs import spans

FLOOR = 0.3  # of the scores' logarithmic scale; normal rows score about 1
SCALE = "Normal rows score about 1 or less. The scale is logarithmic."
INCIDENTS = (
    Column("start", "Start", "time"),
    Column("node", "Node"),
    Column("score", "Score", "number"),
    Column("fault", "Fault"),
    Column("end", "End", "time"),
    Column("others", "Also abnormal"),
)
RANKING = (
    Column("node", "Node"),
    Column("rank", "Rank", "whole"),
    Column("score", "Score", "number"),
    Column("onset", "Onset", "time"),
    Column("fault", "Fault"),
)


def write_monitor(timeline: Timeline, path: Path) -> None:
    """Write a page of the incidents, with the scores of the plant and of the nodes they name."""
    incidents, scores = timeline.incidents, timeline.scores
    index = pd.Index(scores["time"])
    alarm = scores["alarm"].to_numpy(bool)
    longest = sorted(spans(alarm), key=lambda span: span[0] - span[1])
    shaded = [(first, end - 1) for first, end in longest[:MOST_SPANS]]
    panels = [_panel("The whole plant", "", scores["score"], spans=shaded, wide=True)]
    for name, values in timeline.evidence.items():
        count = (incidents["node"] == name).sum()
        about = f"first in {count:,} incident{'s' * int(count != 1)}" if count else "also abnormal"
        panels.append(_panel(str(name), about, values))
    caption = SCALE + " Rows that alarm are shaded." * bool(shaded)
    caption += f" Only the longest {MOST_SPANS} spells are." * (len(longest) > MOST_SPANS)
    sections = [charts("Scores", caption, index, panels)]
    if len(incidents):
        sections.insert(0, _incidents(incidents, index))
    tiles = [
        Tile(f"{len(incidents):,}", "incident" + "s" * (len(incidents) != 1)),
        Tile(f"{alarm.mean():.1%}", f"of {len(alarm):,} rows alarm"),
    ]
    if len(incidents):
        worst = incidents.iloc[incidents["score"].argmax()]
        tiles.append(Tile(f"{worst['score']:,.1f}", f"the highest score, for {worst['node']}"))
    title, *notes = timeline.notes
    write_page(path, "Monitor", timeline.source, title, notes, sections, tiles)


def _incidents(incidents: pd.DataFrame, index: pd.Index) -> Section:
    """Return the table of incidents. Times that repeat between episodes link to no chart."""
    zoom, caption = None, "The node is the likeliest origin."
    if index.is_unique:
        ends = [index.get_indexer(pd.Index(incidents[end])) for end in ("start", "end")]
        zoom = time_axis(index)[0][np.stack(ends, 1)]
        caption += " Choose an incident to see it in the charts."
    return table("Incidents", caption, incidents, INCIDENTS, "Find an incident", zoom)


def write_root_cause(diagnosis: Diagnosis, path: Path) -> None:
    """Write a page of the ranking, with the scores of the nodes at its top."""
    ranking, evidence = diagnosis.ranking, diagnosis.evidence
    panels = []
    for row in ranking[ranking["node"].isin(evidence.columns)].to_dict("records"):
        suspect = pd.notna(row["onset"])
        about = f"rank {row['rank']}" + f", from {row['onset']}" * suspect
        onset = np.flatnonzero(evidence.index == row["onset"])[:1].tolist() if suspect else []
        panels.append(_panel(row["node"], about, evidence[row["node"]], marks=onset))
    suspects = listing(ranking.dropna(subset="onset")["node"], 3)
    caption = SCALE + " A dotted line marks a suspect's onset." * bool(suspects)
    rule = f"A suspect scores above {THRESHOLD:g}."
    sections = [
        table("Ranking", rule, ranking, RANKING if suspects else RANKING[:3], "Find a node")
    ]
    if panels:
        sections.append(charts("Evidence", caption, evidence.index, panels))
    title = f"Suspects: {suspects}" if suspects else "No suspect"
    notes = [note for note in diagnosis.notes if note != f"{title}."]
    write_page(path, "Root cause", diagnosis.source, title, notes, sections)


def _panel(
    name: str,
    about: str,
    scores: pd.Series,
    marks: Sequence[int] = (),
    spans: Sequence[tuple[int, int]] = (),
    wide: bool = False,
) -> Panel:
    lines = [Line("Score", scores.to_numpy(float))]
    levels = [("Threshold", THRESHOLD)]
    return Panel(name, about, lines, None, levels, marks, spans, "number", FLOOR, wide)
