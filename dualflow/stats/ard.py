"""Bayesian ridge regression in which each group of terms finds its own penalty, or drops out.

This is automatic relevance determination (MacKay, 1992; Tipping, 2001).
"""

from typing import NamedTuple

import numpy as np

_FEWEST_ROUNDS, _MOST_ROUNDS = 3, 12  # the updates converge in a handful
_NEGLIGIBLE_FREEDOM = 0.1  # degrees of freedom that are not worth a group, or another round
_FIRST_NOISE_SHARE = 0.01  # a low guess, so that no group is dropped before the noise is known
_LEAST_NOISE = 1e-10


class Posterior(NamedTuple):
    """The terms that were `kept`, their weights' `mean` and `covariance`, and the noise."""

    kept: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray
    noise: float


def fit_ard(
    x: np.ndarray,
    y: np.ndarray,
    samples: float,
    groups: np.ndarray,
    prior: np.ndarray,
    complexity_penalty: float,
) -> Posterior:
    """Return the posterior of a fit of `y` on `x` (terms, rows), without the irrelevant groups.

    Args:
        samples: how many independent rows the weighted rows count as.
        groups: the number of each term's group. Group 0 always stays, and keeps its prior.
        prior: each weight's prior variance to begin with.
        complexity_penalty: the degrees of freedom that a group is charged beyond those it uses.
    """
    gram = x @ x.T
    moment = x @ y
    total = float(y @ y)
    kept = np.arange(len(groups))
    noise = _FIRST_NOISE_SHARE * total / samples + _LEAST_NOISE
    group_freedom = np.full(len(groups), np.inf)  # for each term, that of its whole group
    for done in range(_MOST_ROUNDS + 1):
        inverse = np.linalg.inv(gram + np.diag(noise / prior))
        mean = inverse @ moment
        covariance = inverse * noise

        # A term uses a degree of freedom as far as the data, and not the prior, decides its weight.
        freedom = (1 - covariance.diagonal() / prior).clip(0)
        squared_error = total - mean @ (2 * moment - gram @ mean)
        noise = max(squared_error, 0) / max(samples - freedom.sum(), 1) + _LEAST_NOISE
        previous = group_freedom
        group_freedom = np.bincount(groups, freedom)[groups]
        converged = np.abs(group_freedom - previous).max() < _NEGLIGIBLE_FREEDOM
        if done == _MOST_ROUNDS or (done >= _FEWEST_ROUNDS and converged):
            break

        if done:  # the first round only finds the noise
            group_power = np.bincount(groups, mean**2)[groups]
            learned = group_power / (group_freedom + complexity_penalty) + 1e-20
            prior = np.where(groups == 0, prior, learned)
        stays = (groups == 0) | (group_freedom > _NEGLIGIBLE_FREEDOM)
        if not stays.all():
            kept, groups, prior = kept[stays], groups[stays], prior[stays]
            moment, group_freedom = moment[stays], group_freedom[stays]
            gram = gram[stays][:, stays]
    return Posterior(kept, mean, covariance, noise)
