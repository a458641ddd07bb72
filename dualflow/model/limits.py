"""Floors and ceilings: those that a target rested on in training, and the firm `data.bounds`."""

import numpy as np
import torch
from torch import Tensor

from dualflow.data.conditioning import Limit
from dualflow.data.series import Series
from dualflow.model.model import Model

ROUNDING = 1e-5  # standard deviations; more than float32 loses


def limits_of(model: Model) -> tuple[list[int], np.ndarray]:
    """The places of the targets that have a limit, and the limits in their units.

    Those are (2, 2, places): rested on and firm, each as floor and ceiling, infinite for none.
    """
    rested, firm, targets = model.conditioning.limits, model.config.data.bounds, model.task.targets
    places = [at for at, name in enumerate(targets) if name in rested or name in firm]
    found = np.empty((2, 2, len(places)))
    for column, name in enumerate(targets[at] for at in places):
        soft, (low, high) = rested.get(name, Limit()), firm.get(name, (None, None))
        ends = [
            [soft.low if low is None else None, soft.high if high is None else None],
            [low, high],
        ]
        found[..., column] = np.array(ends, float)
    return places, np.where(np.isnan(found), [[-np.inf], [np.inf]], found)


def within_limits(model: Model, series: Series, origins: Tensor, *values: Tensor) -> list[Tensor]:
    """The standardised `values` (targets, horizons, batch), each clipped.

    A limit that was only rested on is gone from the first reading that passes it.
    """
    places, limits = limits_of(model)
    if not places or not len(origins):
        return list(values)
    scaling = model.scaling.of(model.task.target_nodes[places])
    soft, firm = ((limits - scaling.mean) / scaling.scale).astype(np.float32)
    taps, rows = series.own[places], slice(int(origins[-1]) + 1)
    read = series.arrived(taps, rows) + (np.nan if model.task.hidden else 0)
    if series.aside is not None:
        read = np.fmin(read, series.aside[rows][:, taps].numpy())  # one of the two is NaN
    ends = []
    for side, passed in enumerate([read < soft[0] - ROUNDING, read > soft[1] + ROUNDING]):
        gone = passed.any(0) & (origins.numpy()[:, None] >= passed.argmax(0))
        ends.append(
            torch.from_numpy(np.where(gone | np.isinf(soft[side]), firm[side], soft[side])).T[
                :, None
            ]
        )
    return [v.index_copy(0, torch.tensor(places), v[places].clamp(*ends)) for v in values]


def snapped(model: Model, *values: np.ndarray) -> None:
    """Put `values` (targets, horizons, batch), in their units, exactly on any limit they touch."""
    places, limits = limits_of(model)
    for ends, at in zip(limits.reshape(4, -1).T, places, strict=True):
        for limit in ends[np.isfinite(ends)]:
            for array in values:
                array[at][abs(array[at] - limit) < ROUNDING * model.target_scale[at]] = limit
