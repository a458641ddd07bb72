"""CPU kernels for `ops.edge`. Threads share out the targets; vectors run along the batch."""

import numpy as np
from numba import prange

from dualflow.ops.runtime import kernel
from dualflow.ops.simd import BLOCK_COLUMNS, BLOCK_ROWS, exp, f32, inline, keep, matmul, stream

Array = np.ndarray
index = np.uint64  # numba checks a signed index for wrapping, which stops a loop from vectorising


@inline
def padded(size: int, block: int = BLOCK_COLUMNS) -> int:
    return (size + block - 1) // block * block


@inline
def tame(v: np.float32) -> np.float32:
    return v / np.sqrt(f32(1) + f32(0.5) * abs(v))


@inline
def gate(v: np.float32) -> np.float32:
    """hardswish(v) = v × gate(v)."""
    g = v * f32(1 / 6) + f32(0.5)
    g = g if g > f32(0) else f32(0)
    return g if g < f32(1) else f32(1)


@inline
def fill(row: Array, value: float) -> None:
    for b in range(len(row)):
        row[b] = value


@inline
def gather(out: Array, table: Array, rows: Array) -> None:
    for f in range(len(rows)):
        row = index(rows[f])
        for b in range(table.shape[1]):
            out[f, b] = table[row, b]


@inline
def add(out: Array, first: Array, second: Array) -> None:
    for row in range(first.shape[0]):
        for u in range(first.shape[1]):
            out[row, u] = first[row, u] + second[row, u]


@kernel
def features(x: Array, gain: Array, table: Array) -> None:
    """`x` is (nfeat, batch, nodes), as windows lie in memory."""
    nfeat, batch, nodes = x.shape
    for node in prange(nodes):
        rows, scale = table[2 * node * nfeat :], gain[node, 0, 0]
        for lag in range(nfeat):
            for b in range(batch):
                rows[lag, b] = x[lag, b, node]
        for lag in range(nfeat):
            level, step, later = rows[lag], rows[nfeat + lag], rows[lag + 1]
            for b in range(batch):
                step[b] = tame((later[b] - level[b]) * scale if lag < nfeat - 1 else f32(1))
            for b in range(batch):
                level[b] = tame(level[b])


@inline
def read_out(units: Array, read: Array, score: Array, message: Array) -> None:
    """One edge's score and messages for each head."""
    heads, horizons, batch = message.shape
    width = read.shape[1] // heads
    for h in range(heads):
        fill(score[h], 0)
        for z in range(horizons):
            fill(message[h, z], 0)
        for u in range(index(h * width), index((h + 1) * width)):
            to_score, to_message = read[0, u], read[1, u]
            for b in range(batch):
                active = units[u, b] * gate(units[u, b])
                score[h, b] += to_score * active
                message[h, 0, b] += to_message * active
            for z in range(1, horizons):
                to_message = read[1 + z, u]
                for b in range(batch):
                    message[h, z, b] += to_message * units[u, b] * gate(units[u, b])


@inline
def softmax(scores: Array, top: Array, total: Array) -> None:
    """In place, over the first axis of (edges, heads × batch)."""
    fill(top, -np.inf)
    fill(total, 0)
    for e in range(len(scores)):
        for i in range(len(top)):
            top[i] = scores[e, i] if scores[e, i] > top[i] else top[i]
    for e in range(len(scores)):
        for i in range(len(top)):
            scores[e, i] = exp(scores[e, i] - top[i])
            total[i] += scores[e, i]
    for i in range(len(top)):
        total[i] = f32(1) / total[i]
    for e in range(len(scores)):
        for i in range(len(top)):
            scores[e, i] *= total[i]


@inline
def drop(values: Array, seed: int, row: int, rate: np.float32) -> None:
    """Dropout on (horizons, batch), with one mask for all horizons."""
    for z in range(len(values) if rate else 0):
        mask = stream(seed, row)
        for b in range(values.shape[1]):
            values[z, b] *= keep(mask, b, rate)


