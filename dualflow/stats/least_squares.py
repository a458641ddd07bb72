"""Ridge regression from its normal equations (Hoerl and Kennard, 1970)."""

from typing import NamedTuple

import torch
from torch import Tensor


class NormalEquations(NamedTuple):
    """`gram` (..., terms, terms) and `moment` (..., outputs, terms); leading axes are a batch."""

    gram: Tensor
    moment: Tensor

    @classmethod
    def of(cls, x: Tensor, y: Tensor, weights: Tensor | None = None) -> "NormalEquations":
        """For `x` (..., terms, rows), `y` (..., outputs, rows) and `weights` (..., 1, rows)."""
        weighted = x if weights is None else x * weights
        return cls((weighted @ x.mT).double(), (y @ weighted.mT).double())

    def solve(self, penalty: Tensor | float) -> Tensor:
        """(..., outputs, terms) coefficients, with a `penalty` for all terms or for each."""
        gram = self.gram.clone()
        gram.diagonal(dim1=-2, dim2=-1).add_(penalty)
        return torch.linalg.solve(gram, self.moment.mT).mT

    def path(self, width: Tensor) -> "RidgePath":
        """For many penalties at once. A term's prior has this `width`; 0 leaves it out."""
        used = width.nonzero()[:, 0]
        scale = width[used, None]
        power, vectors = torch.linalg.eigh(self.gram[used[:, None], used] * scale * scale.T)
        axes = vectors.new_zeros(len(width), len(used)).index_copy_(0, used, vectors * scale)
        return RidgePath(power.clamp(min=0), axes)


class RidgePath(NamedTuple):
    """A Gram matrix's eigenvalues, and its eigenvectors (terms, axes) scaled by the prior."""

    power: Tensor
    axes: Tensor

    def solve(self, moment: Tensor, penalty: Tensor) -> Tensor:
        """Coefficients for `moment` (..., terms) and `penalty` (..., 1), which broadcast."""
        return (moment @ self.axes / (self.power + penalty)) @ self.axes.T
