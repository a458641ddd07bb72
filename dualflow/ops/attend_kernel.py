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


def attend(
    values: Tensor, att: Tensor, edges: Edges, slope: float, dropout: float
) -> tuple[Tensor, Tensor]:
    """Return `attend.attend` of contiguous float32 `values`."""
    if torch.is_grad_enabled():
        return Attend.apply(values, att, edges, slope, dropout)
    return _run(values, att, edges, slope, dropout)[:2]


def _run(
    values: Tensor, att: Tensor, edges: Edges, slope: float, dropout: float
) -> tuple[Tensor, Tensor, tuple]:
    """Return the output, the weights, and what else the backward pass needs."""
    nodes, batch, heads, width = values.shape
    cause = edges.cause.numpy()
    out = np.empty((edges.effects, batch, heads, width), f32)
    weights = np.empty((len(cause), batch, heads), f32)
    softmax = _lanes(np.empty_like(weights) if dropout else weights)
    score = np.zeros((2, nodes, batch * heads), f32)
    att_lanes = _lanes(att.numpy(force=True)[:, None].repeat(batch, 1))
    shared = att_lanes, cause, edges.into.numpy(), f32(slope), score, softmax
    _forward(
        _lanes(values.numpy(force=True)), *shared, _lanes(weights), *dropout_key(dropout),
        _lanes(out),
    )  # fmt: skip
    return torch.from_numpy(out), torch.from_numpy(weights), shared


class Attend(torch.autograd.Function):
    """Joins the two kernels for autograd."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, att: Tensor, edges: Edges, *options: float) -> tuple:
        out, weights, ctx.shared = _run(values, att, edges, *options)
        ctx.edges = edges
        ctx.save_for_backward(values, weights)
        ctx.set_materialize_grads(False)
        return out, weights

    @staticmethod
    def backward(ctx: Any, d_out: Tensor | None, d_weights: Tensor | None) -> tuple:
        refuse_second_derivative()
        values, weights = (saved.numpy(force=True) for saved in ctx.saved_tensors)
        edges = ctx.edges
        d_values = np.empty_like(values)
        d_edge = np.zeros_like(weights)
        if d_weights is not None:
            d_edge[:] = d_weights.numpy(force=True)
        upstream = np.zeros_like(values) if d_out is None else d_out.contiguous().numpy(force=True)
        d_score = np.zeros((2, *_lanes(values).shape[:2]), f32)
        d_att = np.zeros((2, torch.get_num_threads(), *_lanes(values).shape[1:]), f32)
        _backward(
            _lanes(values), *ctx.shared, _lanes(weights), edges.effect, edges.by_cause,
            edges.out_of, _lanes(upstream), _lanes(d_edge), d_score, _lanes(d_values), d_att,
        )  # fmt: skip
        d_att = d_att.reshape(2, -1, *values.shape[2:]).sum(1)
        return torch.from_numpy(d_values), torch.from_numpy(d_att), None, None, None


def _lanes(x: ndarray) -> ndarray:
    """Return a view with the batch and head axes merged."""
    return x.reshape(len(x), x.shape[1] * x.shape[2], *x.shape[3:])


@inline
def _add_dot(out: ndarray, a: ndarray, b: ndarray) -> None:
    """Add a[lane] . b[lane] to out[lane]."""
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
    """Add scale[lane] a[lane] to out[lane]."""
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
    values: ndarray, att: ndarray, cause: ndarray, into: ndarray, slope: np.float32,
    score: ndarray, softmax: ndarray, weights: ndarray, seed: int, rate: np.float32, out: ndarray,
) -> None:  # fmt: skip
    """Fill in each node's softmax over its edges, and its weighted sum."""
    nodes, lanes, _ = values.shape
    for j in prange(nodes):
        for side in range(2):
            _add_dot(score[side, j], values[j], att[side])
    for i in prange(len(out)):
        top = np.empty(lanes, f32)
        total = np.empty(lanes, f32)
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
    values: ndarray, att: ndarray, cause: ndarray, into: ndarray, slope: np.float32,
    score: ndarray, softmax: ndarray, weights: ndarray, effect: ndarray, by_cause: ndarray,
    out_of: ndarray, d_out: ndarray, d_edge: ndarray, d_score: ndarray, d_values: ndarray,
    d_att: ndarray,
) -> None:  # fmt: skip
    """Fill in the gradients. `d_edge` comes as the weights', and becomes the edges' scores'."""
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