@kernel
def forward(
    table: Array, rows: Array, kind: Array, into: Array,
    shared_weight: Array, own_weight: Array, shared_read: Array, own_read: Array,
    seed: int, rate: np.float32, kept: Array, alpha: Array, message: Array, out: Array,
) -> None:  # fmt: skip
    edges, heads, horizons, batch = message.shape
    (_, tall, wide), width = kept.shape, own_weight.shape[2]
    scores = alpha.reshape(edges, heads * batch)
    for target in prange(len(out)):
        x, weight = np.empty((rows.shape[1], wide), f32), np.empty(own_weight.shape[1:], f32)
        read, spare = np.empty(own_read.shape[1:], f32), np.empty((tall, wide), f32)
        top, total = np.empty(heads * batch, f32), np.empty(heads * batch, f32)
        for f in range(len(x)):  # the padding
            fill(x[f, batch:], 0)
        first, last = into[target], into[target + 1]
        for e in range(first, last):
            units, shared = kept[e] if len(kept) else spare, int(kind[e, 1])
            gather(x, table, rows[e])
            add(weight, shared_weight[shared], own_weight[e])
            add(read, shared_read[shared], own_read[e])
            matmul(units, weight.T, x, width, len(x), batch, False)
            read_out(units, read, alpha[e], message[e])
        softmax(scores[first:last], top, total)
        result = out[target]
        for z in range(horizons):
            fill(result[z], 0)
        for e in range(first, last):
            for h in range(heads):
                weights, sent = alpha[e, h], message[e, h]
                drop(sent, seed, e * heads + h, rate)
                for z in range(horizons):
                    for b in range(batch):
                        result[z, b] += weights[b] * sent[z, b]


@inline
def unread(
    units: Array,
    read: Array,
    u: int,
    d_score: Array,
    d_message: Array,
    d_unit: Array,
    d_read: Array,
) -> None:
    """The backward pass of `read_out`, for unit u."""
    horizons, batch = d_message.shape
    fill(d_unit, 0)
    for z in range(1, horizons):
        to_message, d_to_message = read[1 + z, u], f32(0)
        for b in range(batch):
            d_unit[b] += to_message * d_message[z, b]
            d_to_message += units[b] * gate(units[b]) * d_message[z, b]
        d_read[1 + z, u] = d_to_message
    to_score, to_message, d_to_score, d_to_message = read[0, u], read[1, u], f32(0), f32(0)
    for b in range(batch):
        v, g = units[b], gate(units[b])
        d_to_score += v * g * d_score[b]
        d_to_message += v * g * d_message[0, b]
        slope = g + (v * f32(1 / 6) if abs(v) < f32(3) else f32(0))
        d_unit[b] = slope * (to_score * d_score[b] + to_message * d_message[0, b] + d_unit[b])
    d_read[0, u], d_read[1, u] = d_to_score, d_to_message


@kernel
def backward(
    table: Array, rows: Array, kind: Array, into: Array, shared_read: Array, own_read: Array,
    seed: int, rate: np.float32, kept: Array, alpha: Array, message: Array,
    d_out: Array, d_weight: Array, d_read: Array,
) -> None:  # fmt: skip
    _, heads, horizons, batch = message.shape
    _, count, units = d_weight.shape
    width, wide = units // heads, padded(units)
    for target in prange(len(d_out)):
        x, d_units = np.empty((count, batch), f32), np.empty((batch, wide), f32)
        read, d_unit = np.empty(own_read.shape[1:], f32), np.empty(batch, f32)
        product = np.empty((padded(count, BLOCK_ROWS), wide), f32)
        mean, d_score = np.empty((heads, batch), f32), np.empty(batch, f32)
        d_message, upstream = np.empty((horizons, batch), f32), d_out[target]
        for b in range(batch):  # the padding
            fill(d_units[b, units:], 0)
        first, last = index(into[target]), index(into[target + 1])
        for h in range(heads):
            fill(mean[h], 0)
            for e in range(first, last):
                for z in range(horizons):
                    for b in range(batch):
                        mean[h, b] += alpha[e, h, b] * message[e, h, z, b] * upstream[z, b]
        for e in range(first, last):
            add(read, shared_read[int(kind[e, 1])], own_read[e])
            for h in range(heads):
                for b in range(batch):
                    d_score[b] = -alpha[e, h, b] * mean[h, b]
                for z in range(horizons):
                    for b in range(batch):
                        d_message[z, b] = alpha[e, h, b] * upstream[z, b]
                        d_score[b] += d_message[z, b] * message[e, h, z, b]
                drop(d_message, seed, np.int64(e) * heads + h, rate)
                for u in range(index(h * width), index((h + 1) * width)):
                    unread(kept[e, u], read, u, d_score, d_message, d_unit, d_read[e])
                    for b in range(batch):
                        d_units[b, u] = d_unit[b]
            gather(x, table, rows[e])
            matmul(product, x, d_units, count, batch, units, False)
            for f in range(count):
                for u in range(units):
                    d_weight[e, f, u] = product[f, u]
