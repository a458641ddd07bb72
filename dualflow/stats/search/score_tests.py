"""Does a cause tell anything about an effect that its own past and its other causes do not?

The effect is refitted without the cause. What that leaves is held against each feature of the
cause, with errors summed in blocks of time.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from dualflow.errors import DualFlowError
from dualflow.stats.least_squares import NEGLIGIBLE, orthonormal, partial_out
from dualflow.stats.search.spline_fit import SplineFit

BLOCKS = 200
WINDOW_SHARE = 0.25  # of a test's prior weight, for the linear flow's window as a whole
INSTANT = 0.7  # a lag of 0 is named only if it beats the others even at this share of its strength
PRODUCT_SHARE = 0.2  # of a test's prior weight, for the cause's products with other inputs
LEAST_GAIN = 0.01  # the share of the squared error that a cause must remove to earn a new edge
DISMISSED = 0.01  # the p-value above which a cause is left out of later refits
BOUND = 3.0  # times their root mean square, where features and errors are clipped
DRIFT = 6  # a feature with only this many independent swings has its variance doubled


class Evidence(NamedTuple):
    """`gain` is the share of the refit's squared error that the cause's best feature removes."""

    p_value: float
    lag: int
    gain: float
    score: float = np.nan

    def pooled(self, rise: float, weights: int) -> "Evidence":
        """With a score that adds the linear flow's `rise` in error, for dropping so many `weights`.

        Without a tie, the rise is χ² with `weights` degrees of freedom and −2 ln p has two.
        """
        return self._replace(score=(rise - 2 * np.log(self.p_value + 1e-300)) / (weights + 2))


def eliminate(fit: SplineFit, given: Sequence[int], window: int) -> dict[int, Evidence]:
    """Test the `given` inputs and all others that the fit reads, dropping the weak in turn.

    Of two that say the same, the later is credited. So the weakest go first, and the given last.
    """
    used = fit.used()[::-1]
    order = [cause for cause in used if cause not in given]
    order += [cause for cause in given if cause not in used] + [c for c in used if c in given]
    found, columns, selection, chosen = {}, fit.columns, fit.selection, fit.chosen
    standing, count = np.isin(fit.members, [fit.members[0], *order]), len(columns.lags)
    for cause in order:
        at = fit.members.index(cause)
        standing[at] = False
        needed = at in fit.owners[chosen]
        without = fit.select(standing, chosen) if needed else chosen
        basis = selection.basis(without)
        errors, partners = partial_out(selection.y, basis), fit.leading(standing)
        products, lags = selection.terms[:0], np.zeros(0, int)
        if needed or at not in fit.factors:  # or else the fit has turned its products down
            products, _, both = fit.products(np.array([at]), partners, errors)
            lags = both[:, 0]
        share = PRODUCT_SHARE / len(partners) / fit.levels.shape[1] ** 2
        features = [selection.terms[at * count : (at + 1) * count], products * selection.root]
        found[cause] = score_tests(
            np.concatenate(features),
            np.concatenate([columns.prior * (1 - PRODUCT_SHARE), np.full(len(lags), share)]),
            np.concatenate([columns.lags, lags]).clip(int(cause not in fit.response.present)),
            np.concatenate([columns.vague, np.zeros(len(lags), bool)]),
            min(window, columns.longest) + 1,
            basis,
            errors,
            selection.floor,
        )
        standing[at] = found[cause].p_value <= DISMISSED
        chosen = chosen if standing[at] else without
    return found


def require_rate(fdr: float) -> None:
    if not 0 < fdr < 1:
        raise DualFlowError(f"The false-discovery rate is {fdr}. Give one between 0 and 1.")


def benjamini_hochberg(p_values: np.ndarray, tests: int, fdr: float) -> float:
    """The largest p-value that counts as a discovery, given the smallest of so many `tests`."""
    ordered = np.sort(p_values)
    return ordered[ordered * tests <= fdr * np.arange(1, len(ordered) + 1)].max(initial=0)


def score_tests(
    features: np.ndarray,
    shares: np.ndarray,
    lags: np.ndarray,
    vague: np.ndarray,
    window: int,
    basis: np.ndarray,
    errors: np.ndarray,
    floor: float,
) -> Evidence:
    """Test each feature, and the first `window` together, against the `errors` of the fit `basis`.

    A feature's test is t = Σ s_b / √(Σ s_b²), where s_b sums feature × error over a block of rows.
    Both are clipped first, so that one large event cannot drown the evidence of all others.
    Blocks outlast the errors' memory, and slow features are discounted, since two drifts agree by
    chance more often than t allows for. The joint test sums the squared numerators, and holds them
    against the gamma law of their mean and variance. Simes's rule, weighted by `shares`, joins all.
    """
    features /= np.sqrt(np.vecdot(features, features))[:, None] + 1e-15
    features -= features @ basis.T @ basis
    rows, total, power = len(errors), errors @ errors + floor, np.vecdot(features, features)
    gains = ((features @ errors) ** 2 * (power > NEGLIGIBLE) / (power + NEGLIGIBLE) / total).clip(
        0, 1 - NEGLIGIBLE
    )
    limits = BOUND * np.sqrt(np.append(power, total) / rows, dtype=np.float32)[:, None]
    features.clip(-limits[:-1], limits[:-1], out=features)
    errors = partial_out(errors.clip(-limits[-1], limits[-1]), basis)
    total = errors @ errors + floor
    sums, squares = _block_sums(features, errors, total)
    ratios = np.where(power > NEGLIGIBLE, squares, 0) / (np.vecdot(sums, sums) + floor / rows)

    sums, squares = _block_sums(
        orthonormal(features[:window][power[:window] > NEGLIGIBLE]), errors, total
    )
    spread = sums @ sums.T + floor / rows * np.eye(len(sums))
    scale = 2 * np.sum(spread**2) / spread.trace() if len(sums) else 1
    shapes = np.append(np.full(len(ratios), 0.5), max(0.5, spread.trace() / scale))
    p_values = torch.special.gammaincc(
        torch.from_numpy(shapes), torch.from_numpy(np.append(ratios / 2, squares.sum() / scale))
    ).numpy()
    order, prior = np.argsort(p_values), np.append(shares * (1 - WINDOW_SHARE), WINDOW_SHARE)
    p_value = min(1, np.min(p_values[order] / prior[order].cumsum()))

    merit = -rows * np.log1p(-gains) * np.where(lags == 0, INSTANT, ~vague) + 2 * np.log(shares)
    return Evidence(p_value, int(lags[np.argmax(merit)]), gains.max())


def _block_sums(
    features: np.ndarray, errors: np.ndarray, total: float
) -> tuple[np.ndarray, np.ndarray]:
    """(features, blocks) sums of feature × error, and their totals, squared and discounted."""
    rows, memory = len(errors), np.clip(errors[1:] @ errors[:-1] / total, 0, 0.99)
    length = int(max(rows / BLOCKS, 1 + 6 * memory / (1 - memory)))
    whole = rows - rows % length
    blocks = features[:, :whole].reshape(len(features), whole // length, length).transpose(1, 0, 2)
    sums = (blocks @ errors[:whole].reshape(-1, length, 1))[..., 0].T
    sums = np.column_stack([sums, features[:, whole:] @ errors[whole:]]).astype(float)
    steady = np.vecdot(features[:, 1:], features[:, :-1]) / (np.vecdot(features, features) + 1e-12)
    return sums, sums.sum(1) ** 2 / (1 + DRIFT / (rows / 2 * (1 - steady)).clip(1))
