"""Does a cause tell anything about an effect that its own past and its other causes do not?

The effect is refitted without the cause: a weighted regression whose terms are picked one by one
from the probes of the other columns, their splines and their products. What that leaves is then
held against each probe of the cause, with errors summed in blocks of time.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import torch

from dualflow.causal.probes import NEAR, Columns
from dualflow.causal.stepwise import EXACT, Stepwise
from dualflow.training.weights import steady_weights

PRODUCTS = 8  # the likeliest are added to the terms on offer, or tested
PRODUCT_SHARE = 0.2  # of a test's prior weight
DISMISSED = 0.01  # the p-value above which a cause is left out of later refits
BLOCKS = 100
_KNOTS = np.array([-1.6, -1, -0.5, 0, 0.5, 1, 1.6], np.float32)[:, None]


class Evidence(NamedTuple):
    """`gain` is the share of the refit's squared error that the cause's best probe removes."""

    p_value: float
    lag: int
    gain: float


class Refit:
    """One effect on its own past and on `causes`, over `rows`.

    Those of `downstream` are not read in the effect's own row, where they would give it away.

    Attributes:
        members: the effect and then the causes. Terms are owned by places in this list.
        levels: (members, near lags, rows) the factors of products.
        root: (rows,) the square roots of the weights.
    """

    def __init__(
        self,
        columns: Columns,
        effect: int,
        causes: Sequence[int],
        rows: np.ndarray,
        downstream: Collection[int],
    ) -> None:
        self.columns, self.members = columns, [effect, *causes]
        back, values = columns.back(rows), columns.values[effect]
        before = np.maximum(rows - np.arange(1, 5)[:, None], columns.first[rows])
        past = np.where(before < rows, values[before], 0)
        always = np.concatenate([np.ones_like(past[:1]), past[:1], np.diff(past, axis=0)])
        change = values[rows] - past[0]
        probes = np.stack(
            [columns.probes(m, back, m == effect or m in downstream) for m in self.members]
        )
        self.levels = probes[:, : len(columns.lags)][:, :NEAR].copy()
        terms = probes.reshape(-1, len(rows))
        owners = np.arange(len(probes)).repeat(probes.shape[1])

        self.root = _root_weights(change)
        rough = Stepwise(change, always, terms, owners, self.root)
        self.root = _root_weights(rough.errors() / self.root)
        self.fit = Stepwise(change, always, terms, owners, self.root)
        self._offer_curves()

    def _offer_curves(self) -> None:
        """Offer splines of the readings that the fit uses, and the products that suit its error."""
        columns, fit = self.columns, self.fit
        for member, probe in [divmod(term, len(columns.prior)) for term in fit.chosen[:8]]:
            at = columns.probe_lags[probe] - columns.lags[0]
            if at < self.levels.shape[1]:
                hinges = np.abs(self.levels[member, at] - _KNOTS)
                fit.offer(hinges, np.full((len(hinges), 2), member))
        fit.grow()
        everyone = np.arange(len(self.members))
        for _ in range(3):
            products, owners, _ = self._products(everyone, everyone, fit.errors())
            fit.offer(products, owners)
            if not fit.grow():
                break

    def _products(
        self, left: np.ndarray, right: np.ndarray, errors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The products of readings that go best with `errors`, their owners, and the left lags."""
        near = self.levels.shape[1]
        a, b = (self.levels[side].reshape(-1, len(errors)) for side in (left, right))
        a_errors = a * (errors * self.root)
        match = (a_errors @ b.T) ** 2 / (a_errors**2 @ (b**2).T + 1e-20)
        i, j = np.unravel_index(np.argsort(-match, None, "stable")[:PRODUCTS], match.shape)
        owners = np.stack([left[i // near], right[j // near]], 1)
        return a[i] * b[j], owners, self.columns.lags[i % near]

    def errors(self) -> np.ndarray:
        """(rows,) what the fit leaves, times the weights."""
        return self.fit.errors() * self.root

    def used(self) -> list[int]:
        """The causes that the fit reads, the one that it took first in front."""
        owners = dict.fromkeys(self.fit.owners[self.fit.chosen].ravel().tolist())
        return [self.members[owner] for owner in owners if owner]

    def test(self, order: Sequence[int]) -> dict[int, Evidence]:
        """Test causes in turn. Of two that say the same, only the later one is credited."""
        found, fit, columns = {}, self.fit, self.columns
        count = len(columns.prior)
        standing = np.isin(self.members, [self.members[0], *order])
        for cause in order:
            member = self.members.index(cause)
            standing[member] = False
            without = fit.among(standing)
            errors = without.errors()
            partners = np.union1d(without.owners[without.chosen], np.flatnonzero(standing))
            products, _, lags = self._products(np.array([member]), partners, errors)
            tried = len(partners) * self.levels.shape[1] ** 2
            probes = [fit.terms[member * count : (member + 1) * count], fit.prepared(products)]
            shares = [columns.prior * (1 - PRODUCT_SHARE), [PRODUCT_SHARE / tried] * len(lags)]
            found[cause] = _evidence(
                without.unexplained(np.concatenate(probes)),
                errors,
                np.concatenate(shares),
                np.concatenate([columns.probe_lags, lags]),
                fit.floor,
            )
            if found[cause].p_value > DISMISSED:
                fit = without
            else:
                standing[member] = True
        return found


def _root_weights(errors: np.ndarray) -> np.ndarray:
    """Less weight for stormy periods, and for single errors that are large even there."""
    weights = steady_weights(torch.from_numpy(errors)).numpy()
    size = np.abs(errors) * np.sqrt(weights)
    return np.sqrt(weights / np.maximum(1, size / (2 * np.sqrt(np.mean(size**2)) + 1e-20)))


def _evidence(
    probes: np.ndarray, errors: np.ndarray, shares: np.ndarray, lags: np.ndarray, floor: float
) -> Evidence:
    """Score tests t = Σ s_b / √(Σ s_b²), where s_b sums probe × error over a block of rows.

    Their p-values are joined by a harmonic mean, weighted by `shares`.
    """
    total = errors @ errors + floor
    memory = np.clip(errors[1:] @ errors[:-1] / total, 0, 0.99)
    length = int(max(len(errors) / BLOCKS, 1 + 6 * memory / (1 - memory)))
    sums = np.add.reduceat(probes * errors, np.arange(0, len(errors), length), 1).astype(float)
    power = np.einsum("pr,pr->p", probes, probes)
    match = np.where(power > EXACT, sums.sum(1), 0)
    t = np.abs(match) / np.sqrt((sums**2).sum(1) + floor / len(errors))
    p_values = torch.special.erfc(torch.from_numpy(t / 2**0.5)).numpy()
    gains = (match**2 / (power + EXACT) / total).clip(0, 1 - 1e-6)
    best = np.argmax(2 * np.log(shares) - len(errors) * np.log1p(-gains))
    return Evidence(min(1, 1 / (shares / p_values).sum()), int(lags[best]), float(gains[best]))
