"""One self-contained HTML page from a template, its scripts and its data."""

import base64
import json
import os
from collections.abc import Iterable
from importlib import resources
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from dualflow import __version__
from dualflow.evaluation.metrics import TIE

MOST_CELLS, TABLE_BYTES = (
    200_000,
    2_000_000,
)  # of one table, so that a browser still sorts it at once
SHORTFALL = 0.1  # intervals that miss this much more often than they should are marked

Json = dict[str, Any]


class Tile(NamedTuple):
    """A figure at the top of a page. Its `tone` is "good", "bad" or neither."""

    figure: str
    label: str
    tone: str = ""

    @classmethod
    def against(cls, ratio: float, baseline: str) -> "Tile":
        """Return an error that is a share `ratio` of the baseline's."""
        label = f"error against {baseline}"
        change = f"{ratio - 1:+.0%}".replace("-", "−")
        if abs(ratio - 1) < TIE:
            return cls("Tie", label)
        return cls(change, label, "good" if ratio < 1 else "bad")

    @classmethod
    def coverage(cls, share: float, level: float) -> "Tile":
        label = f"of readings in the {level:.0%} interval"
        return cls(f"{share:.1%}", label, "bad" * (share < level - SHORTFALL))


def render(template: str, data: Json, **text: Any) -> str:
    """Return the page, in which the template escapes `text` and the scripts read `data`."""
    pages = Environment(
        loader=PackageLoader("dualflow.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    plotly = Path(find_spec("plotly").origin).parent  # type: ignore[arg-type,union-attr]
    static = resources.files("dualflow.report") / "static"
    return pages.get_template(template).render(
        text,
        data=Markup(as_text(data | {"tie": TIE, "shortfall": SHORTFALL})),
        plotly=lambda: Markup((plotly / "package_data" / "plotly.min.js").read_text("utf-8")),
        static=lambda name: Markup((static / name).read_text("utf-8")),
        version=__version__,
    )


def as_text(data: object) -> str:
    """Return JSON that cannot end the script element that holds it."""
    text = json.dumps(data, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    return text.replace("<", "\\u003c")


def packed(values: Any, kind: str = "float32", scale: float = 1, zero: float = 0) -> Json:
    """Return numbers stored as this numpy `kind`, which a page reads as `zero` + `scale` × each.

    The page receives nested arrays of the same shape, with NaN where a float16 overflows.
    """
    with np.errstate(over="ignore"):
        stored = np.asarray(values).astype(np.dtype(kind).newbyteorder("<"))
    found = {"packed": kind, "shape": stored.shape, "scale": float(scale), "zero": float(zero)}
    return found | {"bytes": base64.b64encode(stored.tobytes()).decode()}


def records(frame: pd.DataFrame) -> Json:
    """Return a table for a page, as a list of objects with null for what is not defined."""
    return {"fields": frame.columns.tolist(), "columns": [_cells(c) for _, c in frame.items()]}


def first_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """Return as many of a table's first rows as a page has room for, however long their texts."""
    rows = frame.head(MOST_CELLS // frame.shape[1])
    while (size := len(as_text(records(rows)).encode())) > TABLE_BYTES:
        rows = rows.head(int(0.9 * len(rows) * TABLE_BYTES / size))
    return rows


def without_folders(text: str, files: Iterable[str | Path]) -> str:
    """Return `text` with only the names of these `files`, for a page that is sent to others."""
    folders = {f"{Path(file).parent}{os.sep}" for file in files if Path(file).parent.name}
    for folder in sorted(folders, key=len, reverse=True):
        text = text.replace(folder, "")
    return text


def _cells(column: pd.Series) -> list[Any] | Json:
    if pd.api.types.is_float_dtype(column):
        values = column.to_numpy(float, na_value=np.nan).tolist()
        return [float(f"{value:.6g}") if np.isfinite(value) else None for value in values]
    if pd.api.types.is_numeric_dtype(column):
        return column.astype(object).where(column.notna(), None).tolist()
    codes, levels = column.factorize()
    return {"levels": [str(level) for level in levels], "codes": codes.tolist()}


def time_axis(index: pd.Index) -> tuple[np.ndarray, Json]:
    """Return each row's place on a chart, and the axis: its `title`, `step`, and if of `dates`.

    Dates are milliseconds on the data's own clock, whatever the reader's time zone. Episodes whose
    times overlap are laid end to end.
    """
    if not (index.is_monotonic_increasing and index.is_unique):
        index = pd.RangeIndex(len(index), name="row, over all episodes")
    if isinstance(index, pd.DatetimeIndex):
        clock = index.tz_localize(None).as_unit("us").to_numpy().astype(np.int64) / 1000
        axis: Json = {"dates": True, "title": str(index.tz or "")}
    else:
        clock = index.to_numpy(float)
        axis = {"dates": False, "title": str(index.name or "row")}
    return clock, axis | {"step": float(np.median(np.diff(clock))) if len(clock) > 1 else 1.0}
