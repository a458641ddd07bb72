"""Weighted least squares that takes its terms one at a time from a large stock."""

from copy import copy

import numpy as np

ENTRY = 9.0  # the squared t-statistic from which a term is taken
MOST_TERMS, ROWS_PER_TERM = 48, 10
EXACT = 1e-4  # a share of a sum of squares that single precision cannot tell from nothing


class Stepwise:
    """A fit of `y` (rows,) on `always` and on the best of `terms`, each (count, rows).

    Attributes:
        terms: weighted by `root`, of unit length, and then cleared of `always`.
        owners: (terms, 2) the two things that each term is made from; often the same twice.
        chosen: the terms taken, in order.
        basis: orthonormal rows that span them.
        floor: a squared error that counts as a perfect fit.
    """

    def __init__(
        self,
        y: np.ndarray,
        always: np.ndarray,
        terms: np.ndarray,
        owners: np.ndarray,
        root: np.ndarray,
    ) -> None:
        self.root, self.always = root, _orthonormal(always * root)
        self.y = y * root - self.always @ (y * root) @ self.always
        self.floor = EXACT * float(self.y @ self.y) + 1e-12 * len(y)
        self.terms, self.owners = self.prepared(terms), np.stack([owners, owners], 1)
        self.allowed = np.ones(owners.max() + 1, bool)
        self.chosen: list[int] = []
        self.grow()

    def prepared(self, terms: np.ndarray) -> np.ndarray:
        """Raw terms in the form of `self.terms`."""
        terms = terms * self.root
        terms /= np.sqrt(np.einsum("tr,tr->t", terms, terms))[:, None] + 1e-20
        terms -= terms @ self.always.T @ self.always
        return terms

    def offer(self, terms: np.ndarray, owners: np.ndarray) -> None:
        """Add raw terms to the stock."""
        self.terms = np.concatenate([self.terms, self.prepared(terms)])
        self.owners = np.concatenate([self.owners, owners])

    def unexplained(self, values: np.ndarray) -> np.ndarray:
        """The part of prepared `values` that the chosen terms do not span."""
        return values - values @ self.basis.T @ self.basis

    def errors(self) -> np.ndarray:
        """(rows,) weighted."""
        return self.unexplained(self.y)

    def among(self, allowed: np.ndarray) -> "Stepwise":
        """The fit on the terms of `allowed` owners, which may take over from the others."""
        other = copy(self)
        other.allowed = allowed.copy()
        other.chosen = [term for term in self.chosen if allowed[self.owners[term]].all()]
        if other.chosen != self.chosen:
            other.grow()
        return other

    def grow(self) -> bool:
        """Take terms for as long as they help, and say whether any did."""
        terms, rows, before = self.terms, len(self.y), len(self.chosen)
        self.basis = _orthonormal(terms[self.chosen])
        errors, spanned = self.errors(), terms @ self.basis.T
        power = np.einsum("tr,tr->t", terms, terms) - (spanned**2).sum(1)
        power[~self.allowed[self.owners].all(1)] = 0
        match = terms @ errors
        while len(self.chosen) < min(MOST_TERMS, rows // ROWS_PER_TERM):
            gain = np.where(power > EXACT, match**2, 0) / power.clip(EXACT)
            best = int(gain.argmax())
            if gain[best] * rows < ENTRY * (errors @ errors + self.floor):
                break
            axis = self.unexplained(self.unexplained(terms[best]))
            axis /= np.linalg.norm(axis)
            along, step = terms @ axis, axis @ errors
            errors, match, power = errors - step * axis, match - step * along, power - along**2
            self.basis = np.concatenate([self.basis, axis[None]])
            self.chosen.append(best)
        return len(self.chosen) > before


def _orthonormal(vectors: np.ndarray) -> np.ndarray:
    """Orthonormal rows that span the rows of `vectors`."""
    exact = vectors.astype(float)
    exact /= np.linalg.norm(exact, axis=1, keepdims=True) + 1e-30
    power, axes = np.linalg.eigh(exact @ exact.T)
    kept = power > 1e-9
    return ((axes[:, kept] / np.sqrt(power[kept])).T @ exact).astype(np.float32)
