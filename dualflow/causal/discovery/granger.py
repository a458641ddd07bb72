"""Linear Granger tests: how much a regression gains from the window of another column."""

from collections.abc import Sequence

import numpy as np

from dualflow.stats.least_squares import NestedFits
from dualflow.stats.robust import root_weights
from dualflow.stats.search.features import LaggedColumns
from dualflow.stats.search.screening import Search

MOST_WEIGHTS, ROWS_PER_WEIGHT = 512, 4  # windows are shortened to keep within both
SHORT = 4  # lags in the window with which every pair is ranked


def window_rises(
    columns: LaggedColumns,
    effect: int,
    causes: Sequence[int],
    rows: np.ndarray,
    window: int,
    horizon: int,
) -> tuple[np.ndarray, int]:
    """(causes,) the rise in squared error over the noise, and the weights that each cause has.

    The effect's change over `horizon` rows is fitted on windows of itself and of all `causes`.
    As in training, stormy periods weigh less.
    """
    room = min(MOST_WEIGHTS, len(rows) // ROWS_PER_WEIGHT) // (len(causes) + 1)
    window, first, ahead = max(1, min(window, room)), columns.first[rows], max(1, horizon)
    lags = np.arange(window)[:, None]
    own, other = (rows - lag - lags for lag in (ahead, horizon))
    last = columns.last_reading(effect, np.maximum(rows - ahead + 1, first))
    x = np.concatenate(
        [
            *(columns.values[cause, np.maximum(other, first)] for cause in causes),
            np.where(own >= first, columns.values[effect, np.maximum(own, first)], last),
            [last, np.ones_like(last)],
        ],
        dtype=float,
    )
    errors = y = columns.values[effect, rows].astype(float) - last
    for _ in range(2):  # the first fit shows where the errors are large
        root = root_weights(errors)
        fit = NestedFits(x * root, y * root)
        errors = fit.residuals / root
    rises = fit.rise_without(np.arange(len(causes) * window).reshape(-1, window))
    return rises * max(1, len(y) - len(x)), window


class PairTests:
    """Short-window tests of every column as a cause of one effect after another."""

    def __init__(self, columns: LaggedColumns) -> None:
        self.columns, self.rows = columns, np.zeros(0, int)

    def __call__(self, search: Search, same_row: Sequence[int]) -> np.ndarray:
        """(3, columns) likelihood ratios per lag, which are about 1 where there is no tie.

        The first is given the effect's own past alone, the second also its lagged causes, and the
        third also its `same_row` causes, whose own tests then include their present.
        """
        rows, root = search.response.rows, search.root
        if not np.array_equal(rows, self.rows):
            back = self.columns.back(rows)[1 : SHORT + 1]
            self.rows, self.past = rows, self.columns.values.take(back, axis=1)
        past, lags = self.past, self.past.shape[1]
        change, own = search.response.baseline(self.columns)
        lagged = [*search.given, *search.found][: len(rows) // (ROWS_PER_WEIGHT * lags)]
        both = [*lagged, *(cause for cause in same_row if cause not in lagged)]
        now = self.columns.values[list(same_row)][:, rows]
        terms = np.concatenate([own, past[both].reshape(-1, len(rows)), now, change[None]]) * root
        products = past.reshape(-1, len(rows)) @ (terms * root).T
        products = products.reshape(len(past), lags, -1).astype(float)
        grams, terms = ((past * root**2) @ past.mT).astype(float), terms.astype(float)
        places = len(own) + np.arange(len(both) * lags).reshape(-1, lags)

        ratios, size = np.empty((3, len(past))), -1
        for ratio, inside, extra in zip(ratios, ([], lagged, both), (0, 0, len(now)), strict=True):
            size, before = len(own) + len(inside) * lags + extra, size
            if size != before:
                fit = NestedFits(terms[:size], terms[-1])
                shares = fit.rise_without_new(grams, products[..., :size], products[..., -1])
                shares[inside] = fit.rise_without(places[: len(inside)])
                for term, cause in enumerate(same_row[:extra], size - extra):
                    shares[cause] = fit.rise_without(
                        np.append(places[both.index(cause)], term)[None]
                    )[0]
            ratio[:] = len(rows) * np.log1p(shares) / lags
        return ratios
