"""Today's frames of `what-if` and `root-cause`, as the typed answers that their pages take."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from dualflow.causal.findings import Diagnosis
from dualflow.causal.what_if.answer import Answer
from dualflow.report import incidents, what_if


def write_what_if(frame: pd.DataFrame, units: Mapping[str, str], path: Path) -> None:
    held = frame.attrs["held"]
    actual, other = (
        frame.pivot(index="time", columns="node", values=name)[[*held, *frame.attrs["by_effect"]]]
        for name in ("actual", "counterfactual")
    )
    title = "Holding " + ", ".join(f"{name} at {value:g}" for name, value in held.items())
    frames = actual[:0], actual, actual, other, other, other
    what_if.write_what_if(
        Answer(title, tuple(held), *frames, frame.attrs["notes"]), "", units, path
    )


def write_root_cause(frame: pd.DataFrame, path: Path) -> None:
    found = Diagnosis(frame.assign(fault=None), frame.attrs["evidence"], frame.attrs["notes"], "")
    incidents.write_root_cause(found, path)
