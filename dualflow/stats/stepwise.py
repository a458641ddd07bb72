"""Stepwise regression (Efroymson, 1960): least squares that takes its terms one at a time."""

from collections.abc import Sequence

import numpy as np

from dualflow.stats.least_squares import NEGLIGIBLE, orthonormal, partial_out

ENTRY = 16.0  # the squared t-statistic from which a term is taken: 2 ln n at n = 3,000
ROUNDING = 1e-3  # of a step's variance: what rounding to a tenth of that step leaves, 0.1² / 12
_MOST_TERMS = 48  # bounds the time of a selection
_ROWS_PER_TERM = 8  # the fewest with which a t-statistic can be trusted


class ForwardSelection:
    """Weighted fits of `y` on some `fixed` terms and a few of very many candidates.

    Only the rows of the candidates' Gram matrix that a selection asks for are computed, each once.
    Call `weigh` before `select`.

    Args:
        storage: (room, rows) whose first `count` rows are the candidates. It is changed in place,
            and `add` fills the rest.

    Attributes:
        terms: (candidates, rows) the weighted candidates.
        y: (rows,) what is to be fitted: weighted, and cleared of the fixed terms.
        root: (rows,) the square roots of the weights.
        floor: a squared error that counts as a perfect fit.
    """

    def __init__(self, y: np.ndarray, fixed: np.ndarray, storage: np.ndarray, count: int) -> None:
        self._raw_y, self._raw_fixed = y, fixed
        self._storage = storage
        self.terms = storage[:count]
        self.root = np.ones_like(y)

    def weigh(self, root: np.ndarray) -> None:
        """Give the rows the weights `root` squared, in place of those that they had."""
        self.terms *= root / self.root
        self.root = root
        self._fixed = orthonormal(self._raw_fixed * root)
        self.y = partial_out(self._raw_y * root, self._fixed)
        self.floor = NEGLIGIBLE * float(self.y @ self.y) + 1e-12 * len(root)

        # All products below are those of candidates scaled to unit length.
        self._lengths = _lengths(self.terms)
        y_and_fixed = np.concatenate([self.y[None], self._fixed])
        self._with_y_and_fixed = (self.terms @ y_and_fixed.T).T / self._lengths
        self._gram_rows: dict[int, np.ndarray] = {}
        self._last_basis = list[int](), self._fixed

    def add(self, terms: np.ndarray) -> None:
        """Append unweighted `terms` to the candidates."""
        terms = terms * self.root
        lengths = _lengths(terms)
        start = len(self.terms)
        self.terms = self._storage[: start + len(terms)]
        self.terms[start:] = terms
        self._lengths = np.append(self._lengths, lengths)

        # Extend each product that is already known to the new candidates.
        cached = list(self._gram_rows)
        cached_terms = self.terms[cached] / self._lengths[cached, None]
        new = np.concatenate([self.y[None], self._fixed, cached_terms]) @ terms.T / lengths
        old = np.vstack([self._with_y_and_fixed, *self._gram_rows.values()])
        self._with_y_and_fixed, gram_rows = np.split(np.hstack([old, new]), [1 + len(self._fixed)])
        self._gram_rows = dict(zip(cached, gram_rows, strict=True))

    def select(
        self, allowed: np.ndarray, start: Sequence[int] = (), entry: float = ENTRY
    ) -> list[int]:
        """Return the numbers of the candidates that a fit takes, in the order taken.

        Of those that the mask `allowed` marks, it takes the ones in `start`, and then the best for
        as long as its squared t-statistic reaches `entry`.
        """
        rows = len(self.y)
        fixed = len(self._fixed)
        # Each candidate's coordinates on the orthogonalised terms of the fit: a Cholesky factor.
        factor = np.empty((fixed + _MOST_TERMS, len(self.terms)))
        factor[:fixed] = self._with_y_and_fixed[1:]
        with_residuals = self._with_y_and_fixed[0].astype(float)
        unexplained = allowed - (factor[:fixed] ** 2).sum(0)  # the share of each candidate's square
        squared_error = float(self.y @ self.y)

        waiting = [term for term in start[::-1] if allowed[term]]
        chosen: list[int] = []
        while len(chosen) < min(_MOST_TERMS, rows // _ROWS_PER_TERM):
            if waiting:
                term = waiting.pop()
                if unexplained[term] <= NEGLIGIBLE:
                    continue
            else:
                is_new = unexplained > NEGLIGIBLE
                gains = with_residuals**2 * is_new / np.maximum(unexplained, NEGLIGIBLE)
                term = int(gains.argmax())
                if gains[term] * rows < entry * (max(squared_error, 0) + self.floor):
                    break

            place = fixed + len(chosen)
            length = np.sqrt(unexplained[term])
            factor[place] = (self._gram_row(term) - factor[:place, term] @ factor[:place]) / length
            coefficient = with_residuals[term] / length
            squared_error -= coefficient**2
            with_residuals -= coefficient * factor[place]
            unexplained -= factor[place] ** 2
            chosen.append(term)
        return chosen

    def basis(self, chosen: list[int]) -> np.ndarray:
        """Return orthonormal rows that span the fixed terms and the `chosen` candidates."""
        if chosen != self._last_basis[0]:
            beyond_fixed = orthonormal(partial_out(self.terms[chosen], self._fixed))
            self._last_basis = chosen, np.concatenate([self._fixed, beyond_fixed])
        return self._last_basis[1]

    def residuals(self, chosen: list[int]) -> np.ndarray:
        """Return the weighted residuals of the fit on the `chosen` candidates."""
        return partial_out(self.y, self.basis(chosen))

    def _gram_row(self, term: int) -> np.ndarray:
        if term not in self._gram_rows:
            products = self.terms @ self.terms[term]
            self._gram_rows[term] = products / self._lengths / self._lengths[term]
        return self._gram_rows[term]


def _lengths(terms: np.ndarray) -> np.ndarray:
    return np.sqrt(np.vecdot(terms, terms)) + 1e-15


def penalised_subset(covariance: np.ndarray, rows: int) -> tuple[list[int], float]:
    """Return the best regressors of the first variable among the others, and the cost of that fit.

    The cost is rows × ln(error variance) + `ENTRY` for each regressor, a stricter BIC. Regressors
    are added, and then removed, for as long as that lowers it.
    """
    swept = covariance.astype(float)
    in_fit = np.zeros(len(covariance), bool)
    error_floor = NEGLIGIBLE * swept[0, 0] + 1e-300
    least_pivots = 1e-2 * NEGLIGIBLE * swept.diagonal()  # below these, a variable adds nothing new
    for removing in (False, True):
        while True:
            pivots = np.abs(swept.diagonal())
            error = max(swept[0, 0], 0) + error_floor
            movable = in_fit if removing else ~in_fit & (pivots > least_pivots)
            error_changes = swept[0] ** 2 / (pivots + 1e-300) * (1 if removing else -1)
            error_changes[~movable] = error_changes[0] = np.inf

            best = int(error_changes.argmin())
            misfit_change = rows * np.log(max(error + error_changes[best], error_floor) / error)
            penalty_change = -ENTRY if removing else ENTRY
            if misfit_change + penalty_change >= 0:
                break
            _sweep(swept, best)
            in_fit[best] = not removing
    return np.flatnonzero(in_fit).tolist(), rows * np.log(error) + ENTRY * in_fit.sum()


def _sweep(matrix: np.ndarray, variable: int) -> None:
    """Move a variable into or out of the regressors of all others, in place (Goodnight, 1979)."""
    pivot = matrix[variable, variable]
    row = matrix[variable].copy()
    matrix -= row[:, None] * (row / pivot)
    matrix[variable] = matrix[:, variable] = row / abs(pivot)
    matrix[variable, variable] = -1 / pivot
