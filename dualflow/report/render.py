"""One self-contained HTML page from a template, its scripts and its data."""

import base64
import json
from importlib import resources
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from dualflow import __version__

MOST_BYTES = 9_700_000  # of a page, nearly half of which is plotly.js


def render(template: str, data: dict[str, Any], **text: Any) -> str:
    """The page, in which the template escapes `text` and the scripts read `data`."""
    pages = Environment(
        loader=PackageLoader("dualflow.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    plotly = Path(find_spec("plotly").origin).parent  # type: ignore[arg-type,union-attr]
    static = resources.files("dualflow.report") / "static"
    payload = json.dumps(data, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    return pages.get_template(template).render(
        text,
        data=Markup(payload.replace("<", "\\u003c")),
        plotly=Markup((plotly / "package_data" / "plotly.min.js").read_text("utf-8")),
        static=lambda name: Markup((static / name).read_text("utf-8")),
        version=__version__,
    )


def packed(values: Any, kind: str = "float32") -> dict[str, str]:
    """An array of float32, float64 or int16, which the page receives as a typed array."""
    stored = np.asarray(values).astype(np.dtype(kind).newbyteorder("<"))
    return {"packed": kind, "bytes": base64.b64encode(stored.tobytes()).decode()}


def records(frame: pd.DataFrame) -> dict[str, list[Any]]:
    """A table that the page receives as a list of objects, with null for undefined numbers."""
    columns = [
        [float(f"{value:.6g}") if np.isfinite(value) else None for value in column.tolist()]
        if column.dtype.kind == "f"
        else column.astype(object).where(column.notna(), None).tolist()
        for _, column in frame.items()
    ]
    return {"fields": frame.columns.tolist(), "columns": columns}


def time_axis(index: pd.Index) -> tuple[np.ndarray, dict[str, Any]]:
    """Where each row lies on a chart, and the `title` of that axis and whether it holds `dates`.

    Dates are milliseconds on the data's own clock, whatever the reader's time zone. Episodes whose
    times overlap are laid end to end.
    """
    if not (index.is_monotonic_increasing and index.is_unique):
        return np.arange(len(index), dtype=float), {
            "dates": False,
            "title": "row, over all episodes",
        }
    if not isinstance(index, pd.DatetimeIndex):
        return index.to_numpy(float), {"dates": False, "title": str(index.name or "row")}
    clock = index.tz_localize(None).as_unit("us").to_numpy().astype(np.int64) / 1000
    return clock, {"dates": True, "title": str(index.tz or "")}
