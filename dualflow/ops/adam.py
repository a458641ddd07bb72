"""One Adam update under a Gaussian prior, with a running average of the weights."""

from torch import Tensor

from dualflow.ops.runtime import use_kernels

BETAS, EPSILON = (0.9, 0.99), 1e-8


def adam_update(state: Tensor, gradient: Tensor, prior: Tensor, rates: Tensor) -> None:
    """Update `state` (4, weights) in place: the weights, their average, and Adam's two moments.

    `rates` holds the step size, Adam's bias correction included; the share by which the average
    moves; and the factor on `prior` (weights,), each weight's precision.
    """
    if not use_kernels(state):
        return adam_update_torch(state, gradient, prior, rates)
    from dualflow.ops.adam_kernel import update

    return update(state, gradient, prior, rates)


def adam_update_torch(state: Tensor, gradient: Tensor, prior: Tensor, rates: Tensor) -> None:
    """The definition of `adam_update`, for any device and type."""
    weights, average, first, second = state
    gradient = gradient.addcmul(prior * rates[2], weights)
    first.lerp_(gradient, 1 - BETAS[0])
    second.lerp_(gradient.square(), 1 - BETAS[1])
    weights.addcdiv_(first * rates[0], second.sqrt() + EPSILON, value=-1)
    average.lerp_(weights, rates[1])
