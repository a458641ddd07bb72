"""The tests that hold a cause against what a refit without it leaves, and their joint verdict."""

from typing import NamedTuple

import numpy as np
import torch

from dualflow.stats.stepwise import EXACT, clear, orthonormal

BLOCKS = 200
WINDOW_SHARE = 0.25  # of a test's prior weight, for the linear flow's window as a whole
INSTANT = 0.7  # a lag of 0 is named only if it beats the others even at this share of its strength
DRIFT = 6  # a probe with only this many independent swings has its variance doubled


class Evidence(NamedTuple):
    """`gain` is the share of the refit's squared error that the cause's best probe removes."""

    p_value: float
    lag: int
    gain: float
    score: float = np.nan

    def pooled(self, rise: float, weights: int) -> "Evidence":
        """With a score that adds the linear flow's `rise` in error, for dropping so many `weights`.

        Without a tie, the rise is χ² with `weights` degrees of freedom and −2 ln p has two.
        """
        return self._replace(score=(rise - 2 * np.log(self.p_value + 1e-300)) / (weights + 2))


def weigh_evidence(
    probes: np.ndarray,
    shares: np.ndarray,
    lags: np.ndarray,
    vague: np.ndarray,
    window: int,
    basis: np.ndarray,
    errors: np.ndarray,
    floor: float,
) -> Evidence:
    """Test each probe, and the first `window` together, against the `errors` of the fit `basis`.

    A probe's test is t = Σ s_b / √(Σ s_b²), where s_b sums probe × error over a block of rows.
    Blocks outlast the errors' memory, and slow probes are discounted, since two drifts agree by
    chance more often than t allows for. The joint test sums the squared numerators, and holds them
    against the gamma law of their mean and variance. Simes's rule, weighted by `shares`, joins all.
    """
    probes = clear(probes / (np.sqrt(np.vecdot(probes, probes))[:, None] + 1e-15), basis)
    rows, total, power = len(errors), errors @ errors + floor, np.vecdot(probes, probes)
    sums, squares = _block_sums(probes, errors, total)
    ratios = np.where(power > EXACT, squares, 0) / (np.vecdot(sums, sums) + floor / rows)
    gains = (sums.sum(1) ** 2 * (power > EXACT) / (power + EXACT) / total).clip(0, 1 - EXACT)

    sums, squares = _block_sums(orthonormal(probes[:window][power[:window] > EXACT]), errors, total)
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
    probes: np.ndarray, errors: np.ndarray, total: float
) -> tuple[np.ndarray, np.ndarray]:
    """(probes, blocks) sums of probe × error, and (probes,) their squared and discounted totals."""
    rows, memory = len(errors), np.clip(errors[1:] @ errors[:-1] / total, 0, 0.99)
    length = int(max(rows / BLOCKS, 1 + 6 * memory / (1 - memory)))
    whole = rows - rows % length
    blocks = probes[:, :whole].reshape(len(probes), whole // length, length).transpose(1, 0, 2)
    sums = (blocks @ errors[:whole].reshape(-1, length, 1))[..., 0].T
    sums = np.column_stack([sums, probes[:, whole:] @ errors[whole:]]).astype(float)
    steady = np.vecdot(probes[:, 1:], probes[:, :-1]) / (np.vecdot(probes, probes) + 1e-12)
    return sums, sums.sum(1) ** 2 / (1 + DRIFT / (rows / 2 * (1 - steady)).clip(1))
