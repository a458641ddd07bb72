"""Format 2, of DualFlow 0.2.0, as format 3."""

from pathlib import PureWindowsPath
from typing import Any

import numpy as np

from dualflow.runs.packing import Record

_SCALING = "mean spread low high"
_LINK = "cause effect hops"
_TAIL = "start scale"
# Where format 2 stored a tuple by position, and its fields. A * stands for each item of a list.
_TUPLES = {
    "scaling": _SCALING,
    "task.links.*": _LINK,
    "task.unused.*": _LINK,
    "backcast": "windows seasons known",
    "intervals.short": "rows growth",
    "intervals.size.weights": "first last own",
    "intervals.size.unforeseen": "reads variance",
    "normal.gauges.scaling": _SCALING,
    "normal.tails.*": _TAIL,
    "normal.runs": _TAIL,
    "drift.labs.*.kernel": "variances times reach",
}


def to_format_3(record: Record) -> Record:
    """Return the record, changed in place, with the training readings under the key `readings`."""
    model = record["model"]
    for path, names in _TUPLES.items():
        _with_names(model, path.split("."), names.split())
    landmarks = model["provenance"]["seen"].pop("landmarks")
    record["readings"] = {
        "sample": model.pop("excerpt"),
        "landmarks": np.array(landmarks, np.int64).reshape(-1, 2),
    }
    provenance = model["provenance"]
    provenance["inferred"] = provenance.pop("settled") | _column_facts(model)
    model["conditioning"] |= {"rates": [], "rests": {}, "frozen_after": {}}
    del model["drift"]["bias"]  # the online combination takes its place
    provenance["inferred"]["hours"] = None
    _use_forward_slashes(record)
    return record


def _with_names(value: Any, path: list[str], names: list[str]) -> Any:
    """Return `value` with the list at the end of `path` turned into a dict with these `names`."""
    if value is None:
        return None
    if not path:
        return dict(zip(names, value, strict=True))
    step, *rest = path
    if step == "*":
        return [_with_names(item, rest, names) for item in value]
    value[step] = _with_names(value[step], rest, names)
    return value


def _column_facts(model: Record) -> Record:
    """Return what format 3 settles while it reads the training files, from what the model knew."""
    task, scaling = model["task"], model["scaling"]
    nodes = sorted({*task["graph"]["nodes"], *task["targets"], *task["known"]})
    ranges = {
        name: {"low": float(low), "high": float(high)}
        for name, low, high in zip(nodes, scaling["low"], scaling["high"], strict=True)
        if not np.isnan(low)
    }
    angles = [name for name in task["angles"] if name in ranges]
    return {
        "ranges": ranges,
        "angles": {name: -180.0 if ranges[name]["low"] < 0 else 0.0 for name in angles},
        "counters": model["conditioning"]["counters"],
        "change_logs": [],
        "tags": [],
    }


def _use_forward_slashes(record: Record) -> None:
    """Rewrite the paths of a run that was trained on Windows, so that every system reads them."""
    data = record["model"]["config"]["data"]
    if not any(PureWindowsPath(file).drive for file in data["series"]):
        return
    data["series"] = [PureWindowsPath(file).as_posix() for file in data["series"]]
    data["graph"] = data["graph"] and PureWindowsPath(data["graph"]).as_posix()
    record["series_nearby"] = [PureWindowsPath(file).as_posix() for file in record["series_nearby"]]
