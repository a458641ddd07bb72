"""Attention in which every edge has its own weights.

For edge e of kind c, and head h with its share of the units:

    x        = table[the rows of e]
    a        = hardswish((shared_weight[c] + own_weight[e])ᵀ x)
    read     = shared_read[c] + own_read[e]
    score    = read[0] · a            message[z] = read[1 + z] · a
    alpha    = softmax of the scores over the edges into e's target
    sent[z]  = Σ heads dropout(alpha) × message[z]
    out[z]   = Σ edges sent[z]

`table` is (rows, batch) and a read is (…, 1 + horizons, units). Kinds differ in their number of
features, so weights are (features, units) blocks laid end to end: `shared_weight` kind by kind, and
`own_weight` kind by kind and then edge by edge. Every target has at least one edge.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from dualflow.ops.runtime import dropout_key, refuse_second_derivative, use_kernels


class EdgeIndex(NamedTuple):
    """Edges sorted by target.

    Attributes:
        rows: the row of the table that each row of `own_weight` multiplies.
        blocks: (edges, 4) each edge's kind, its number of features, and where its block begins in
            `shared_weight` and in `own_weight`.
        effect: (edges,) its target.
        into: (targets + 1,) the edges into target k are those from `into[k]` to `into[k + 1]`.
        shapes: (edges, features) of each kind.
    """

    rows: Tensor
    blocks: Tensor
    effect: Tensor
    into: Tensor
    shapes: tuple[tuple[int, int], ...]

    @classmethod
    def of(cls, rows: Sequence[Tensor], kind: Tensor, effect: Tensor) -> "EdgeIndex":
        """Return the index of each kind's `rows` (edges, features), by `kind` and `effect`."""
        widths = torch.tensor([part.shape[1] for part in rows])
        order = kind.argsort(stable=True)
        count = widths[kind]
        start = torch.empty_like(kind).index_copy_(0, order, count[order].cumsum(0)) - count
        blocks = torch.stack([kind, count, (widths.cumsum(0) - widths)[kind], start], 1)
        into = torch.searchsorted(effect, torch.arange(int(effect[-1]) + 2))
        shapes = tuple((len(part), part.shape[1]) for part in rows)
        return cls(torch.cat([part.flatten() for part in rows]), blocks, effect, into, shapes)

    def by_kind(self, own: Tensor) -> list[Tensor]:
        """Return a tensor laid out like `own_weight` as (edges, features, …) for each kind."""
        parts = own.split([edges * features for edges, features in self.shapes])
        return [p.view(*shape, *own.shape[1:]) for p, shape in zip(parts, self.shapes, strict=True)]


class EdgeWeights(NamedTuple):
    shared_weight: Tensor
    own_weight: Tensor
    shared_read: Tensor
    own_read: Tensor


def feature_table(x: Tensor, gain: Tensor) -> Tensor:
    """Return levels, steps times `gain`, and ones, as rows: (nodes × 2 nfeat, batch).

    `gain` is (nodes, nfeat - 1, 1). Each value is `tamed`.
    """
    if x.requires_grad or not use_kernels(x):
        return feature_table_torch(x, gain)
    from dualflow.ops import edge_kernels

    table = x.new_empty(2 * x.shape[0] * x.shape[1], x.shape[2])
    edge_kernels.features(x.permute(1, 2, 0).contiguous(), gain.flatten(), table)
    return table


def feature_table_torch(x: Tensor, gain: Tensor) -> Tensor:
    """Return the definition of `feature_table`, for any device and type."""
    return tamed(torch.cat([x, x.diff(dim=1) * gain, torch.ones_like(x[:, :1])], 1).flatten(0, 1))


def tamed(values: Tensor) -> Tensor:
    """Return v / √(1 + |v| / 2), in which a spike counts for less."""
    return values * (1 + values.abs() / 2).rsqrt()


