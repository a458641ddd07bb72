"""Floors and ceilings: those that a target rested on in training, and the firm `data.bounds`."""

import numpy as np
import torch
from torch import Tensor

from dualflow.data.windows.series import Series
from dualflow.model.model import Model

ROUNDING = 1e-5  # standard deviations; more than float32 loses


def limits_at(model: Model, series: Series, origins: Tensor) -> tuple[Tensor, Tensor] | None:
    """The standardised floor and ceiling at each origin, (targets, 1, batch); None without any.

    A limit that was only rested on is gone from the first reading that passes it.
    """
    places, limits = model.training_ranges.limited, model.training_ranges.limits
    if not places or not len(origins):
        return None
    scaling = model.scaling.of(model.task.target_nodes[places])
    soft, firm = ((limits - scaling.mean) / scaling.scale).astype(np.float32)
    channels, rows = series.own[places], slice(int(origins[-1]) + 1)
    read = series.arrived(channels, rows) + (np.nan if model.task.hidden else 0)
    if series.upsets is not None:
        read = np.fmin(read, series.upsets[rows][:, channels].numpy())  # one of the two is NaN
    ends = np.empty((2, len(series.own), 1, len(origins)), np.float32)
    ends[0], ends[1] = -np.inf, np.inf
    for side, passed in enumerate([read < soft[0] - ROUNDING, read > soft[1] + ROUNDING]):
        gone = passed.any(0) & (origins.numpy()[:, None] >= passed.argmax(0))
        ends[side, places, 0] = np.where(gone | np.isinf(soft[side]), firm[side], soft[side]).T
    return torch.from_numpy(ends[0]), torch.from_numpy(ends[1])


def within_limits(model: Model, series: Series, origins: Tensor, forecast: Tensor) -> Tensor:
    """The standardised `forecast` (targets, horizons, batch), clipped."""
    ends = limits_at(model, series, origins)
    return forecast if ends is None else forecast.clamp(*ends)


def bounds_within_limits(
    model: Model, series: Series, origins: Tensor, last: Tensor, lower: Tensor, upper: Tensor
) -> tuple[Tensor, Tensor]:
    """The bounds, clipped. A tag on its limit may well stay, so a bound near it moves onto it."""
    if (ends := limits_at(model, series, origins)) is None:
        return lower, upper
    (floor, ceiling), width = ends, upper - lower
    lower = torch.where((last == floor) & (lower - width < floor), floor, lower)
    upper = torch.where((last == ceiling) & (upper + width > ceiling), ceiling, upper)
    return lower.clamp(*ends), upper.clamp(*ends)


def snapped(model: Model, *values: np.ndarray) -> None:
    """Put `values` (targets, horizons, batch), in their units, exactly on any limit they touch."""
    places, limits = model.training_ranges.limited, model.training_ranges.limits
    for ends, at in zip(limits.reshape(4, -1).T, places, strict=True):
        for limit in ends[np.isfinite(ends)]:
            for array in values:
                array[at][abs(array[at] - limit) < ROUNDING * model.target_scale[at]] = limit
