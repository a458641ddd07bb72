"""What is doubtful about the inputs of each forecast."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dualflow.data.series import NEVER, Series
from dualflow.errors import listing
from dualflow.model.doubts import MARGIN, STRANGE, Doubts, doubts, heeded, training_ranges
from dualflow.model.model import Model

DOUBTS = ("outside the training range", "upset", "stale", "no future values")


def statuses(model: Model, series: Series, origins: Tensor) -> "pd.Categorical[str]":
    """For each origin and then each target: `ok`, or the gravest doubt among its inputs."""
    task, found = model.task, doubts(model, series, origins)
    short = origins.numpy() - series.first.numpy()[origins.numpy()] + 1 < task.lags.enough
    codes = np.repeat(short[:, None], len(task.targets), 1).astype(np.int32)
    lacking = np.zeros(found.age.shape, bool)
    if task.known and task.horizon:
        rows, inside = series.ahead(origins)
        unknown = (series.future[rows].isnan() | ~inside[..., None]).any(0)
        lacking[:, series.known.numpy()] = unknown.numpy()
    upset, outside = _upset_and_outside(model, found)
    cases = [upset & (outside > 0), outside > STRANGE, upset, found.age > 0, lacking, outside > 0]
    if any(case.any() for case in cases):
        doubt = np.select(cases, [0, 0, 1, 2, 3, 0])
        gravity = np.select(
            cases, [5 + outside, 5 + outside, 4, 3 + np.log1p(found.age) / 32, 2, outside]
        )
        cause, effect = (ends[heeded(model)] for ends in task.link_ends)
        gravest = np.zeros(codes.shape)
        for tap in np.flatnonzero(gravity.any(0)):
            readers = effect[cause == tap]
            graver = gravity[:, tap, None] > gravest[:, readers]
            code = 2 + len(DOUBTS) * task.tap_nodes[tap] + doubt[:, tap, None]
            codes[:, readers] = np.where(graver, code, codes[:, readers])
            gravest[:, readers] = np.maximum(gravest[:, readers], gravity[:, tap, None])
    return pd.Categorical.from_codes(codes.ravel(), dtype=_labels(task.nodes), validate=False)


@lru_cache(maxsize=8)
def _labels(nodes: tuple[str, ...]) -> "pd.CategoricalDtype[Any]":
    named = (f"{doubt}: {name}" for name in nodes for doubt in DOUBTS)
    return pd.CategoricalDtype(["ok", "short history", *named])


def _upset_and_outside(model: Model, found: Doubts) -> tuple[np.ndarray, np.ndarray]:
    """(batch, taps) each: whether a tag is upset, and how many ranges it lies outside its own."""
    upset, beyond = ~np.isnan(found.upset), found.beyond
    if upset.any():
        middle, width = training_ranges(model)
        beyond = np.fmax(beyond, abs(found.upset - middle) / np.where(width > 0, width, 1) - 0.5)
    return upset, beyond * (beyond > MARGIN)


def input_warnings(model: Model, series: Series) -> list[str]:
    """Every input that is upset, stale or outside its training range at the series' last origin."""
    task, scaling, row = model.task, model.scaling, series.end - 1
    found = doubts(model, series, torch.tensor([row]))
    upset, outside = (mask[0] for mask in _upset_and_outside(model, found))
    notes: dict[str, list[str]] = {}
    for tap in np.flatnonzero(((found.age[0] > 0) | (outside > 0))[: len(task.nodes)]):
        name, age = task.nodes[tap], found.age[0, tap]
        if name not in model.inputs:
            continue
        if age and not upset[tap]:
            old = "no reading" if age == NEVER else f"{age} step{'s' * bool(age > 1)} old"
            notes.setdefault("Stale inputs, carried forward", []).append(f"{name} ({old})")
        if upset[tap] or outside[tap]:
            rows = slice(max(int(series.first[row]), row + 1 - task.lags.least), row + 1)
            recent = series.arrived(torch.tensor([tap]), rows)[:, 0]
            z = found.upset[0, tap] if upset[tap] else recent[np.nanargmax(abs(recent))]
            value = round(float(z) + scaling.mean[tap] / scaling.scale[tap], 4) * scaling.scale[tap]
            what = "Upset inputs, set aside" if upset[tap] else "Inputs outside the training range"
            seen = f"trained on {scaling.low[tap]:.6g} to {scaling.high[tap]:.6g}"
            notes.setdefault(what, []).append(f"{name} ({value + 0.0:.4g}, {seen})")
    return [f"{what}: {listing(names, 20)}." for what, names in notes.items()]
