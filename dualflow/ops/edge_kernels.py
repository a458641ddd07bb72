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
    """Return the factor for which hardswish(v) = v × gate(v)."""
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
    """Fill in `feature_table`. `x` is (nfeat, batch, nodes), as windows lie in memory."""
    nfeat, batch, nodes = x.shape
    for node in prange(nodes):
        rows = table[2 * node * nfeat :]
        for lag in range(nfeat):
            for b in range(batch):
                rows[lag, b] = x[lag, b, node]
        for lag in range(nfeat):
            level = rows[lag]
            step = rows[nfeat + lag]
            later = rows[lag + 1]
            scale = gain[node * (nfeat - 1) + lag] if lag < nfeat - 1 else f32(0)
            for b in range(batch):
                step[b] = tame((later[b] - level[b]) * scale if lag < nfeat - 1 else f32(1))
            for b in range(batch):
                level[b] = tame(level[b])


@inline
def score_heads(units: Array, read: Array, score: Array) -> None:
    """Fill in one edge's score for each head."""
    heads, batch = score.shape
    width = len(read) // heads
    for h in range(heads):
        fill(score[h], 0)
        for u in range(index(h * width), index((h + 1) * width)):
            to_score = read[u]
            for b in range(batch):
                score[h, b] += to_score * units[u, b] * gate(units[u, b])


@inline
def softmax(scores: Array, top: Array, total: Array) -> None:
    """Apply softmax in place, over the first axis of (edges, heads × batch)."""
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
def dropped(out: Array, values: Array, seed: int, row: int, rate: np.float32) -> None:
    mask = stream(seed, row)
    if rate:
        for b in range(len(values)):
            out[b] = values[b] * keep(mask, b, rate)
    else:
        for b in range(len(values)):
            out[b] = values[b]


@inline
def most_features(blocks: Array, first: int, last: int) -> int:
    most = 0
    for e in range(first, last):
        most = max(most, blocks[e, 1])
    return most


@kernel
def forward(
    table: Array, rows: Array, blocks: Array, into: Array,
    shared_weight: Array, own_weight: Array, shared_read: Array, own_read: Array,
    seed: int, rate: np.float32, kept: Array, alpha: Array, sent: Array, out: Array,
) -> None:  # fmt: skip
    """Compute `edge_attention`, one target's edges at a time."""
    edges, heads, batch = alpha.shape
    (_, tall, wide), units, horizons = kept.shape, own_weight.shape[1], out.shape[1]
    scores = alpha.reshape(edges, heads * batch)
    width = units // heads
    for target in prange(len(out)):
        first, last = into[target], into[target + 1]
        most = most_features(blocks, first, last)
        x = np.zeros((most, wide), f32)
        weight = np.empty((most, units), f32)
        read = np.empty(own_read.shape[1:], f32)
        passed = np.empty(batch, f32)
        gated = np.zeros((units, wide), f32)
        result = np.zeros((padded(horizons, BLOCK_ROWS), wide), f32)
        top = np.empty(heads * batch, f32)
        total = np.empty(heads * batch, f32)
        hidden = kept[first:last] if len(kept) else np.empty((last - first, tall, wide), f32)
        for e in range(first, last):
            kind = blocks[e, 0]
            count = blocks[e, 1]
            shared = blocks[e, 2]
            own = blocks[e, 3]
            gather(x, table, rows[own : own + count])
            add(weight, shared_weight[shared : shared + count], own_weight[own : own + count])
            add(read, shared_read[kind, :1], own_read[e])
            matmul(hidden[e - first], weight.T, x, units, count, batch, False)
            score_heads(hidden[e - first], read[0], alpha[e])
        softmax(scores[first:last], top, total)
        for z in range(horizons):
            fill(out[target, z], 0)
        for e in range(first, last):
            own_units = hidden[e - first]
            for h in range(heads):
                dropped(passed, alpha[e, h], seed, e * heads + h, rate)
                for u in range(index(h * width), index((h + 1) * width)):
                    for b in range(batch):
                        gated[u, b] = passed[b] * own_units[u, b] * gate(own_units[u, b])
            add(read, shared_read[blocks[e, 0]], own_read[e])
            matmul(result, read[1:], gated, horizons, units, batch, False)
            for z in range(horizons):
                for b in range(batch):
                    out[target, z, b] += result[z, b]
                for b in range(batch if len(sent) else 0):
                    sent[e, z, b] = result[z, b]


