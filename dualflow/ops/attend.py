"""Graph attention: score each edge, softmax over each node's causes, and sum their values."""

import torch
import torch.nn.functional as F
from torch import Tensor

from dualflow.ops.graph import Edges
from dualflow.ops.runtime import use_kernels


def attend(
    values: Tensor, att: Tensor, edges: Edges, slope: float, dropout: float
) -> tuple[Tensor, Tensor]:
    """Return each node's attention-weighted sum, and the weights. With j a cause of i:

    w_ji = dropout(softmax_j(leaky_relu(att[0] . v_j + att[1] . v_i))) out_i = sum_j w_ji v_j

    Takes `values` (nodes, batch, heads, width) and `att` (2, heads, width). Returns `out` (effects,
    batch, heads, width) and `w` (edges, batch, heads). If `edges` has a matrix, `w` may be one too.
    """
    fused = use_kernels(values, att)
    # The kernel's vectors run along the batch, so on a full graph a small batch is slow.
    if edges.mask is not None and (not fused or (values.shape[1] < 4 and not dropout)):
        finite = fused and bool(values.sum().isfinite())
        return _attend_matrix(values, att, edges.mask, slope, dropout, finite)
    if fused:
        import dualflow.ops.attend_kernel as kernel

        return kernel.attend(values.contiguous(), att, edges, slope, dropout)
    return attend_plain(values, att, edges, slope, dropout)


def attend_plain(
    values: Tensor, att: Tensor, edges: Edges, slope: float, dropout: float
) -> tuple[Tensor, Tensor]:
    """Return the definition of `attend`, for any device and type.

    Half precision is summed as float32.
    """
    dtype = values.dtype
    values = values.to(torch.promote_types(dtype, torch.float32))

    def total(per_edge: Tensor) -> Tensor:
        zeros = per_edge.new_zeros(edges.effects, *per_edge.shape[1:])
        return zeros.index_add_(0, edges.effect, per_edge)

    as_cause, as_effect = ((values * side).sum(-1) for side in att)
    score = as_cause.index_select(0, edges.cause) + as_effect.index_select(0, edges.effect)
    score = F.leaky_relu(score, slope)
    effect = edges.effect[:, None, None].expand_as(score)
    top = torch.zeros_like(as_effect)
    top.scatter_reduce_(0, effect, score.detach(), "amax", include_self=False)
    weights = (score - top.index_select(0, edges.effect)).exp()
    weights = F.dropout(weights / total(weights).index_select(0, edges.effect), dropout)
    out = total(weights[..., None] * values.index_select(0, edges.cause))
    return out.to(dtype), weights.to(dtype)


def _attend_matrix(
    values: Tensor, att: Tensor, mask: Tensor, slope: float, dropout: float, finite: bool
) -> tuple[Tensor, Tensor]:
    """Return `attend` by dense products. Unless `finite`, no NaN may cross an absent edge."""
    values = values.permute(1, 2, 0, 3)
    as_cause, as_effect = (values * att[:, None, :, None]).sum(-1).contiguous()
    score = as_cause[:, :, None] + as_effect[:, :, : len(mask), None]
    score = F.leaky_relu(score, slope).add_(mask)
    if not finite:
        score = score.masked_fill(mask < 0, -torch.inf)
        values = values.nan_to_num(0.0, 0.0, 0.0)
    weights = F.dropout(score.softmax(-1), dropout)
    return (weights @ values).permute(2, 0, 1, 3), weights
