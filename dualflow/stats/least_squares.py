"""Least squares and ridge regression (Hoerl and Kennard, 1970).

A design has a row for each term and a column for each observation, so that a term is contiguous.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

NEGLIGIBLE = 1e-4  # a share of a sum of squares that single precision cannot tell from nothing
_SINGULAR = 1e-9  # an eigenvalue or a penalty per row that only keeps collinear terms solvable


class NormalEquations(NamedTuple):
    """The sums that a linear fit is solved from. Any leading axes are a batch of fits.

    Attributes:
        gram: (..., terms, terms) the terms' products with each other.
        moment: (..., outputs, terms) their products with what is to be fitted.
    """

    gram: Tensor
    moment: Tensor

    @classmethod
    def of(cls, x: Tensor, y: Tensor, weights: Tensor | None = None) -> "NormalEquations":
        """Return those of fitting `y` (..., outputs, rows) on `x` (..., terms, rows).

        `weights` are (..., 1, rows).
        """
        weighted = x if weights is None else x * weights
        return cls((weighted @ x.mT).double(), (y @ weighted.mT).double())

    def solve(self, penalty: Tensor | float) -> Tensor:
        """Return coefficients (..., outputs, terms) for one ridge `penalty`, or one per term."""
        gram = self.gram.clone()
        gram.diagonal(dim1=-2, dim2=-1).add_(penalty)
        return torch.linalg.solve(gram, self.moment.mT).mT

    def path(self, prior_widths: Tensor) -> "RidgePath":
        """Return a decomposition from which the fit for any penalty follows cheaply.

        `prior_widths` are the prior standard deviations of the coefficients. 0 leaves a term out.
        """
        used = prior_widths.nonzero()[:, 0]
        scale = prior_widths[used, None]
        eigenvalues, vectors = torch.linalg.eigh(self.gram[used[:, None], used] * scale * scale.T)
        axes = vectors.new_zeros(len(prior_widths), len(used))
        axes.index_copy_(0, used, vectors * scale)
        return RidgePath(eigenvalues.clamp(min=0), axes)


class RidgePath(NamedTuple):
    """A Gram matrix's eigenvalues, and its eigenvectors (terms, axes) scaled by the prior."""

    eigenvalues: Tensor
    axes: Tensor

    def solve(self, moment: Tensor, penalty: Tensor) -> Tensor:
        """Return the coefficients for `moment` (..., terms) and `penalty` (..., 1)."""
        return (moment @ self.axes / (self.eigenvalues + penalty)) @ self.axes.T


def coefficients(
    terms: ArrayLike, targets: ArrayLike, weights: np.ndarray | None = None
) -> np.ndarray:
    """Return the least-squares coefficients of `targets` (outputs, rows) on `terms` (terms, rows).

    Collinear terms share their weight. Shape (outputs, terms).
    """
    x, y = (torch.from_numpy(np.array(part, float)) for part in (terms, targets))
    row_weights = None if weights is None else torch.from_numpy(weights.astype(float))
    return NormalEquations.of(x, y, row_weights).solve(_SINGULAR * x.shape[1]).numpy()


def residuals(
    terms: ArrayLike, targets: ArrayLike, weights: np.ndarray | None = None
) -> np.ndarray:
    """Return what the least-squares fit on `terms` leaves of `targets`. Shape (outputs, rows)."""
    design = np.array(terms, float)
    return np.asarray(targets, float) - coefficients(design, targets, weights) @ design


def partial_gram(terms: np.ndarray, kept: int) -> np.ndarray:
    """Return the Gram matrix of the first `kept` terms' residuals on all the others."""
    gram = torch.from_numpy(terms @ terms.T)
    equations = NormalEquations(gram[kept:, kept:], gram[:kept, kept:])
    explained = equations.solve(_SINGULAR * terms.shape[1]) @ equations.moment.T
    return (gram[:kept, :kept] - explained).numpy()


def orthonormal(vectors: np.ndarray) -> np.ndarray:
    """Return orthonormal rows that span the same space as the rows of `vectors`."""
    exact = vectors.astype(float)
    gram = exact @ exact.T
    lengths = np.sqrt(gram.diagonal()) + 1e-15
    eigenvalues, axes = np.linalg.eigh(gram / lengths / lengths[:, None])
    independent = eigenvalues > _SINGULAR
    mixing = (axes[:, independent] / np.sqrt(eigenvalues[independent])).T / lengths
    return (mixing @ exact).astype(np.float32)


def partial_out(values: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return the residuals of `values` (..., rows) on an `orthonormal` basis.

    It is the quick way when many series are fitted on the same terms.
    """
    return values - values @ basis.T @ basis


class NestedFits:
    """One fit of `y` on `x` (terms, rows), and how its error changes with terms taken or added.

    No fit is repeated: both follow from the inverse of the Gram matrix.
    """

    _PENALTY = 1e-6  # per row: just enough to tell two copies of a column apart

    def __init__(self, x: np.ndarray, y: np.ndarray) -> None:
        self.penalty = self._PENALTY * len(y)
        self.inverse = np.linalg.inv(x @ x.T + self.penalty * np.eye(len(x)))
        self.coefficients = self.inverse @ (x @ y)
        self.residuals = y - self.coefficients @ x
        self.squared_error = self.residuals @ self.residuals + NEGLIGIBLE * (y @ y) + 1e-12

    def rise_without(self, groups: np.ndarray) -> np.ndarray:
        """Return the share by which the squared error rises without each group of its terms.

        `groups` holds the terms' numbers. Shape (groups, terms in a group).
        """
        dropped = self.coefficients[groups][..., None]
        blocks = self.inverse[groups[:, :, None], groups[:, None]]
        return (dropped * np.linalg.solve(blocks, dropped)).sum((1, 2)) / self.squared_error

    def rise_without_new(
        self, grams: np.ndarray, with_x: np.ndarray, with_y: np.ndarray
    ) -> np.ndarray:
        """Return `rise_without` for groups of other terms, as if each had been added to the fit.

        Args:
            grams: (groups, size, size) each group's products with itself.
            with_x: (groups, size, terms) its products with the fit's terms.
            with_y: (groups, size) its products with `y`.
        """
        unexplained = grams - with_x @ self.inverse @ with_x.mT
        rounding = self.penalty + NEGLIGIBLE * 0.1 * grams  # of products taken in single precision
        unexplained += rounding * np.eye(grams.shape[1])
        with_residuals = (with_y - with_x @ self.coefficients)[..., None]
        removed = (with_residuals * np.linalg.solve(unexplained, with_residuals)).sum((1, 2))
        share = (removed / self.squared_error).clip(0, 1 - NEGLIGIBLE)
        return share / (1 - share)


def bounded_solution(gram: Tensor, moment: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Return coefficients within bounds, for a batch of small normal equations.

    A coefficient that passes a bound is held there, and the others are solved anew. Clipping it
    alone would leave those of collinear terms too large. One that is held is not released, so the
    fit can be slightly worse than the best.
    """
    identity = torch.eye(gram.shape[-1], dtype=gram.dtype)
    solution = torch.zeros_like(moment)
    is_held = torch.zeros_like(moment, dtype=torch.bool)
    for _ in identity:
        system = torch.where(is_held[..., None], identity, gram)
        free = torch.linalg.solve_ex(system, torch.where(is_held, solution, moment)).result
        solution = free.nan_to_num_(0.0, 0.0, 0.0).clamp(low, high)
        has_passed = (solution != free) & ~is_held
        if not has_passed.any():
            break
        is_held |= has_passed
    return solution
