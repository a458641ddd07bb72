"""Weights and scales that keep a storm or a spike from deciding the whole fit."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dualflow.training.problem import Samples

REACH = 24  # samples on each side that set the local size of the errors
FLOORS = (0.3, 4.0)  # the higher the floor, the more a turbulent period counts


def steady_weights(errors: Tensor, floor: float = FLOORS[0]) -> Tensor:
    """Weights for `errors` (..., samples in time order): the inverse of their local variance.

    That variance is taken as a multiple of the usual one, plus `floor`. The weights
    average 1 over the known errors of each series, and are 0 where an error is NaN.
    """
    known = ~errors.isnan()
    size, count = errors.nan_to_num(0.0).abs(), known.sum(-1, keepdim=True).clamp(min=1)
    local = _moving_sum(size) / _moving_sum(known).clamp(min=1)
    median = local.masked_fill(~known, torch.nan).nanmedian(-1, keepdim=True).values
    usual = median.fmax(0.05 * size.sum(-1, keepdim=True) / count).clamp(min=1e-12)
    weights = known / ((local / usual).square() + floor)
    return (weights * count / weights.sum(-1, keepdim=True).clamp(min=1e-12)).to(errors.dtype)


def _moving_sum(values: Tensor) -> Tensor:
    total = functional.pad(values, (REACH + 1, REACH)).cumsum(-1, dtype=torch.float64)
    return total[..., 2 * REACH + 1 :] - total[..., : -2 * REACH - 1]


def typical_readings(train: Samples, live: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each node's mean, spread and RMS step over the training rows; the last two 0 unless `live`.

    Readings far outside the range of the middle 99% are first pulled in to it.
    """
    series, rows = train.series, torch.from_numpy(train.rows).nonzero()[:, 0]
    sample = series.inputs[rows[:: len(rows) // 4096 + 1]].numpy()
    low, high = torch.from_numpy(np.quantile(sample, [0.005, 0.995], axis=0)).float()
    margin = torch.where(high > low, high - low, torch.inf)
    sums = torch.zeros(3, len(live), dtype=torch.float64)
    for chunk in rows.split(2048):
        earlier = torch.maximum(chunk - 1, series.first[chunk])
        now, before = (
            series.inputs[r].clamp_(low - margin, high + margin) for r in (chunk, earlier)
        )
        step, level = now - before, now - low
        sums += torch.stack([level.sum(0), level.square_().sum(0), step.square_().sum(0)])
    mean, square, step = sums / len(rows)
    spread = (square - mean**2).clamp(min=0).sqrt() * live
    change = torch.where(step > 0, step.sqrt() * live, spread)  # no steps if every row stands alone
    return (mean + low).float(), spread.float(), change.float()
