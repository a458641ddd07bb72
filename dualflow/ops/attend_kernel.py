"""`attend` on the CPU. A lane is one head of one sample; inner loops run along lanes or width."""

from typing import Any

import numpy as np
import torch
from numba import prange
from numpy import ndarray
from torch import Tensor

from dualflow.ops.graph import Edges
from dualflow.ops.runtime import dropout_key, kernel, refuse_second_derivative
from dualflow.ops.simd import exp, f32, inline, keep, stream


class Attend(torch.autograd.Function):
    """Lays out the arrays for the two kernels."""

    @staticmethod
    def forward(
        ctx: Any, values: Tensor, att: Tensor, edges: Edges, slope: float, dropout: float
    ) -> tuple[Tensor, Tensor]:
        nodes, batch, heads, width = values.shape
        out = values.new_empty(edges.effects, batch, heads, width)
        weights = values.new_empty(len(edges.cause), batch, heads)
        softmax = torch.empty_like(weights) if dropout else weights
        score = np.zeros((2, nodes, batch * heads), f32)
        att_lanes = _lanes(att.numpy(force=True)[:, None].repeat(batch, 1))
        seed, rate = dropout_key(dropout)
        _forward(
            _lanes(values), att_lanes, edges.cause, edges.into, f32(slope), seed, rate,
            score, _lanes(softmax), _lanes(weights), _lanes(out),
        )  # fmt: skip
        ctx.save_for_backward(values, softmax, weights)
        ctx.rest = att_lanes, edges, f32(slope), score
        ctx.set_materialize_grads(False)
        return out, weights

    @staticmethod
    def backward(ctx: Any, d_out: Tensor | None, d_weights: Tensor | None) -> tuple:
        refuse_second_derivative()
        values, softmax, weights = ctx.saved_tensors
        att_lanes, edges, slope, score = ctx.rest
        d_out = torch.zeros_like(values) if d_out is None else d_out.contiguous()
        d_edge = torch.zeros_like(weights)
        if d_weights is not None:
            d_edge.copy_(d_weights)
        d_values = torch.empty_like(values)
        d_att = values.new_zeros(2, torch.get_num_threads(), *values.shape[1:])
        _backward(
            _lanes(values), att_lanes, edges.cause, edges.effect, edges.into, edges.by_cause,
            edges.out_of, slope, score, _lanes(softmax), _lanes(weights), _lanes(d_out),
            _lanes(d_edge), np.zeros_like(score), _lanes(d_values), d_att.flatten(2, 3),
        )  # fmt: skip
        return d_values, d_att.sum((1, 2)), None, None, None


def _lanes(x: Tensor | ndarray) -> ndarray:
    """A view with the batch and head axes merged."""
    x = x.numpy(force=True) if isinstance(x, Tensor) else x
    return x.reshape(len(x), x.shape[1] * x.shape[2], *x.shape[3:])


@inline
def _add_dot(out: ndarray, a: ndarray, b: ndarray) -> None:
    """out[lane] += a[lane] . b[lane]"""
    lanes, width = a.shape
    if width == 1:
        for lane in range(lanes):
            out[lane] += a[lane, 0] * b[lane, 0]
        return
    for lane in range(lanes):
        total = f32(0)
        for c in range(width):
            total += a[lane, c] * b[lane, c]
        out[lane] += total


@inline
def _add_scaled(out: ndarray, scale: ndarray, a: ndarray) -> None:
    """out[lane] += scale[lane] a[lane]"""
    lanes, width = a.shape
    if width == 1:
        for lane in range(lanes):
            out[lane, 0] += scale[lane] * a[lane, 0]
        return
    for lane in range(lanes):
        factor = scale[lane]
        for c in range(width):
            out[lane, c] += factor * a[lane, c]


@kernel
def _forward(
    values: ndarray, att: ndarray, cause: ndarray, into: ndarray, slope: np.float32, seed: int,
    rate: np.float32, score: ndarray, softmax: ndarray, weights: ndarray, out: ndarray,
) -> None:  # fmt: skip
    nodes, lanes, _ = values.shape
    for j in prange(nodes):
        for side in range(2):
            _add_dot(score[side, j], values[j], att[side])
    for i in prange(len(out)):
        top, total = np.empty(lanes, f32), np.empty(lanes, f32)
        for lane in range(lanes):
            top[lane], total[lane] = -np.inf, 0
        for e in range(into[i], into[i + 1]):
            j = cause[e]
            for lane in range(lanes):
                s = score[0, j, lane] + score[1, i, lane]
                s = s if s > 0 else s * slope
                softmax[e, lane] = s
                top[lane] = s if s > top[lane] else top[lane]
        for e in range(into[i], into[i + 1]):
            for lane in range(lanes):
                softmax[e, lane] = exp(softmax[e, lane] - top[lane])
                total[lane] += softmax[e, lane]
        out[i].fill(0)
        for e in range(into[i], into[i + 1]):
            for lane in range(lanes):
                softmax[e, lane] /= total[lane]
            if rate:
                random = stream(seed, e)
                for lane in range(lanes):
                    weights[e, lane] = softmax[e, lane] * keep(random, lane, rate)
            _add_scaled(out[i], weights[e], values[cause[e]])


@kernel
def _backward(
    values: ndarray, att: ndarray, cause: ndarray, effect: ndarray, into: ndarray,
    by_cause: ndarray, out_of: ndarray, slope: np.float32, score: ndarray, softmax: ndarray,
    weights: ndarray, d_out: ndarray, d_edge: ndarray, d_score: ndarray, d_values: ndarray,
    d_att: ndarray,
) -> None:  # fmt: skip
    """`d_edge` comes in as the gradient of the weights, and becomes that of the edges' scores."""
    nodes, lanes, _ = values.shape
    for i in prange(len(into) - 1):
        total = np.empty(lanes, f32)
        total.fill(0)
        for e in range(into[i], into[i + 1]):
            _add_dot(d_edge[e], d_out[i], values[cause[e]])
            for lane in range(lanes):
                d_edge[e, lane] *= weights[e, lane]
                total[lane] += d_edge[e, lane]
        for e in range(into[i], into[i + 1]):
            j = cause[e]
            for lane in range(lanes):
                d = d_edge[e, lane] - softmax[e, lane] * total[lane]
                d = d if score[0, j, lane] + score[1, i, lane] > 0 else d * slope
                d_edge[e, lane] = d
                d_score[1, i, lane] += d
    # Each node gathers from the edges out of it, so no two threads write to one place.
    parts = d_att.shape[1]
    for part in prange(parts):
        for j in range(nodes * part // parts, nodes * (part + 1) // parts):
            d_values[j].fill(0)
            for k in range(out_of[j], out_of[j + 1]):
                e = by_cause[k]
                _add_scaled(d_values[j], weights[e], d_out[effect[e]])
                for lane in range(lanes):
                    d_score[0, j, lane] += d_edge[e, lane]
            for side in range(2):
                _add_scaled(d_values[j], d_score[side, j], att[side])
                _add_scaled(d_att[side, part], d_score[side, j], values[j])