@kernel
def backward(
    table: Array, rows: Array, blocks: Array, into: Array, shared_read: Array, own_read: Array,
    seed: int, rate: np.float32, kept: Array, alpha: Array,
    d_out: Array, d_weight: Array, d_read: Array,
) -> None:  # fmt: skip
    """Compute the gradients of each edge's weights, one target's edges at a time."""
    _, heads, batch = alpha.shape
    (_, tall, wide), units, horizons = kept.shape, d_weight.shape[1], d_out.shape[1]
    width = units // heads
    for target in prange(len(d_out)):
        first, last = into[target], into[target + 1]
        most = most_features(blocks, first, last)
        x = np.empty((most, batch), f32)
        upstream = np.zeros((horizons, wide), f32)
        read = np.empty(own_read.shape[1:], f32)
        turned = np.zeros((batch, tall), f32)
        product = np.empty((padded(max(most, horizons), BLOCK_ROWS), tall), f32)
        d_gated = np.empty((last - first, tall, wide), f32)
        d_alpha = np.zeros((last - first, heads, batch), f32)
        mean = np.zeros((heads, batch), f32)
        passed = np.empty(batch, f32)
        d_score = np.empty(batch, f32)
        column = np.empty(batch, f32)
        for z in range(horizons):
            for b in range(batch):
                upstream[z, b] = d_out[target, z, b]

        for e in range(first, last):  # through the messages, as far as the attention weights
            add(read, shared_read[blocks[e, 0]], own_read[e])
            own_units, d_own = kept[e], d_gated[e - first]
            matmul(d_own, read[1:].T, upstream, units, horizons, batch, False)
            for h in range(heads):
                dropped(passed, alpha[e, h], seed, e * heads + h, rate)
                d_head = d_alpha[e - first, h]  # times alpha
                for u in range(index(h * width), index((h + 1) * width)):
                    d_first = f32(0)
                    for b in range(batch):
                        column[b] = passed[b] * own_units[u, b] * gate(own_units[u, b])
                        d_head[b] += column[b] * d_own[u, b]
                        d_first += column[b] * upstream[0, b]
                    d_read[e, 1, u] = d_first
                    for b in range(batch if horizons > 1 else 0):
                        turned[b, u] = column[b]
                for b in range(batch):
                    mean[h, b] += d_head[b]
            matmul(product, upstream[1:], turned, horizons - 1, batch, units, False)
            for z in range(1, horizons):
                for u in range(units):
                    d_read[e, 1 + z, u] = product[z - 1, u]

        for e in range(first, last):  # through the softmax and the units
            add(read, shared_read[blocks[e, 0], :1], own_read[e])
            own_units, d_own = kept[e], d_gated[e - first]
            for h in range(heads):
                dropped(passed, alpha[e, h], seed, e * heads + h, rate)
                for b in range(batch):
                    d_score[b] = d_alpha[e - first, h, b] - alpha[e, h, b] * mean[h, b]
                for u in range(index(h * width), index((h + 1) * width)):
                    to_score, d_to_score = read[0, u], f32(0)
                    for b in range(batch):
                        v = own_units[u, b]
                        g = gate(v)
                        d_to_score += v * g * d_score[b]
                        slope = g + (v * f32(1 / 6) if abs(v) < f32(3) else f32(0))
                        column[b] = slope * (to_score * d_score[b] + passed[b] * d_own[u, b])
                    d_read[e, 0, u] = d_to_score
                    for b in range(batch):
                        turned[b, u] = column[b]
            count, own = blocks[e, 1], blocks[e, 3]
            gather(x, table, rows[own : own + count])
            matmul(product, x, turned, count, batch, units, False)
            for f in range(count):
                for u in range(units):
                    d_weight[own + f, u] = product[f, u]
