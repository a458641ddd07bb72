"""Does a cause tell anything about an effect that its own past and its other causes do not?

The effect is refitted without the cause. Each of the cause's features is then tested against the
residuals by a score test, with sums over blocks of time that make it robust to autocorrelation.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from dualflow.stats.effective_samples import autoregressive_time, lag_one_correlation
from dualflow.stats.least_squares import NEGLIGIBLE, orthonormal, partial_out
from dualflow.stats.multiple_testing import weighted_simes
from dualflow.stats.search.spline_fit import SplineFit

LEAST_GAIN = 0.01  # of the squared error; a new edge that removes less is of no practical use
DISMISSED = 0.01  # the p-value above which a cause is left out of later refits

# A test's prior weight is split between three kinds of effect. Any split keeps it valid.
_WINDOW_SHARE = 0.25  # a linear effect that is spread over the window
_PRODUCT_SHARE = 0.2  # of the rest: a product with another input

_MOST_BLOCKS = 200  # enough to estimate a variance to 10%
_BLOCK_MEMORIES = 3  # a block spans so many autocorrelation times, so blocks are independent
_CLIP = 3.0  # times their RMS: features and residuals beyond this are clipped
# A feature with only so many independent swings has its variance doubled. Without this, a third
# more decoy edges were supported on simulated plants.
_FEW_SWINGS = 6


class Evidence(NamedTuple):
    """What the data says of one cause of one effect.

    Attributes:
        lag: the rows from cause to effect, going by the cause's best feature.
        gain: the share of the refit's squared error that this feature removes.
        score: set by `pooled`.
    """

    p_value: float
    lag: int
    gain: float
    score: float = np.nan

    def pooled(self, rise: float, weights: int) -> "Evidence":
        """Return it with a `score` that pools this test with a linear one. About 1 means no tie.

        `rise` is the linear fit's rise in squared error, over the noise, when the cause's `weights`
        are dropped. Without a tie it is χ² with that many degrees of freedom, and −2 ln p has two.
        """
        return self._replace(score=(rise - 2 * np.log(self.p_value + 1e-300)) / (weights + 2))


class _Candidates(NamedTuple):
    """A cause's weighted features (features, rows), and the prior and the lag of each.

    The first `window` of them are its latest levels.
    """

    features: np.ndarray
    prior: np.ndarray
    lags: np.ndarray
    is_vague: np.ndarray
    window: int


def eliminate(fit: SplineFit, given: Sequence[int], window: int) -> dict[int, Evidence]:
    """Return the evidence on the `given` inputs and on all others that the fit reads.

    This is backward elimination: a cause without evidence stays out of the later tests. Of two
    causes that say the same, the later is credited, so the weakest go first and the given last.
    """
    weakest_first = fit.used()[::-1]
    order = [cause for cause in weakest_first if cause not in given]
    order += [cause for cause in given if cause not in weakest_first]
    order += [cause for cause in weakest_first if cause in given]

    evidence = {}
    chosen = fit.chosen
    allowed = np.isin(fit.members, [fit.response.column, *order])
    for cause in order:
        place = fit.members.index(cause)
        allowed[place] = False
        is_read = place in fit.owners[chosen]
        without = fit.select(allowed, chosen) if is_read else chosen
        residuals = fit.selection.residuals(without)

        products_declined = not is_read and place in fit.factors
        partners = None if products_declined else fit.leading_members(allowed)
        candidates = _candidates(fit, place, partners, residuals, window)
        basis = fit.selection.basis(without)
        evidence[cause] = _test(candidates, basis, residuals, fit.selection.floor)
        if evidence[cause].p_value <= DISMISSED:
            allowed[place] = True
        else:
            chosen = without
    return evidence


def _candidates(
    fit: SplineFit, place: int, partners: np.ndarray | None, residuals: np.ndarray, window: int
) -> _Candidates:
    """Return the features of the member at `place`, and its best products with any `partners`."""
    columns, count = fit.columns, len(fit.columns.lags)
    features = [fit.selection.terms[place * count : (place + 1) * count]]
    prior = [columns.prior * (1 - _PRODUCT_SHARE)]
    lags, is_vague = [columns.lags], [columns.is_vague]
    if partners is not None:
        products, _, product_lags = fit.best_products(np.array([place]), partners, residuals)
        searched = len(partners) * fit.levels.shape[1] ** 2  # the best pay for all that were tried
        features.append(products * fit.selection.root)
        prior.append(np.full(len(products), _PRODUCT_SHARE / searched))
        lags.append(product_lags[:, 0])
        is_vague.append(np.zeros(len(products), bool))
    shortest_lag = 0 if fit.members[place] in fit.response.present else 1
    return _Candidates(
        np.concatenate(features),
        np.concatenate(prior),
        np.concatenate(lags).clip(shortest_lag),
        np.concatenate(is_vague),
        min(window, columns.longest) + 1,
    )


def _test(
    candidates: _Candidates, basis: np.ndarray, residuals: np.ndarray, floor: float
) -> Evidence:
    """Return the evidence that any candidate goes with the `residuals` of a fit on `basis`.

    Each feature is tested alone, and the window as a whole. Simes's rule joins the p-values.
    `floor` is a squared error that counts as a perfect fit.
    """
    # Keep of each feature only what the fit does not have already.
    features, rows = candidates.features, len(residuals)
    features /= np.sqrt(np.vecdot(features, features))[:, None] + 1e-15
    features = partial_out(features, basis)
    power = np.vecdot(features, features)
    is_new = power > NEGLIGIBLE

    # The lag is that of the feature with the greatest posterior probability.
    squared_error = residuals @ residuals + floor
    gains = (features @ residuals) ** 2 * is_new / (power + NEGLIGIBLE) / squared_error
    gains = gains.clip(0, 1 - NEGLIGIBLE)
    likelihood_ratios = -rows * np.log1p(-gains) * ~candidates.is_vague
    best = np.argmax(likelihood_ratios + 2 * np.log(candidates.prior))

    # Clip both sides, so that one large event cannot drown the evidence of all others.
    limits = _CLIP * np.sqrt(np.append(power, squared_error) / rows, dtype=np.float32)[:, None]
    features.clip(-limits[:-1], limits[:-1], out=features)
    residuals = partial_out(residuals.clip(-limits[-1], limits[-1]), basis)

    alone = np.where(is_new, _single_p_values(features, residuals, floor), 1)
    window = features[: candidates.window][is_new[: candidates.window]]
    together = _joint_p_value(orthonormal(window), residuals, floor)
    weights = np.append(candidates.prior * (1 - _WINDOW_SHARE), _WINDOW_SHARE)
    p_value = weighted_simes(np.append(alone, together), weights)
    return Evidence(p_value, int(candidates.lags[best]), gains.max())


def _single_p_values(features: np.ndarray, residuals: np.ndarray, floor: float) -> np.ndarray:
    """Return each feature's p-value, from (Σ s)² / Σ s², where s are its `_block_sums`."""
    sums = _block_sums(features, residuals, floor)
    variances = np.vecdot(sums, sums) + floor / len(residuals)
    chi_squared = _squared_totals(sums, features) / variances
    return _gamma_tail(np.full(len(sums), 0.5), chi_squared / 2)


