"""Stepwise regression (Efroymson, 1960): least squares that takes its terms one at a time."""

from collections.abc import Sequence

import numpy as np
import torch

from dualflow.stats.robust import steady_weights

ENTRY = 16.0  # the squared t-statistic from which a term is taken: 2 ln n at n = 3,000
MOST_TERMS, ROWS_PER_TERM = 48, 8
EXACT = 1e-4  # a share of a sum of squares that single precision cannot tell from nothing
ROUNDING = 1e-3  # of a step's variance: what rounding to a tenth of that step leaves, 0.1² / 12


class ForwardSelection:
    """Weighted fits of `y` on the `fixed` terms and a few of very many others.

    Only the rows of the Gram matrix that a selection asks for are computed, and each only once.

    Attributes:
        terms: (terms, rows) the first `count` places of `room`, which `weigh` changes in place.
        shared: (1 + fixed, terms) each unit-length term's product with `y` and with `fixed`.
        y: (rows,) what is to be fitted, weighted, and cleared of the `fixed` terms.
        floor: a squared error that counts as a perfect fit.
    """

    def __init__(self, y: np.ndarray, fixed: np.ndarray, room: np.ndarray, count: int) -> None:
        self.raw_y, self.raw_fixed, self.room, self.terms = y, fixed, room, room[:count]
        self.root = np.ones_like(y)

    def weigh(self, root: np.ndarray) -> None:
        """Give the rows the weights `root` squared."""
        self.terms *= root / self.root
        self.root, self.fixed = root, orthonormal(self.raw_fixed * root)
        self.y = partial_out(self.raw_y * root, self.fixed)
        self.floor = EXACT * float(self.y @ self.y) + 1e-12 * len(root)
        self.length = np.sqrt(np.vecdot(self.terms, self.terms)) + 1e-15
        self.shared = (self.terms @ np.concatenate([self.y[None], self.fixed]).T).T / self.length
        self.gram: dict[int, np.ndarray] = {}
        self.latest = list[int](), self.fixed

    def add(self, terms: np.ndarray) -> None:
        """Put raw `terms` into the next free places."""
        terms, start = terms * self.root, len(self.terms)
        length = np.sqrt(np.vecdot(terms, terms)) + 1e-15
        self.terms = self.room[: start + len(terms)]
        self.terms[start:], self.length = terms, np.append(self.length, length)
        known = self.terms[list(self.gram)] / self.length[list(self.gram), None]
        inner = np.concatenate([self.y[None], self.fixed, known]) @ terms.T / length
        rows = np.hstack([np.vstack([self.shared, *self.gram.values()]), inner])
        self.shared, grams = np.split(rows, [len(self.shared)])
        self.gram = dict(zip(self.gram, grams, strict=True))

    def select(
        self, allowed: np.ndarray, start: Sequence[int] = (), entry: float = ENTRY
    ) -> list[int]:
        """Of the `allowed` terms, those in `start` and then the best for as long as they help."""
        rows, fixed = len(self.y), len(self.fixed)
        axes = np.empty((fixed + MOST_TERMS, len(self.terms)))  # a growing Cholesky factor
        match, axes[:fixed] = self.shared[0].astype(float), self.shared[1:]
        power, error = allowed - (axes[:fixed] ** 2).sum(0), float(self.y @ self.y)
        waiting, chosen = [term for term in start[::-1] if allowed[term]], list[int]()
        while len(chosen) < min(MOST_TERMS, rows // ROWS_PER_TERM):
            if waiting:
                if power[term := waiting.pop()] <= EXACT:
                    continue
            else:
                gain = match**2 * (power > EXACT) / np.maximum(power, EXACT)
                if gain[term := int(gain.argmax())] * rows < entry * (max(error, 0) + self.floor):
                    break
            if term not in self.gram:
                self.gram[term] = self.terms @ self.terms[term] / self.length / self.length[term]
            at, size = fixed + len(chosen), np.sqrt(power[term])
            axes[at] = (self.gram[term] - axes[:at, term] @ axes[:at]) / size
            error -= (match[term] / size) ** 2
            match -= match[term] / size * axes[at]
            power -= axes[at] ** 2
            chosen.append(term)
        return chosen

    def basis(self, chosen: list[int]) -> np.ndarray:
        """Orthonormal rows that span a fit."""
        if chosen != self.latest[0]:
            own = partial_out(self.terms[chosen], self.fixed)
            self.latest = chosen, np.concatenate([self.fixed, orthonormal(own)])
        return self.latest[1]


def penalised_subset(covariance: np.ndarray, rows: int) -> tuple[list[int], float]:
    """The regressors of the first variable among the others, and their cost: a BIC.

    The cost is rows × ln(error variance) + `ENTRY` for each regressor. Regressors are added and
    then removed while that lowers it, by sweeping (Goodnight, 1979).
    """
    swept, inside = covariance.astype(float), np.zeros(len(covariance), bool)
    floor, least = EXACT * swept[0, 0] + 1e-300, 1e-2 * EXACT * swept.diagonal()
    for leaving in (False, True):
        while True:
            pivots, error = np.abs(swept.diagonal()), max(swept[0, 0], 0) + floor
            movable = inside if leaving else ~inside & (pivots > least)
            change = swept[0] ** 2 / (pivots + 1e-300) * (1 if leaving else -1)
            change[~movable], change[0] = np.inf, np.inf
            best = int(change.argmin())
            rise = rows * np.log(max(error + change[best], floor) / error)
            if rise >= (ENTRY if leaving else -ENTRY):
                break
            pivot, line = swept[best, best], swept[best].copy()
            swept -= line[:, None] * (line / pivot)
            swept[best] = swept[:, best] = line / abs(pivot)
            swept[best, best], inside[best] = -1 / pivot, not leaving
    return np.flatnonzero(inside).tolist(), rows * np.log(error) + ENTRY * inside.sum()


def root_weights(errors: np.ndarray) -> np.ndarray:
    """Less weight for stormy periods, and for single errors that are large even there."""
    weights = steady_weights(torch.from_numpy(errors)).numpy()
    size = np.abs(errors) * np.sqrt(weights)
    return np.sqrt(weights / np.maximum(1, size / (2 * np.sqrt(np.mean(size**2)) + 1e-20)))


def partial_out(values: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """The part of `values` (..., rows) that an orthonormal `basis` does not span."""
    return values - values @ basis.T @ basis


def orthonormal(vectors: np.ndarray) -> np.ndarray:
    """Orthonormal rows that span those of `vectors`."""
    exact = vectors.astype(float)
    gram = exact @ exact.T
    length = np.sqrt(gram.diagonal()) + 1e-15
    power, axes = np.linalg.eigh(gram / length / length[:, None])
    kept = power > 1e-9
    return ((axes[:, kept] / np.sqrt(power[kept])).T / length @ exact).astype(np.float32)
