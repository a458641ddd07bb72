"""Earlier values of a series, as the regressors of a fit. No lag reaches across a break."""

import numpy as np
from numpy.typing import ArrayLike


def lag_rows(rows: np.ndarray, lags: ArrayLike, first: np.ndarray) -> np.ndarray:
    """Return the row that lies each of the `lags` before each of the `rows`.

    A stretch's first row stands in for those before it. Shape (lags, rows), or (rows,) for one lag.
    """
    return np.maximum(rows - np.asarray(lags)[..., None], first[rows])


def lagged(values: np.ndarray, rows: np.ndarray, lags: ArrayLike, first: np.ndarray) -> np.ndarray:
    """Return `values` (..., all rows) at the `lag_rows`. Shape (..., lags, rows)."""
    return values.take(lag_rows(rows, lags, first), axis=-1)


def delayed(values: np.ndarray, delay: int, first: np.ndarray) -> np.ndarray:
    """Return `values` (..., rows) moved `delay` rows later, with NaN where a stretch begins."""
    rows = np.arange(len(first))
    return np.where(rows - delay >= first, lagged(values, rows, delay, first), np.nan)
