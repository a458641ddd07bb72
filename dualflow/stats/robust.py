"""Weights and scales that keep a storm or a spike from deciding the whole fit."""

import torch
from torch import Tensor
from torch.nn import functional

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
