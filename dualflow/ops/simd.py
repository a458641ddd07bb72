"""Arithmetic for use inside kernels, written so that the loops around it vectorise.

numba widens float32 to float64 when it meets a Python number, so constants are made with `f32`.
"""

import numpy as np
from numba.extending import register_jitable

from dualflow.ops.runtime import FASTMATH

f32, u32 = np.float32, np.uint32
inline = register_jitable(fastmath=FASTMATH, error_model="numpy", forceinline=True, _nrt=False)


@inline
def exp(x: np.float32) -> np.float32:
    """e^x = 2^n 2^f, with n whole and a polynomial for 2^f. Zero below -87, finite above 88."""
    t = (f32(88) if x > f32(88) else x) * f32(1.44269504)
    n = np.rint(t if t > f32(-126) else f32(-126))
    f = t - n
    p = (f32(1.32647272e-3) * f + f32(9.67151264e-3)) * f + f32(5.55073374e-2)
    p = ((p * f + f32(0.240222421)) * f + f32(0.693146978)) * f + f32(1)
    power = np.int32((np.int32(n) + 127) << 23).view(np.float32)
    return f32(0) if x < f32(-87) else p * power


@inline
def stream(seed: int, row: int) -> np.uint32:
    """The random stream of one row of a dropout mask; take it outside the loop over columns."""
    h = np.uint64(seed + row) * np.uint64(0x9E3779B97F4A7C15)
    h = (h ^ (h >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return u32(h >> np.uint64(32))


@inline
def keep(stream: np.uint32, column: int, rate: np.float32) -> np.float32:
    """Dropout's factor, 0 or 1 / (1 - rate): a hash, so the backward pass needs no stored mask."""
    h = u32(stream + u32(column) * u32(0x9E3779B1))
    h = u32(u32(h ^ (h >> u32(16))) * u32(0x7FEB352D))
    h = u32(u32(h ^ (h >> u32(15))) * u32(0x846CA68B))
    kept = np.int32(h >> u32(8)) >= np.int32(rate * f32(2**24))
    return f32(1) / (f32(1) - rate) if kept else f32(0)
