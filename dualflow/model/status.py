"""The status of each forecast: the gravest problem among its inputs."""

from enum import Enum
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dualflow.data.windows.filling import NEVER
from dualflow.data.windows.series import Series
from dualflow.errors import listing
from dualflow.model.corrections.input_flags import (
    MARGIN,
    PATIENCE,
    STRANGE,
    InputFlags,
    input_flags,
)
from dualflow.model.model import Model

_GENERAL = ("ok", "short history")  # the statuses that name no tag
_MOST_NAMED = 20  # tags in one warning


class Trouble(Enum):
    """What can be wrong with one tag."""

    OUTSIDE = "outside the training range"
    UPSET = "upset"
    STALE = "stale"
    FROZEN = "frozen"
    UNKNOWN = "no future values"
    OVERDUE = "no recent lab value"

    def code(self, node: int) -> int:
        """Return the place, among all statuses, of this problem with that node."""
        return len(_GENERAL) + len(Trouble) * node + list(Trouble).index(self)


def statuses(model: Model, series: Series, origins: Tensor) -> "pd.Categorical[str]":
    """Return, for each origin and then each target, `ok` or the gravest problem of its inputs."""
    task, ranges, rows = model.task, model.training_ranges, origins.numpy()
    is_short = rows - series.first.numpy()[rows] + 1 < task.lags.enough
    is_short |= series.times is None and any(season.seconds for season in task.lags.seasons)
    codes = np.repeat(is_short[:, None], len(task.targets), 1).astype(np.int32)
    gravest = np.zeros(codes.shape)

    def report(problem: Trouble, node: int, targets: np.ndarray, gravity: np.ndarray) -> None:
        is_graver = gravity[:, None] > gravest[:, targets]
        codes[:, targets] = np.where(is_graver, problem.code(node), codes[:, targets])
        gravest[:, targets] = np.maximum(gravest[:, targets], gravity[:, None])

    # Gravity runs from 0 to 1 for an input a little out of range, and then up a ladder of kinds.
    for at, is_overdue in _overdue_labs(model, series, rows).items():
        report(Trouble.OVERDUE, task.target_nodes[at], np.array([at]), 1 * is_overdue)

    flags = input_flags(ranges, series, origins)
    is_upset, outside = _upset_and_outside(model, flags)
    is_lacking, outside_ahead = _future_problems(model, series, origins)
    outside = np.fmax(outside, outside_ahead)
    cause, effect = task.link_ends
    for channel in np.flatnonzero(((flags.age > 0) | (outside > 0) | is_lacking).any(0)).tolist():
        far, age, upset = outside[:, channel], flags.age[:, channel], is_upset[:, channel]
        readers = effect[(cause == channel) & ranges.heeded]
        staleness = (3 + np.log1p(age) / 32) * (age > 0)  # under 4 at any age
        is_frozen = _is_frozen(series, channel, rows)
        for problem, gravity in [
            (Trouble.OUTSIDE, (5 + far) * ((far > STRANGE) | (upset & (far > 0)))),
            (Trouble.UPSET, (4 + far) * upset),
            (Trouble.FROZEN, staleness * is_frozen),
            (Trouble.STALE, staleness),
            (Trouble.UNKNOWN, (2 + far) * is_lacking[:, channel]),
            (Trouble.OUTSIDE, far),
        ]:
            if gravity.any():
                report(problem, task.channel_nodes[channel], readers, gravity)
    return pd.Categorical.from_codes(codes.ravel(), dtype=_labels(task.nodes), validate=False)


