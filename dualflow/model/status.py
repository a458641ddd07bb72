"""What is doubtful about the inputs of each forecast."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dualflow.data.windows.series import NEVER, Series
from dualflow.errors import listing
from dualflow.model.corrections.input_flags import (
    MARGIN,
    PATIENCE,
    STRANGE,
    InputFlags,
    input_flags,
)
from dualflow.model.model import Model

OUTSIDE, UPSET, STALE, UNKNOWN = "outside the training range", "upset", "stale", "no future values"
OVERDUE = "no recent lab value"
DOUBTS = (OUTSIDE, UPSET, STALE, UNKNOWN, OVERDUE)


def statuses(model: Model, series: Series, origins: Tensor) -> "pd.Categorical[str]":
    """For each origin and then each target: `ok`, or the gravest doubt among its inputs."""
    task = model.task
    found = input_flags(model, series, origins)
    rows = origins.numpy()
    short = rows - series.first.numpy()[rows] + 1 < task.lags.enough
    short |= series.times is None and any(season.seconds for season in task.lags.seasons)
    codes = np.repeat(short[:, None], len(task.targets), 1).astype(np.int32)
    upset, outside = _upset_and_outside(model, found)
    lacking = np.zeros(upset.shape, bool)
    if task.known and task.horizon:
        ahead, inside = series.ahead(origins)
        unknown = (series.future[ahead].isnan() | ~inside[..., None]).any(0)
        known = series.known.numpy()
        outside = outside.copy()
        away = np.nan_to_num(model.training_ranges.beyond(series.future[ahead].numpy(), known))
        away *= (away > MARGIN) & inside.numpy()[..., None]
        lacking[:, known] = unknown.numpy()
        outside[:, known] = np.fmax(outside[:, known], away.max(0))
    (cause, effect) = task.link_ends
    gravest = np.zeros(codes.shape)
    for at, overdue in _overdue_labs(model, series, rows).items():
        codes[overdue, at] = 2 + len(DOUBTS) * task.target_nodes[at] + DOUBTS.index(OVERDUE)
        gravest[overdue, at] = 1  # graver only than an input that is a little out of range
    for channel in np.flatnonzero(((found.age > 0) | (outside > 0) | lacking).any(0)):
        far = outside[:, channel]
        age = found.age[:, channel]
        readers = effect[(cause == channel) & model.training_ranges.heeded]
        gravity, doubt = np.zeros((2, len(rows), 1))
        for case, kind, degree in [  # from the mildest up
            (far > 0, OUTSIDE, far),
            (lacking[:, channel], UNKNOWN, 2 + far),
            (age > 0, STALE, 3 + np.log1p(age) / 32),
            (upset[:, channel], UPSET, 4 + far),
            ((far > STRANGE) | (upset[:, channel] & (far > 0)), OUTSIDE, 5 + far),
        ]:
            gravity[case, 0] = degree[case]
            doubt[case] = DOUBTS.index(kind)
        code = 2 + len(DOUBTS) * task.channel_nodes[channel] + doubt
        codes[:, readers] = np.where(gravity > gravest[:, readers], code, codes[:, readers])
        gravest[:, readers] = np.maximum(gravest[:, readers], gravity)
    return pd.Categorical.from_codes(codes.ravel(), dtype=_labels(task.nodes), validate=False)


@lru_cache(maxsize=8)
def _labels(nodes: tuple[str, ...]) -> "pd.CategoricalDtype[Any]":
    named = (f"{doubt}: {name}" for name in nodes for doubt in DOUBTS)
    return pd.CategoricalDtype(["ok", "short history", *named])


def _overdue_labs(model: Model, series: Series, rows: np.ndarray) -> dict[int, np.ndarray]:
    """For each soft sensor that is corrected by lab values, the origins at which one is overdue."""
    task, found = model.task, {}
    for at in model.drift.targets if task.hidden else ():
        newest = rows - max(1, task.delays[task.targets[at]])
        patience = int(PATIENCE * (model.training_ranges.gap[task.own_channels[at]] - 1))
        oldest = np.maximum(newest - patience, series.first.numpy()[rows])
        read = oldest[0] + np.flatnonzero(
            ~np.isnan(series.readings.numpy()[oldest[0] : rows[-1], at])
        )
        found[at] = read.searchsorted(newest, "right") <= read.searchsorted(oldest)
    return found


def _upset_and_outside(model: Model, found: InputFlags) -> tuple[np.ndarray, np.ndarray]:
    """Return whether each channel is upset, and by how many ranges it lies outside its own."""
    upset, beyond = ~np.isnan(found.upset), found.beyond
    if upset.any():
        away = model.training_ranges.beyond(found.upset)
        beyond = np.where(away > MARGIN, np.maximum(away, beyond), beyond)
    return upset, beyond


def input_warnings(model: Model, series: Series) -> list[str]:
    """At the last origin, every overdue lab value, and every upset, stale or outlying input."""
    task = model.task
    scaling = model.scaling
    row = series.end - 1
    found = input_flags(model, series, torch.tensor([row]))
    labs = _overdue_labs(model, series, np.array([row]))
    overdue = [task.targets[at] for at, late in labs.items() if late[0]]
    if not (overdue or found.age.any() or found.beyond.any()):
        return []
    upset, outside = (mask[0] for mask in _upset_and_outside(model, found))
    notes = {"No recent lab value to correct drift with": overdue} if overdue else {}
    for channel in np.flatnonzero(((found.age[0] > 0) | (outside > 0))[: len(task.nodes)]):
        name, age = task.nodes[channel], found.age[0, channel]
        if name not in model.inputs:
            continue
        if age and not upset[channel]:
            old = "no reading" if age == NEVER else f"{age} step{'s' * bool(age > 1)} old"
            notes.setdefault("Stale inputs, carried forward", []).append(f"{name} ({old})")
        if upset[channel] or outside[channel]:
            rows = slice(max(int(series.first[row]), row + 1 - task.lags.least), row + 1)
            recent = series.values.numpy()[rows, channel]
            z = (
                found.upset[0, channel]
                if upset[channel]
                else recent[model.training_ranges.beyond(recent, channel).argmax()]
            )
            value = (
                round(float(z) + scaling.mean[channel] / scaling.scale[channel], 4)
                * scaling.scale[channel]
            )
            what = (
                "Upset inputs, set aside" if upset[channel] else "Inputs outside the training range"
            )
            seen = f"trained on {scaling.low[channel]:.6g} to {scaling.high[channel]:.6g}"
            notes.setdefault(what, []).append(f"{name} ({value + 0.0:.4g}, {seen})")
    return [f"{what}: {listing(names, 20)}." for what, names in notes.items()]