def _joint_p_value(features: np.ndarray, residuals: np.ndarray, floor: float) -> float:
    """Return one p-value for some orthonormal features, from the sum of their squared scores.

    That sum is held against the gamma law with its mean and its variance (Satterthwaite, 1946).
    """
    if not len(features):
        return 1.0
    sums = _block_sums(features, residuals, floor)
    covariance = sums @ sums.T + floor / len(residuals) * np.eye(len(sums))
    mean = covariance.trace()
    variance = 2 * np.sum(covariance**2)
    scale = variance / mean
    statistic = _squared_totals(sums, features).sum()
    return _gamma_tail(np.array([max(0.5, mean / scale)]), np.array([statistic / scale]))[0]


def _block_sums(features: np.ndarray, residuals: np.ndarray, floor: float) -> np.ndarray:
    """Return the sum of feature × residual in each block of time. Shape (features, blocks).

    Blocks outlast the residuals' memory, so that their sums are nearly independent.
    """
    rows = len(residuals)
    memory = _BLOCK_MEMORIES * (autoregressive_time(residuals, floor) - 1)
    length = int(max(rows / _MOST_BLOCKS, 1 + memory))
    whole = rows - rows % length
    blocks = features[:, :whole].reshape(len(features), whole // length, length).transpose(1, 0, 2)
    sums = (blocks @ residuals[:whole].reshape(-1, length, 1))[..., 0].T
    remainder = features[:, whole:] @ residuals[whole:]
    return np.column_stack([sums, remainder]).astype(float)


def _squared_totals(block_sums: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Return each feature's score, squared, and discounted if the feature is slow.

    Two slow drifts agree by chance more often than their block sums show.
    """
    swings = features.shape[1] / 2 * (1 - lag_one_correlation(features, 1e-12))
    return block_sums.sum(1) ** 2 / (1 + _FEW_SWINGS / swings.clip(1))


def _gamma_tail(shapes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the chance that gamma variables of these `shapes` and of scale 1 exceed `values`."""
    return torch.special.gammaincc(torch.from_numpy(shapes), torch.from_numpy(values)).numpy()