def input_warnings(model: Model, series: Series) -> list[str]:
    """Return a sentence for each kind of problem at the last origin, with all its tags."""
    task, row = model.task, series.end - 1
    flags = input_flags(model.training_ranges, series, torch.tensor([row]))
    [is_upset], [outside] = _upset_and_outside(model, flags)
    [ages] = flags.age

    tags: dict[str, list[str]] = {}
    for at, [is_overdue] in _overdue_labs(model, series, np.array([row])).items():
        if is_overdue:
            tags.setdefault("No recent lab value to correct drift with", []).append(
                task.targets[at]
            )
    for channel in np.flatnonzero(((ages > 0) | (outside > 0))[: len(task.nodes)]).tolist():
        name, age = task.nodes[channel], ages[channel]
        if name not in model.inputs:
            continue
        if is_upset[channel]:
            reading = _against_training(model, channel, flags.upset[0, channel])
            tags.setdefault("Upset inputs, set aside", []).append(f"{name} ({reading})")
            continue
        if _is_frozen(series, channel, np.array([row])).any():
            tags.setdefault("Frozen inputs, taken as missing", []).append(name)
        elif age:
            old = "no reading" if age == NEVER else f"{age} step{'s' * bool(age > 1)} old"
            tags.setdefault("Stale inputs, carried forward", []).append(f"{name} ({old})")
        if outside[channel]:
            reading = _against_training(model, channel, _farthest(model, series, channel, row))
            tags.setdefault("Inputs outside the training range", []).append(f"{name} ({reading})")
    return [f"{heading}: {listing(names, _MOST_NAMED)}." for heading, names in tags.items()]


@lru_cache(maxsize=8)
def _labels(nodes: tuple[str, ...]) -> "pd.CategoricalDtype[Any]":
    named = (f"{problem.value}: {name}" for name in nodes for problem in Trouble)
    return pd.CategoricalDtype([*_GENERAL, *named])


def _is_frozen(series: Series, channel: int, rows: np.ndarray) -> np.ndarray:
    return series.frozen[channel][rows] if channel in series.frozen else np.zeros(len(rows), bool)


def _upset_and_outside(model: Model, flags: InputFlags) -> tuple[np.ndarray, np.ndarray]:
    """Return whether each channel is upset, and by how many ranges it lies outside its own."""
    is_upset, beyond = ~np.isnan(flags.upset), flags.beyond
    if is_upset.any():
        away = model.training_ranges.beyond(flags.upset)
        beyond = np.where(away > MARGIN, np.maximum(away, beyond), beyond)
    return is_upset, beyond


def _future_problems(
    model: Model, series: Series, origins: Tensor
) -> tuple[np.ndarray, np.ndarray]:
    """Return whether each channel lacks a known future value, and how far outside any lies."""
    shape = len(origins), len(model.task.channels)
    is_lacking, outside = np.zeros(shape, bool), np.zeros(shape, np.float32)
    if model.task.known and model.task.horizon:
        ahead, exists = series.ahead(origins)
        future = series.future[ahead].masked_fill(~exists[..., None], torch.nan).numpy()
        known = series.known.numpy()
        away = model.training_ranges.beyond(future, known)
        is_lacking[:, known] = np.isnan(future).any(0)
        outside[:, known] = np.where(away > MARGIN, away, 0).max(0)
    return is_lacking, outside


def _overdue_labs(model: Model, series: Series, rows: np.ndarray) -> dict[int, np.ndarray]:
    """Return, for each soft sensor that lab values correct, the origins at which one is overdue."""
    task, overdue = model.task, {}
    for at, name in enumerate(task.hidden):
        if name not in task.delays:
            continue
        newest = rows - max(1, task.delays[name])
        patience = int(PATIENCE * (model.training_ranges.gap[task.own_channels[at]] - 1))
        oldest = np.maximum(newest - patience, series.first.numpy()[rows])
        labels = series.readings.numpy()[oldest[0] : rows[-1], at]
        read = oldest[0] + np.flatnonzero(~np.isnan(labels))
        overdue[at] = read.searchsorted(newest, "right") <= read.searchsorted(oldest)
    return overdue


def _farthest(model: Model, series: Series, channel: int, row: int) -> float:
    """Return which of a channel's latest standardised readings lies farthest outside its range."""
    start = max(int(series.first[row]), row + 1 - model.task.lags.least)
    latest = series.values.numpy()[start : row + 1, channel]
    return float(latest[model.training_ranges.beyond(latest, np.int64(channel)).argmax()])


def _against_training(model: Model, node: int, standardised: float) -> str:
    """Return a reading in its units, beside the training range."""
    mean, _, low, high = (part[node] for part in model.scaling)
    scale = model.scaling.scale[node]
    value = round(float(standardised) + mean / scale, 4) * scale  # so that a zero reads as 0
    return f"{value + 0.0:.4g}, trained on {low:.6g} to {high:.6g}"
