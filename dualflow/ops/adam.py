"""One Adam update under a Gaussian prior, with a running average of the weights."""

import torch
from torch import Tensor

from dualflow.ops.adam_constants import BETAS, EPSILON
from dualflow.ops.runtime import use_kernels


def adam_update(state: Tensor, gradient: Tensor, prior: Tensor, rates: Tensor, shared: int) -> None:
    """Update `state` (4, weights) in place: the weights, their average, and Adam's two moments.

    `rates` holds the step size, Adam's bias correction included; the share by which the average
    moves; the factor on `prior` (weights,), each weight's precision; and the factor on the
    gradient of all but the first `shared` weights.
    """
    if not use_kernels(state):
        return adam_update_torch(state, gradient, prior, rates, shared)
    from dualflow.ops.adam_kernel import update

    return update(state, gradient, prior, rates, shared)


def adam_update_torch(
    state: Tensor, gradient: Tensor, prior: Tensor, rates: Tensor, shared: int
) -> None:
    """Do `adam_update` in plain torch, on any device and type. This is its definition."""
    weights, average, first, second = state
    gradient = torch.cat([gradient[:shared], gradient[shared:] * rates[3]])
    gradient.addcmul_(prior * rates[2], weights)
    first.lerp_(gradient, 1 - BETAS[0])
    second.lerp_(gradient.square(), 1 - BETAS[1])
    weights.addcdiv_(first * rates[0], second.sqrt() + EPSILON, value=-1)
    average.lerp_(weights, rates[1])
