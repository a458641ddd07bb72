"""Weights and scales that keep a storm or a spike from deciding a whole fit."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_NEIGHBOURS = 24  # on each side, whose errors give the local variance to about 20%
# The higher the floor, the more a turbulent period counts. Validation rows choose between these.
VARIANCE_FLOORS = (0.3, 4.0)
_LEAST_USUAL_SIZE = 0.05  # of the mean error; stands in where most errors are exactly zero
_MEDIAN_TO_DEVIATION = 1.5  # for normal errors, the standard deviation over the median size
_OUTER_SHARE = 0.02  # of the values at each end, which do not decide what counts as far out
_FAR_OUT = 4  # standard deviations, which a normal variable passes once in 16,000 rows


def local_variance_weights(errors: Tensor, floor: float = VARIANCE_FLOORS[0]) -> Tensor:
    """Return weights for `errors` (..., samples in time order) that play down stormy periods.

    Each is 1 / (the local variance as a multiple of the usual one + `floor`). They average 1 over
    the known errors of each series, and are 0 where an error is NaN.
    """
    known = ~errors.isnan()
    count = known.sum(-1, keepdim=True).clamp(min=1)
    sizes = errors.nan_to_num(0.0).abs()
    local_size = _centred_sums(sizes) / _centred_sums(known).clamp(min=1)

    median_size = local_size.masked_fill(~known, torch.nan).nanmedian(-1, keepdim=True).values
    least_size = _LEAST_USUAL_SIZE * sizes.sum(-1, keepdim=True) / count
    usual_size = median_size.fmax(least_size).clamp(min=1e-12)
    weights = known / ((local_size / usual_size).square() + floor)
    return (weights * count / weights.sum(-1, keepdim=True).clamp(min=1e-12)).to(errors.dtype)


def _centred_sums(values: Tensor) -> Tensor:
    """Return the sum of each value and its neighbours on both sides."""
    width = 2 * _NEIGHBOURS + 1
    running = functional.pad(values, (_NEIGHBOURS + 1, _NEIGHBOURS)).cumsum(-1, dtype=torch.float64)
    return running[..., width:] - running[..., :-width]


def huber_weights(errors: np.ndarray, threshold: float) -> np.ndarray:
    """Return Huber's weights: 1, but less for errors beyond `threshold` times their RMS."""
    cutoff = threshold * np.sqrt(np.mean(errors**2)) + 1e-12
    return cutoff / np.maximum(np.abs(errors), cutoff)


def root_weights(errors: np.ndarray) -> np.ndarray:
    """Return factors for the rows of a least-squares fit: the square roots of robust weights.

    A stormy period counts for less, and so does a single error that is large even there.
    """
    weights = local_variance_weights(torch.from_numpy(errors)).numpy()
    return np.sqrt(weights * huber_weights(errors * np.sqrt(weights), threshold=2))


def robust_deviation(errors: np.ndarray) -> float:
    """Return the standard deviation of centred `errors` from their median size."""
    return _MEDIAN_TO_DEVIATION * float(np.median(np.abs(errors)))


def robust_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Return the correlation of two centred series, in which rare large values count little."""
    a, b = (np.tanh(x / (2 * robust_deviation(x) + 1e-9)) for x in (first, second))
    return float(a @ b / np.sqrt((a @ a) * (b @ b) + 1e-20))


def robust_scores(values: np.ndarray) -> np.ndarray:
    """Return `values` with mean 0 and variance 1, with far outliers drawn in by a logarithm."""
    low, high = np.quantile(values, [_OUTER_SHARE, 1 - _OUTER_SHARE])
    bulk = values.clip(low, high) if high > low else values
    scores = (values - bulk.mean()) / bulk.std()
    far = np.flatnonzero(np.abs(scores) > _FAR_OUT)
    excess = np.abs(scores[far]) - _FAR_OUT
    scores[far] = np.sign(scores[far]) * (_FAR_OUT + np.log1p(excess))
    return (scores - scores.mean()) / scores.std()