def edge_attention(
    table: Tensor,
    weights: EdgeWeights,
    index: EdgeIndex,
    heads: int,
    dropout: float = 0.0,
    explain: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return `out` (targets, horizons, batch), and `alpha` and `sent` for inspection only.

    Those two are (edges, heads, batch) and, if asked to `explain`, (edges, horizons, batch).
    """
    if table.requires_grad or not use_kernels(table, weights.own_weight):
        return edge_attention_torch(table, weights, index, heads, dropout)
    return _Fused.apply(*weights, table, index, heads, dropout, torch.is_grad_enabled(), explain)


def edge_attention_torch(
    table: Tensor, weights: EdgeWeights, index: EdgeIndex, heads: int, dropout: float = 0.0
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the definition of `edge_attention`, for any device and type."""
    shared = weights.shared_weight.split([features for _, features in index.shapes])
    kinds = zip(shared, index.by_kind(weights.own_weight), index.by_kind(index.rows), strict=True)
    units = torch.cat([(common + own).mT @ table[rows] for common, own, rows in kinds])
    units = functional.hardswish(units[index.blocks[:, 3].argsort().argsort()])
    read = weights.own_read + weights.shared_read[index.blocks[:, 0]]
    score = (read[:, 0, :, None] * units).unflatten(1, (heads, -1)).sum(2)
    empty = score.new_zeros(len(index.into) - 1, *score.shape[1:])
    target = index.effect[:, None, None].expand_as(score)
    top = empty.scatter_reduce(0, target, score.detach(), "amax", include_self=False)
    odds = (score - top.gather(0, target)).exp()
    alpha = odds / empty.scatter_add(0, target, odds).gather(0, target)
    passed = functional.dropout(alpha, dropout) if dropout else alpha
    sent = read[:, 1:] @ (units.unflatten(1, (heads, -1)) * passed[:, :, None]).flatten(1, 2)
    out = sent.new_zeros(len(empty), *sent.shape[1:]).index_add(0, index.effect, sent)
    return out, alpha.detach(), sent.detach()


class _Fused(torch.autograd.Function):
    """One kernel in each direction."""

    @staticmethod
    def forward(ctx: Any, *args: Any) -> tuple[Tensor, Tensor, Tensor]:
        from dualflow.ops import edge_kernels

        *weights, table, index, heads, dropout, learning, explain = args
        (edges, outputs, units), batch = weights[3].shape, table.shape[1]
        out = table.new_empty(len(index.into) - 1, outputs - 1, batch)
        alpha = table.new_empty(edges, heads, batch)
        sent = table.new_empty(edges * explain, outputs - 1, batch)
        # Without a backward pass the units of one target are all that exist at a time.
        kept = table.new_empty(edges * learning, *map(edge_kernels.padded, (units, batch)))
        ctx.key, ctx.index = dropout_key(dropout), index
        shape = index.rows, index.blocks, index.into
        edge_kernels.forward(table, *shape, *weights, *ctx.key, kept, alpha, sent, out)
        ctx.save_for_backward(*weights[2:], table, kept, alpha)
        ctx.mark_non_differentiable(alpha, sent)
        ctx.set_materialize_grads(False)
        return out, alpha, sent

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Tensor | None, ...]:
        from dualflow.ops import edge_kernels

        refuse_second_derivative()
        shared_read, read, table, *saved = ctx.saved_tensors
        index = ctx.index
        d_weight = read.new_empty(len(index.rows), read.shape[2])
        d_read = torch.empty_like(read)
        shape = (index.rows, index.blocks, index.into)
        d_out = grads[0].contiguous()
        edge_kernels.backward(
            table, *shape, shared_read, read, *ctx.key, *saved, d_out, d_weight, d_read
        )
        d_shared_weight = torch.cat([part.sum(0) for part in index.by_kind(d_weight)])
        kinds = (index.blocks[:, 0] == torch.arange(len(shared_read))[:, None]).float()
        d_shared_read = (kinds @ d_read.flatten(1)).view_as(shared_read)
        return d_shared_weight, d_weight, d_shared_read, d_read, *[None] * 6
