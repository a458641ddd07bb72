"""The parts that every answer's page is made of: tables, charts over one period, and a graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from dualflow.io.writing import write_text
from dualflow.report.layout import places
from dualflow.report.render import (
    Json,
    Tile,
    first_rows,
    packed,
    records,
    render,
    time_axis,
    without_folders,
)
from dualflow.report.thinning import joined, kept_rows

MOST_VALUES = 200_000  # in all the charts of a page
MOST_POINTS, MOST_SPANS = 6000, 300  # in a chart


class Section(NamedTuple):
    """`part` names the script that shows the `contents` under the `heading` and `caption`."""

    part: str
    heading: str
    caption: str
    contents: Json


class Column(NamedTuple):
    """`kind` is one of the KINDS of table.js."""

    field: str
    title: str
    kind: str = "text"


class Line(NamedTuple):
    """`tone` is a colour of style.css."""

    name: str
    values: np.ndarray
    tone: str = "blue"
    dash: str | None = None


class Band(NamedTuple):
    name: str
    lower: np.ndarray
    upper: np.ndarray


@dataclass(frozen=True)
class Panel:
    """One chart. Thinning keeps the extremes of its first line, and of its gap to the last.

    Attributes:
        levels: the name and height of each horizontal line.
        marks, spans: the rows with a vertical line, and the (first, last) of those that are shaded.
        kind: how values are written; by default as finely as the lines differ.
        floor: above which the scale is logarithmic.
    """

    name: str
    about: str
    lines: Sequence[Line]
    band: Band | None = None
    levels: Sequence[tuple[str, float]] = ()
    marks: Sequence[int] = ()
    spans: Sequence[tuple[int, int]] = ()
    kind: Literal["number", "percent", "change"] | None = None
    floor: float | None = None
    wide: bool = False


def write_page(
    path: Path,
    kind: str,
    source: str,
    title: str,
    notes: Sequence[str],
    sections: Sequence[Section],
    tiles: Sequence[Tile] = (),
    level: float | None = None,
) -> None:
    """Write an answer of this `kind` on the data named `source`. `level` is its intervals'."""
    data = {"sections": [{"part": s.part} | s.contents for s in sections], "level": level}
    name, title, *notes = (without_folders(t, source.split(", ")) for t in (source, title, *notes))
    text = {"kind": kind, "source": name, "title": title}
    write_text(
        render("answer.html", data, **text, notes=notes, sections=sections, tiles=tiles), path
    )


def table(
    heading: str,
    caption: str,
    frame: pd.DataFrame,
    columns: Sequence[Column],
    search: str,
    spans: np.ndarray | None = None,
) -> Section:
    """Return the first rows of `frame`.

    Choosing one zooms the charts to its (from, to) in `spans`.
    """
    times = {column.field: "str" for column in columns if column.kind == "time"}  # not rounded
    rows = first_rows(frame[[column.field for column in columns]].astype(times))
    if len(rows) < len(frame):
        caption += f" The first {len(rows):,} of {len(frame):,} rows; a CSV file holds them all."
    zoom = None if spans is None else packed(spans[: len(rows)], "float64")
    contents = {"columns": columns, "rows": records(rows), "search": search, "spans": zoom}
    return Section("table", heading, caption, contents)


def charts(
    heading: str, caption: str, index: pd.Index, panels: Sequence[Panel], zoomable: bool = True
) -> Section:
    """Return the `panels`, whose lines have a value for each time of `index`."""
    clock, axis = time_axis(index)
    per_row = sum(1 + len(panel.lines) + 2 * bool(panel.band) for panel in panels)
    most = min(MOST_POINTS, MOST_VALUES // per_row)
    if len(clock) > most:
        caption += (
            f" The {len(clock):,} rows are thinned to at most {most:,}, keeping the extremes."
        )
    # A jump in time of a few steps may be a weekend or a long month; a longer one breaks the lines.
    stretch = np.cumsum(np.diff(clock, prepend=clock[0]) > 4 * axis["step"])
    drawn = [_drawn(panel, clock, stretch * zoomable, most, not zoomable) for panel in panels]
    margin = 0 if zoomable else axis["step"] / 5  # for the dots at either end
    extent = [clock.min() - margin, clock.max() + margin]
    contents = {"axis": axis, "extent": extent, "panels": drawn, "zoomable": zoomable}
    return Section("charts", heading, caption, contents)


def _drawn(panel: Panel, clock: np.ndarray, stretch: np.ndarray, most: int, dots: bool) -> Json:
    """Return a panel as the page's script takes it, thinned to what a chart can show."""
    first, last = panel.lines[0].values, panel.lines[-1].values
    rows = kept_rows(first, last, most)
    unbroken = np.append(False, np.diff(stretch[rows]) == 0)

    def stroke(values: np.ndarray) -> Json:
        return {"joined": packed(unbroken & joined(rows, ~np.isnan(values)), "uint8")}

    def points(values: np.ndarray) -> Json:
        return packed(values[rows], "float64")

    lines = [
        {"name": name, "y": points(y), "tone": tone, "dash": dash, "width": 1.8, "dots": dots}
        | stroke(y)
        for name, y, tone, dash in panel.lines
    ]
    band = None
    if panel.band:
        name, lower, upper = panel.band
        band = {"name": name, "lower": points(lower), "upper": points(upper)} | stroke(lower)
    differences = np.abs(np.concatenate([np.diff(last[rows]), (first - last)[rows]]))
    differences = differences[np.isfinite(differences) & (differences > 0)]
    return {
        "name": panel.name,
        "about": panel.about,
        "x": points(clock),
        "lines": lines,
        "band": band,
        "levels": [{"name": name, "y": y} for name, y in panel.levels],
        "marks": clock[list(panel.marks)].tolist(),
        "spans": [clock[list(span)].tolist() for span in panel.spans[:MOST_SPANS]],
        "kind": panel.kind,
        "resolution": float(differences.mean()) if len(differences) else 0,
        "floor": panel.floor,
        "wide": panel.wide,
    }


def graph(heading: str, caption: str, edges: pd.DataFrame, keys: dict[str, str]) -> Section:
    """Return a drawing of `edges`, given strongest first. `keys` says what each style means."""
    if len(rows := first_rows(edges)) < len(edges):
        caption += f" It holds the strongest {len(rows):,} of {len(edges):,} edges."
    laid = places(zip(edges["cause"], edges["effect"], strict=True))
    contents = {"edges": records(rows), "places": laid, "keys": [*keys.items()]}
    return Section("graph", heading, caption, contents)
