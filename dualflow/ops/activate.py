"""What lies between two attention layers: a projection, ELU, dropout and the next projection."""

import torch
import torch.nn.functional as F
from torch import Tensor

from dualflow.ops.runtime import use_kernels


def activate(x: Tensor, inner: Tensor, outer: Tensor | None, dropout: float) -> Tensor:
    """Return outer . dropout(elu(the heads' inner_h . x_h, side by side)) per node and sample.

    Takes `x` (nodes, batch, heads, features), `inner` (heads, width, features) and `outer`
    (channels, heads * width). Returns (nodes, batch, channels), or without `outer` the hidden units
    (nodes, batch, heads * width).
    """
    # The kernel checks no bounds, so sizes that disagree are left for torch to report.
    fits = outer is None or outer.shape[1] == inner.shape[0] * inner.shape[1]
    if fits and use_kernels(x, inner, inner if outer is None else outer):
        import dualflow.ops.activate_kernel as kernel

        return kernel.activate(x.contiguous(), inner, outer, dropout)
    return activate_plain(x, inner, outer, dropout)


def activate_plain(x: Tensor, inner: Tensor, outer: Tensor | None, dropout: float) -> Tensor:
    """Return the definition of `activate`, for any device and type."""
    hidden = F.dropout(F.elu(torch.einsum("nbhf,hwf->nbhw", x, inner).flatten(2)), dropout)
    return hidden if outer is None else F.linear(hidden, outer)
