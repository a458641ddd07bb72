"""Linear Granger tests: how much a regression gains from the window of another column."""

from collections.abc import Sequence

import numpy as np

from dualflow.stats.lag_designs import lagged
from dualflow.stats.least_squares import NestedFits
from dualflow.stats.robust import root_weights
from dualflow.stats.search.features import LaggedColumns
from dualflow.stats.search.screening import Search

SHORT_WINDOW = 4  # lags with which every pair is ranked; more would dilute a quick effect
_MOST_WEIGHTS = 512  # bounds the time of a fit
_ROWS_PER_WEIGHT = 4  # the fewest with which a fit is not mostly noise


def window_rises(
    columns: LaggedColumns,
    effect: int,
    causes: Sequence[int],
    rows: np.ndarray,
    window: int,
    horizon: int,
) -> tuple[np.ndarray, int]:
    """Return each cause's Granger statistic, and the length of the window that was used.

    The effect's change over `horizon` rows is fitted on windows of itself and of all `causes`, much
    as the linear flow does. A cause's statistic is the rise in squared error without its window,
    over the noise. The window is shortened if there are too many causes for the `rows`.
    """
    most_weights = min(_MOST_WEIGHTS, len(rows) // _ROWS_PER_WEIGHT)
    window = max(1, min(window, most_weights // (len(causes) + 1)))
    values, first = columns.values, columns.first
    lags = np.arange(window)
    own_lag = max(1, horizon)  # the effect's own present is never read

    last = columns.last_reading(effect, np.maximum(rows - own_lag + 1, first[rows]))
    in_stretch = rows - own_lag - lags[:, None] >= first[rows]
    own_window = np.where(in_stretch, lagged(values[effect], rows, own_lag + lags, first), last)
    windows = [lagged(values[cause], rows, horizon + lags, first) for cause in causes]
    x = np.concatenate([*windows, own_window, [last, np.ones_like(last)]], dtype=float)
    y = values[effect, rows].astype(float) - last

    residuals = y
    for _ in range(2):  # the first fit shows which periods are stormy, and should weigh less
        root = root_weights(residuals)
        fit = NestedFits(x * root, y * root)
        residuals = fit.residuals / root
    terms_of_causes = np.arange(len(causes) * window).reshape(-1, window)
    degrees_of_freedom = max(1, len(y) - len(x))
    return fit.rise_without(terms_of_causes) * degrees_of_freedom, window


class PairTests:
    """Short-window Granger tests of every column as a cause, for one effect after another."""

    def __init__(self, columns: LaggedColumns) -> None:
        self.columns = columns
        self._rows = np.zeros(0, int)
        self._past = np.zeros((0, 0, 0), np.float32)

    def likelihood_ratios(self, search: Search, same_row: Sequence[int]) -> np.ndarray:
        """Return three tests of every column as a cause of the search's effect. Shape (3, columns).

        Each is a likelihood ratio per lag, which is about 1 where there is no tie. The first holds
        fixed the effect's own past, the second also its lagged causes, and the third also its
        `same_row` causes, whose own tests then include their present.
        """
        rows, root = search.response.rows, search.root
        past = self._past_of(rows)
        lags = past.shape[1]
        lagged_causes = search.inputs[: len(rows) // (_ROWS_PER_WEIGHT * lags)]
        causes = [*lagged_causes, *(cause for cause in same_row if cause not in lagged_causes)]

        # The three fits are nested: each takes the leading terms of one design.
        change, own = search.response.baseline(self.columns)
        windows = past[causes].reshape(-1, len(rows))
        present = self.columns.values[list(same_row)][:, rows]
        terms = np.concatenate([own, windows, present, change[None]]) * root
        window_terms = len(own) + np.arange(len(windows)).reshape(-1, lags)
        present_terms = len(own) + len(windows) + np.arange(len(present))

        # Every column's window against itself, and against the design.
        grams = ((past * root**2) @ past.mT).astype(float)
        products = past.reshape(-1, len(rows)) @ (terms * root).T
        products = products.reshape(len(past), lags, -1).astype(float)
        terms = terms.astype(float)

        def rises(held_fixed: list[int], with_present: bool) -> np.ndarray:
            """Return the share by which the error rises without each column, in one such fit."""
            size = len(own) + len(held_fixed) * lags + with_present * len(present)
            fit = NestedFits(terms[:size], terms[-1])
            shares = fit.rise_without_new(grams, products[..., :size], products[..., -1])
            shares[held_fixed] = fit.rise_without(window_terms[: len(held_fixed)])
            if with_present:
                for cause, term in zip(same_row, present_terms, strict=True):
                    its_terms = np.append(window_terms[causes.index(cause)], term)
                    shares[cause] = fit.rise_without(its_terms[None])[0]
            return shares

        given_own = rises([], with_present=False)
        given_lagged = rises(lagged_causes, with_present=False) if lagged_causes else given_own
        given_all = rises(causes, with_present=True) if same_row else given_lagged
        return len(rows) * np.log1p([given_own, given_lagged, given_all]) / lags

    def _past_of(self, rows: np.ndarray) -> np.ndarray:
        """Return every column's short window before `rows`. Shape (columns, lags, rows).

        Most effects are explained in the same rows, so the last result is kept.
        """
        if not np.array_equal(rows, self._rows):
            lag_rows = self.columns.lag_rows(rows)[1 : SHORT_WINDOW + 1]
            self._rows = rows
            self._past = self.columns.values.take(lag_rows, axis=1)
        return self._past
