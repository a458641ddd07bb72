"""Forecasts that need no training, and so are right again soon after a plant has changed.

Each takes `readings` of the shape (rows, targets), with NaN where there is none, and `first`, the
row at which each row's unbroken stretch begins. None reads a row after its origin.
"""

import numpy as np


def recent_mean(
    readings: np.ndarray, first: np.ndarray, origins: np.ndarray, rows: int
) -> np.ndarray:
    """Return the mean of so many `rows` up to each of the sorted origins: (targets, 1, batch)."""
    starts = np.maximum(origins + 1 - rows, first[origins])
    return window_means(readings.T, starts, origins + 1)[:, None]


def seasonal_mean(
    readings: np.ndarray,
    first: np.ndarray,
    origins: np.ndarray,
    steps: np.ndarray,
    period: int,
    cycles: int,
) -> np.ndarray:
    """Return the mean at the same point of the latest `cycles`. Shape (targets, steps, batch).

    With one cycle this is the seasonal naive forecast.
    """
    rows_back = -steps % period
    latest = origins - rows_back[:, None]
    rows, place = np.unique(latest.clip(0), return_inverse=True)

    alike = rows - period * np.arange(cycles)[:, None]
    values = readings[alike.clip(0)]
    is_read = (alike >= first[rows])[..., None] & ~np.isnan(values)
    means = _ratio(np.where(is_read, values, 0).sum(0), is_read.sum(0, dtype=np.float32))

    forecasts = np.ascontiguousarray(means.T).take(place.reshape(latest.shape), 1)
    forecasts[:, latest < first[origins]] = np.nan
    return forecasts


def window_means(values: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return the means of `values` (..., places) from each of the `starts` to before its end.

    Blanks are left out, and the mean of none is NaN. The windows broadcast against the values.
    """
    lowest = starts.min()
    values = values[..., lowest : ends.max()]
    is_read = ~np.isnan(values)
    sums = np.zeros((2, *values.shape[:-1], values.shape[-1] + 1))
    np.cumsum(np.where(is_read, values, 0), -1, dtype=float, out=sums[0, ..., 1:])
    np.cumsum(is_read, -1, out=sums[1, ..., 1:])
    total, count = take_last(sums, ends - lowest) - take_last(sums, starts - lowest)
    return _ratio(total, count).astype(np.float32)


def take_last(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return `values` (2, ..., places) at some `places` (..., batch), which broadcast to them."""
    if places.size == places.shape[-1]:  # the same places for all are much quicker to take
        return values.take(places.ravel(), -1)
    return np.take_along_axis(values, places[None], -1)


def _ratio(total: np.ndarray, count: np.ndarray) -> np.ndarray:
    return total / np.where(count > 0, count, np.nan)
