"""Attention in which every edge has its own weights.

For edge e of kind c, and head h with its share of the units:

    x        = table[rows[e]]
    a        = hardswish((shared_weight[c] + own_weight[e])ᵀ x)
    read     = shared_read[c] + own_read[e]
    score    = read[0] · a            message[z] = read[1 + z] · a
    alpha    = softmax of the scores over the edges into e's target
    out[z]   = Σ heads Σ edges alpha × dropout(message[z])

Shapes: `table` (rows, batch), a weight (…, features, units), a read (…, 1 + horizons, units).
Every target has at least one edge.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from dualflow.ops.runtime import dropout_key, refuse_second_derivative, use_kernels


class EdgeIndex(NamedTuple):
    """Edges sorted by target.

    Attributes:
        rows: (edges, features) where each edge's features lie in the table.
        kind: (edges, 2) one-hot, which of two sets of shared weights it uses.
        effect: (edges,) its target.
        into: (targets + 1,) the edges into target k are those from `into[k]` to `into[k + 1]`.
    """

    rows: Tensor
    kind: Tensor
    effect: Tensor
    into: Tensor


class EdgeWeights(NamedTuple):
    shared_weight: Tensor
    own_weight: Tensor
    shared_read: Tensor
    own_read: Tensor


def feature_table(x: Tensor, gain: Tensor) -> Tensor:
    """(nodes, nfeat, batch) -> (nodes × 2 nfeat, batch): levels, steps times `gain`, and ones.

    Each value v becomes v / √(1 + |v| / 2), to tame spikes.
    """
    if x.requires_grad or not use_kernels(x, gain):
        return feature_table_torch(x, gain)
    from dualflow.ops import edge_kernels

    table = x.new_empty(2 * x.shape[0] * x.shape[1], x.shape[2])
    edge_kernels.features(x.permute(1, 2, 0).contiguous(), gain, table)
    return table


def feature_table_torch(x: Tensor, gain: Tensor) -> Tensor:
    """The definition of `feature_table`, for any device and type."""
    raw = torch.cat([x, x.diff(dim=1) * gain, torch.ones_like(x[:, :1])], 1).flatten(0, 1)
    return raw * (1 + raw.abs() / 2).rsqrt()


def edge_attention(
    table: Tensor, weights: EdgeWeights, index: EdgeIndex, heads: int, dropout: float = 0.0
) -> tuple[Tensor, Tensor, Tensor]:
    """`out` (targets, horizons, batch), with `alpha` and `message` for inspection only.

    Those two are (edges, heads, batch) and (edges, heads, horizons, batch).
    """
    if table.requires_grad or not use_kernels(table, weights.own_weight):
        return edge_attention_torch(table, weights, index, heads, dropout)
    return _Fused.apply(*weights, table, index, heads, dropout, torch.is_grad_enabled())


def edge_attention_torch(
    table: Tensor, weights: EdgeWeights, index: EdgeIndex, heads: int, dropout: float = 0.0
) -> tuple[Tensor, Tensor, Tensor]:
    """The definition of `edge_attention`, for any device and type."""
    weight, read = (
        own + torch.tensordot(index.kind, shared, 1) for shared, own in (weights[:2], weights[2:])
    )
    units = functional.hardswish(weight.mT @ table[index.rows]).unflatten(1, (heads, -1))
    values = read.unflatten(2, (heads, -1)).transpose(1, 2) @ units
    score, message = values[:, :, 0], values[:, :, 1:]
    empty = score.new_zeros(len(index.into) - 1, *score.shape[1:])
    target = index.effect[:, None, None].expand_as(score)
    top = empty.scatter_reduce(0, target, score.detach(), "amax", include_self=False)
    odds = (score - top.gather(0, target)).exp()
    alpha = odds / empty.scatter_add(0, target, odds).gather(0, target)
    if dropout:
        message = message * functional.dropout(torch.ones_like(alpha), dropout)[:, :, None]
    sent = (alpha[:, :, None] * message).sum(1)
    out = sent.new_zeros(len(empty), *sent.shape[1:]).index_add(0, index.effect, sent)
    return out, alpha.detach(), message.detach()


class _Fused(torch.autograd.Function):
    """One kernel in each direction."""

    @staticmethod
    def forward(ctx: Any, *args: Any) -> tuple[Tensor, Tensor, Tensor]:
        from dualflow.ops import edge_kernels

        *weights, table, index, heads, dropout, learning = args
        (edges, outputs, units), batch = weights[3].shape, table.shape[1]
        out = table.new_empty(len(index.into) - 1, outputs - 1, batch)
        alpha = table.new_empty(edges, heads, batch)
        message = table.new_empty(edges, heads, outputs - 1, batch)
        # Without a backward pass each target reuses one place for its units.
        places = edges if learning else 0
        kept = table.new_empty(places, *map(edge_kernels.padded, (units, batch)))
        ctx.key, ctx.index = dropout_key(dropout), index
        shape = index.rows, index.kind, index.into
        edge_kernels.forward(table, *shape, *weights, *ctx.key, kept, alpha, message, out)
        ctx.save_for_backward(*weights, table, kept, alpha, message)
        ctx.mark_non_differentiable(alpha, message)
        ctx.set_materialize_grads(False)
        return out, alpha, message

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Tensor | None, ...]:
        from dualflow.ops import edge_kernels

        refuse_second_derivative()
        shared_weight, weight, shared_read, read, table, *saved = ctx.saved_tensors
        rows, kind, _, into = ctx.index
        own = torch.empty_like(weight), torch.empty_like(read)
        d_out = grads[0].contiguous()
        edge_kernels.backward(
            table, rows, kind, into, shared_read, read, *ctx.key, *saved, d_out, *own
        )
        d_weight, d_read = (kind.T @ gradient.flatten(1) for gradient in own)
        shared = d_weight.view_as(shared_weight), d_read.view_as(shared_read)
        return shared[0], own[0], shared[1], own[1], *[None] * 5
