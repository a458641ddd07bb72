"""Attention in which every edge has its own weights.

For edge e with features x, and head h with its share of the units:

    a        = hardswish(weight[e]ᵀ x)
    score    = read[e, 0] · a            message[z] = read[e, 1 + z] · a
    alpha    = softmax of the scores over the edges into e's target
    out[z]   = Σ heads Σ edges alpha * dropout(message[z])

Shapes: `x` (edges, features, batch), `weight` (edges, features, units), `read` (edges,
1 + horizons, units). Every target has at least one edge.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from dualflow.ops.graph import Edges
from dualflow.ops.runtime import dropout_key, refuse_second_derivative, use_kernels


def edge_attention(
    x: Tensor, weight: Tensor, read: Tensor, edges: Edges, heads: int, dropout: float = 0.0
) -> tuple[Tensor, Tensor, Tensor]:
    """`out` (targets, horizons, batch), with `alpha` and `message` for inspection only.

    Those two are (edges, heads, batch) and (edges, heads, horizons, batch).
    """
    if use_kernels(x, weight, read):
        return _Fused.apply(x, weight, read, edges, heads, dropout)
    return edge_attention_torch(x, weight, read, edges, heads, dropout)


def edge_attention_torch(
    x: Tensor, weight: Tensor, read: Tensor, edges: Edges, heads: int, dropout: float = 0.0
) -> tuple[Tensor, Tensor, Tensor]:
    """The definition of `edge_attention`, for any device and type."""
    units = functional.hardswish(weight.mT @ x).unflatten(1, (heads, -1))
    values = read.unflatten(2, (heads, -1)).transpose(1, 2) @ units
    score, message = values[:, :, 0], values[:, :, 1:]
    empty = score.new_zeros(edges.effects, *score.shape[1:])
    index = edges.effect[:, None, None].expand_as(score)
    top = empty.scatter_reduce(0, index, score.detach(), "amax", include_self=False)
    odds = (score - top.gather(0, index)).exp()
    alpha = odds / empty.scatter_add(0, index, odds).gather(0, index)
    if dropout:
        message = message * functional.dropout(torch.ones_like(alpha), dropout)[:, :, None]
    sent = (alpha[:, :, None] * message).sum(1)
    out = sent.new_zeros(edges.effects, *sent.shape[1:]).index_add(0, edges.effect, sent)
    return out, alpha.detach(), message.detach()


class _Fused(torch.autograd.Function):
    """One matrix product and one kernel in each direction."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, read: Tensor, edges: Edges, heads: int, dropout: float
    ) -> tuple[Tensor, Tensor, Tensor]:
        from dualflow.ops import edge_kernels

        units, read = torch.bmm(weight.mT, x), read.contiguous()
        horizons, batch = read.shape[1] - 1, x.shape[2]
        out = x.new_empty(edges.effects, horizons, batch)
        alpha = x.new_empty(len(x), heads, batch)
        message = x.new_empty(len(x), heads, horizons, batch)
        ctx.key = dropout_key(dropout)
        edge_kernels.forward(units, read, edges.into, *ctx.key, alpha, message, out)
        ctx.save_for_backward(x, weight, units, read, edges.into, alpha, message)
        ctx.mark_non_differentiable(alpha, message)
        ctx.set_materialize_grads(False)
        return out, alpha, message

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Tensor | None, ...]:
        from dualflow.ops import edge_kernels

        refuse_second_derivative()
        x, weight, units, read, into, alpha, message = ctx.saved_tensors
        d_out, d_units, d_read = grads[0].contiguous(), *map(torch.empty_like, (units, read))
        edge_kernels.backward(units, read, into, *ctx.key, alpha, message, d_out, d_units, d_read)
        d_x = weight @ d_units if ctx.needs_input_grad[0] else None
        return d_x, torch.bmm(x, d_units.mT), d_read, None, None, None
