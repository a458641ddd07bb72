"""Bayesian ridge regression whose groups of terms find their own penalties, or drop out.

This is automatic relevance determination (MacKay, 1992; Tipping, 2001).
"""

from typing import NamedTuple

import numpy as np

from dualflow.stats.ridge import NormalEquations

ROUNDS = 12
THRIFT = 1.0  # degrees of freedom that a group is charged; a lone term then needs t² > 5.8
IDLE = 0.02  # a group that uses fewer degrees of freedom is dropped
LEAST_NOISE = 1e-10


class Posterior(NamedTuple):
    """The terms that were `kept`, and their `prior` variances, `mean` and `covariance`."""

    kept: np.ndarray
    prior: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray
    noise: float


def relevance_fit(
    equations: NormalEquations, total: float, rows: float, groups: np.ndarray, prior: np.ndarray
) -> Posterior:
    """Fit one output, whose sum of squares over `rows` rows is `total`.

    `groups` numbers each term's group, and `prior` is its variance to begin with. The terms of
    group 0 keep theirs.
    """
    gram, moment = equations.gram.numpy(), equations.moment.numpy()[0]
    kept, noise = np.arange(len(groups)), 0.01 * total / rows + LEAST_NOISE
    for round_ in range(ROUNDS + 1):
        covariance = np.linalg.inv(gram + np.diag(noise / prior))
        mean = covariance @ moment
        covariance *= noise
        used = (1 - covariance.diagonal() / prior).clip(0)
        left = total - mean @ (2 * moment - gram @ mean)
        noise = max(left, 0) / max(rows - used.sum(), 1) + LEAST_NOISE
        if round_ == ROUNDS:
            break
        freedom, size = (np.bincount(groups, each)[groups] for each in (used, mean**2))
        if round_:  # the first round only finds the noise
            prior = np.where(groups == 0, prior, size / (freedom + THRIFT) + 1e-20)
        if not (stay := (groups == 0) | (freedom > IDLE)).all():
            kept, groups, prior, moment = kept[stay], groups[stay], prior[stay], moment[stay]
            gram = gram[stay][:, stay]
    return Posterior(kept, prior, mean, covariance, noise)
