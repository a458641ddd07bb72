"""Bayesian ridge regression whose groups of terms find their own penalties, or drop out.

This is automatic relevance determination (MacKay, 1992; Tipping, 2001).
"""

from typing import NamedTuple

import numpy as np

ROUNDS = 12
SETTLED = 0.1  # the largest change in a group's degrees of freedom at which the rounds stop
IDLE = 0.1  # a group that uses fewer degrees of freedom is dropped
LEAST_NOISE = 1e-10


class Posterior(NamedTuple):
    """The terms that were `kept`, their `mean` and `covariance`, and the noise's variance."""

    kept: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray
    noise: float


def relevance_fit(
    x: np.ndarray, y: np.ndarray, rows: float, groups: np.ndarray, prior: np.ndarray, thrift: float
) -> Posterior:
    """Fit `y` on `x` (terms, rows), whose weighted rows count as so many independent `rows`.

    `groups` numbers each term's group, and `prior` is its variance to begin with. The terms of
    group 0 keep theirs. Each other is charged `thrift` degrees of freedom more than it uses.
    """
    gram, moment, total = x @ x.T, x @ y, float(y @ y)
    kept, noise = np.arange(len(groups)), 0.01 * total / rows + LEAST_NOISE
    freedom = np.full(len(groups), np.inf)
    for round_ in range(ROUNDS + 1):
        covariance = np.linalg.inv(gram + np.diag(noise / prior))
        mean = covariance @ moment
        covariance *= noise
        used = (1 - covariance.diagonal() / prior).clip(0)
        left = total - mean @ (2 * moment - gram @ mean)
        noise = max(left, 0) / max(rows - used.sum(), 1) + LEAST_NOISE
        before, freedom = freedom, np.bincount(groups, used)[groups]
        if round_ == ROUNDS or (round_ > 2 and np.abs(freedom - before).max() < SETTLED):
            break
        if round_:  # the first round only finds the noise
            size = np.bincount(groups, mean**2)[groups]
            prior = np.where(groups == 0, prior, size / (freedom + thrift) + 1e-20)
        if not (stay := (groups == 0) | (freedom > IDLE)).all():
            kept, groups, prior, moment, freedom = (
                part[stay] for part in (kept, groups, prior, moment, freedom)
            )
            gram = gram[stay][:, stay]
    return Posterior(kept, mean, covariance, noise)
