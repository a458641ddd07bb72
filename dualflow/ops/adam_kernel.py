"""The CPU kernel for `ops.adam`."""

import numpy as np
from numba import prange

from dualflow.ops.adam_constants import BETAS, EPSILON
from dualflow.ops.runtime import kernel
from dualflow.ops.simd import f32, inline


@inline
def flushed(v: np.float32) -> np.float32:
    """Return 0 for a tiny number. A weight that decays to a subnormal one would be slow."""
    return f32(0) if abs(v) < f32(1e-18) else v


@kernel
def update(
    state: np.ndarray, gradient: np.ndarray, prior: np.ndarray, rates: np.ndarray, shared: int
) -> None:
    """Do `adam_update` in one pass over the weights."""
    rate = rates[0]
    forgetting = rates[1]
    pull = rates[2]
    free = rates[3]
    for i in prange(len(gradient)):
        weight = state[0, i]
        average = state[1, i]
        first = state[2, i]
        second = state[3, i]
        g = flushed(gradient[i] * (f32(1) if i < shared else free) + pull * prior[i] * weight)
        first = flushed(first + f32(1 - BETAS[0]) * (g - first))
        second = flushed(second + f32(1 - BETAS[1]) * (g * g - second))
        weight = flushed(weight - rate * first / (np.sqrt(second) + f32(EPSILON)))
        state[0, i] = weight
        state[1, i] = flushed(average + forgetting * (weight - average))
        state[2, i], state[3, i] = first, second
