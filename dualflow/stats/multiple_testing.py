"""Controlling the share of false discoveries among many tests."""

import numpy as np

from dualflow.errors import DualFlowError


def require_rate(fdr: float) -> None:
    """Refuse a false-discovery rate that is no share."""
    if not 0 < fdr < 1:
        raise DualFlowError(f"The false-discovery rate is {fdr}. Give one between 0 and 1.")


def benjamini_hochberg(p_values: np.ndarray, tests: int, fdr: float) -> float:
    """Return the largest p-value that counts as a discovery, or 0 (Benjamini and Hochberg, 1995).

    `p_values` are the smallest of so many `tests`; the others are taken to be large.
    """
    ordered = np.sort(p_values)
    ranks = np.arange(1, len(ordered) + 1)
    return ordered[ordered * tests <= fdr * ranks].max(initial=0)


def benjamini_yekutieli(p_values: np.ndarray, tests: int, fdr: float) -> float:
    """Return the same for tests that depend on each other (Benjamini and Yekutieli, 2001)."""
    harmonic_sum = np.log(max(1, tests)) + np.euler_gamma
    return benjamini_hochberg(p_values, tests, fdr / max(1, harmonic_sum))


def weighted_simes(p_values: np.ndarray, weights: np.ndarray) -> float:
    """Return one p-value for the hypothesis that all of several hold (Simes, 1986).

    The `weights` sum to at most 1, and say where a departure is thought likeliest.
    """
    order = np.argsort(p_values)
    return min(1, np.min(p_values[order] / weights[order].cumsum()))
