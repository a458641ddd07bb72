"""CPU kernels for `edge_attention`. Threads share out the targets; vectors run along the batch."""

import numpy as np
from numba import prange

from dualflow.ops.runtime import kernel
from dualflow.ops.simd import exp, f32, inline, keep, stream

Array = np.ndarray


@inline
def gate(v: np.float32) -> np.float32:
    """hardswish(v) = v * gate(v)."""
    g = v * f32(1 / 6) + f32(0.5)
    g = g if g > f32(0) else f32(0)
    return g if g < f32(1) else f32(1)


@kernel
def forward(
    units: Array,
    read: Array,
    into: Array,
    seed: int,
    rate: np.float32,
    alpha: Array,
    message: Array,
    out: Array,
) -> None:
    _, heads, horizons, batch = message.shape
    width = units.shape[1] // heads
    for target in prange(len(out)):
        top, total = np.empty(batch, f32), np.empty(batch, f32)
        first, last = np.uint64(into[target]), np.uint64(into[target + 1])
        for z in range(horizons):
            for b in range(batch):
                out[target, z, b] = 0
        for h in range(heads):
            for b in range(batch):
                top[b], total[b] = -np.inf, 0
            for e in range(first, last):
                for b in range(batch):
                    alpha[e, h, b] = 0
                for z in range(horizons):
                    for b in range(batch):
                        message[e, h, z, b] = 0
                for u in range(np.uint64(h * width), np.uint64((h + 1) * width)):
                    to_score, to_message = read[e, 0, u], read[e, 1, u]
                    for b in range(batch):
                        active = units[e, u, b] * gate(units[e, u, b])
                        alpha[e, h, b] += to_score * active
                        message[e, h, 0, b] += to_message * active
                    for z in range(1, horizons):
                        to_message = read[e, 1 + z, u]
                        for b in range(batch):
                            active = units[e, u, b] * gate(units[e, u, b])
                            message[e, h, z, b] += to_message * active
                for b in range(batch):
                    top[b] = alpha[e, h, b] if alpha[e, h, b] > top[b] else top[b]
            for e in range(first, last):
                for b in range(batch):
                    alpha[e, h, b] = exp(alpha[e, h, b] - top[b])
                    total[b] += alpha[e, h, b]
            for e in range(first, last):
                for b in range(batch):
                    alpha[e, h, b] /= total[b]
                row = stream(seed, np.int64(e) * heads + h)
                for z in range(horizons):
                    for b in range(batch if rate else 0):
                        message[e, h, z, b] *= keep(row, b, rate)
                    for b in range(batch):
                        out[target, z, b] += alpha[e, h, b] * message[e, h, z, b]


@kernel
def backward(
    units: Array,
    read: Array,
    into: Array,
    seed: int,
    rate: np.float32,
    alpha: Array,
    message: Array,
    d_out: Array,
    d_units: Array,
    d_read: Array,
) -> None:
    _, heads, horizons, batch = message.shape
    width = units.shape[1] // heads
    for target in prange(len(d_out)):
        mean, d_score, later = np.empty(batch, f32), np.empty(batch, f32), np.empty(batch, f32)
        d_message = np.empty((horizons, batch), f32)
        first, last = np.uint64(into[target]), np.uint64(into[target + 1])
        for h in range(heads):
            for b in range(batch):
                mean[b] = 0
            for e in range(first, last):
                for z in range(horizons):
                    for b in range(batch):
                        mean[b] += alpha[e, h, b] * message[e, h, z, b] * d_out[target, z, b]
            for e in range(first, last):
                for b in range(batch):
                    d_score[b] = -alpha[e, h, b] * mean[b]
                row = stream(seed, np.int64(e) * heads + h)
                for z in range(horizons):
                    for b in range(batch):
                        d_message[z, b] = alpha[e, h, b] * d_out[target, z, b]
                        d_score[b] += d_message[z, b] * message[e, h, z, b]
                    for b in range(batch if rate else 0):
                        d_message[z, b] *= keep(row, b, rate)
                for u in range(np.uint64(h * width), np.uint64((h + 1) * width)):
                    for b in range(batch):
                        later[b] = 0  # what the horizons after the first send back
                    for z in range(1, horizons):
                        to_message, d_to_message = read[e, 1 + z, u], f32(0)
                        for b in range(batch):
                            later[b] += to_message * d_message[z, b]
                            d_to_message += units[e, u, b] * gate(units[e, u, b]) * d_message[z, b]
                        d_read[e, 1 + z, u] = d_to_message
                    to_score, to_message = read[e, 0, u], read[e, 1, u]
                    d_to_score, d_to_message = f32(0), f32(0)
                    for b in range(batch):
                        v = units[e, u, b]
                        g = gate(v)
                        d_to_score += v * g * d_score[b]
                        d_to_message += v * g * d_message[0, b]
                        slope = g + (v * f32(1 / 6) if abs(v) < f32(3) else f32(0))
                        back = to_score * d_score[b] + to_message * d_message[0, b] + later[b]
                        d_units[e, u, b] = slope * back
                    d_read[e, 0, u], d_read[e, 1, u] = d_to_score, d_to_message
