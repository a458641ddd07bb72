"""One target's rival ridge regressions, averaged by the evidence of validation rows.

A *family* of candidates has one row weighting and one prior. Within it, the candidates differ in
the prior's strength and in its centre: zero, or the coefficients that suit all targets alike.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dualflow.model.linear.terms import Regression, Terms
from dualflow.stats.effective_samples import overlapping_samples
from dualflow.stats.least_squares import NormalEquations, RidgePath
from dualflow.stats.robust import VARIANCE_FLOORS, local_variance_weights

# Factors on the prior's precision, from next to none to so much that only the centre is left.
_STRENGTHS = torch.tensor([1e-4, 3e-3, 0.05, 0.25, 1, 4, 16, 64, 512], dtype=torch.float64)
USUAL_STRENGTH = 4  # for the first fits, before validation rows have chosen
_CENTRES = 2

_LEAST_OVERLAP = 8  # even errors one step ahead come in spells, so so many count as one
_PROBES = 5  # horizons at which candidates are compared; their ranking changes slowly between
_BIAS_LEFT = 0.01  # the share of the first fit's bias at which refilling missing labels stops
_LEAST_NOISE = 1e-8


def probe_horizons(count: int) -> Tensor:
    """Return the positions of a few of `count` horizons: both ends, and more near than far."""
    return (torch.linspace(0, 1, _PROBES) ** 2 * (count - 1)).round().long().unique()


class HorizonGroup:
    """Some horizons of one target that are fitted on the same rows, and so share a Gram matrix.

    A first fit shows where the errors are large. It also stands in for the labels that a row lacks,
    which leaves least squares unchanged at convergence (Healy and Westmacott, 1956).

    Attributes:
        y: (horizons, samples) the labels over their `size`, with the missing ones filled in.
        first_equations, errors, noise: the first fit's normal equations, errors and mean square.
    """

    def __init__(self, whole: Regression, horizons: Tensor) -> None:
        regression = whole.of_horizons(horizons)
        self.horizons = horizons
        self.x = regression.x
        self.leverage_weights = regression.leverage_weights
        self.missing = regression.y.isnan()
        self.share_known = 1 - self.missing.float().mean(1, keepdim=True)

        self.y = regression.y.nan_to_num(0.0)
        weights = self.row_weights(self.y, VARIANCE_FLOORS[0])
        self.size = self.mean_square(self.y, weights).sqrt()
        self.y /= self.size.clamp(min=1e-30)

        # Each refill leaves as large a share of the last one's bias as labels are missing.
        share_missing = float(self.missing.float().mean())
        refills = int(np.log(_BIAS_LEFT) / np.log(share_missing + 1e-9))
        equations = NormalEquations.of(self.x, self.y, weights)
        for done in range(refills + 1):
            if done:
                equations = equations._replace(moment=(self.y * weights @ self.x.T).double())
            fitted = equations.solve(USUAL_STRENGTH).float() @ self.x
            self.y = torch.where(self.missing, fitted, self.y)
        self.first_equations = equations
        self.errors = self.y - fitted
        self.noise = self.mean_square(self.errors, weights).double() + _LEAST_NOISE

    def row_weights(self, errors: Tensor, floor: float) -> Tensor:
        """Return a weight per sample for all horizons, less in stormy periods: (1, samples).

        `errors` (horizons, samples) are zero where a label is missing. The weights average 1.
        """
        sizes = errors.abs()
        per_usual_size = self.share_known / sizes.mean(1, keepdim=True).clamp(min=1e-30)
        mean_sizes = per_usual_size.T @ sizes / (~self.missing).sum(0)
        weights = local_variance_weights(mean_sizes, floor) * self.leverage_weights
        return weights / weights.mean().clamp(min=1e-12)

    def mean_square(self, errors: Tensor, weights: Tensor) -> Tensor:
        """Return the weighted mean square of each horizon's known `errors`. Shape (horizons, 1)."""
        known = self.share_known * weights.shape[1]
        return (errors.square() @ weights.T / known).nan_to_num(0.0)


class Target:
    """A target's `terms`, its validation samples, and its training samples in `groups`.

    All horizons form one group, unless labels are so sparse that most would have to be filled in.
    """

    def __init__(self, terms: Terms, train: Regression, val: Regression, steps: Tensor) -> None:
        self.terms, self.val, self.steps = terms, val, steps
        known = ~train.y.isnan()
        horizons = torch.arange(len(steps))
        labels_if_together = known.any(0).sum() * len(steps)
        if known.sum() > labels_if_together / 2:
            self.groups = [HorizonGroup(train, horizons)]
        else:
            self.groups = [HorizonGroup(train, horizon[None]) for horizon in horizons[known.any(1)]]


class FamilyKey(NamedTuple):
    """The `floor` of a family's row weights, and its `prior`'s place in `Terms.rival_priors`."""

    floor: float
    prior: int


@dataclass
class _Family:
    """The candidates of one family for one group of horizons.

    Attributes:
        centres: (horizons, centres, terms) where the prior draws the coefficients.
        moments: likewise, the normal equations' right side for the departure from each centre.
        noise: (horizons, 1) the weighted mean square of the first fit's errors.
    """

    path: RidgePath
    centres: Tensor
    moments: Tensor
    noise: Tensor

    def coefficients(self, horizons: Tensor) -> Tensor:
        """Return every candidate's at these horizons. Shape (horizons, candidates, terms)."""
        penalty = _STRENGTHS[:, None, None] * self.noise[horizons, None, None]
        departures = self.path.solve(self.moments[horizons, None], penalty)
        return (self.centres[horizons, None] + departures).flatten(1, 2)

    def weighted_sum(self, shares: Tensor) -> Tensor:
        """Return the candidates' coefficients, summed with `shares` (horizons, candidates).

        The sum is taken along the ridge path's axes, where a penalty is only a factor, so that no
        candidate is ever formed. Shape (horizons, terms).
        """
        shares = shares.unflatten(1, (len(_STRENGTHS), _CENTRES))
        factors = 1 / (self.path.eigenvalues + _STRENGTHS[:, None] * self.noise[:, None])
        along_axes = (self.moments @ self.path.axes * (shares.mT @ factors)).sum(1)
        centre = (shares.sum(1)[..., None] * self.centres).sum(1)
        return along_axes @ self.path.axes.T + centre


class Candidates:
    """All of one target's candidates in the given `families`, and how well each does.

    `common` (horizons, coefficients) are the coefficients that suit all targets alike.

    Attributes:
        log_errors: (horizons, families, candidates) the log of the validation mean squared error.
        evidence: likewise, the log of the weight that this target's validation rows give each.
    """

    def __init__(self, target: Target, common: Tensor, families: Sequence[FamilyKey]) -> None:
        self.terms = target.terms
        self.groups = []
        shape = len(families), _CENTRES * len(_STRENGTHS)
        self.log_errors = torch.full((len(target.steps), *shape), torch.nan, dtype=torch.float64)
        for group in target.groups:
            centre = common[group.horizons] @ self.terms.pooling().T
            fitted = _fit_families(group, families, self.terms.rival_priors(), centre)
            self.groups.append((group.horizons, group.size, fitted))
            self.log_errors[group.horizons] = _log_errors(group, fitted, target.val).view(
                -1, *shape
            )

        labels = (~target.val.y.isnan()).sum(1)
        samples = overlapping_samples(labels, target.steps, _LEAST_OVERLAP)
        self.evidence = (-samples[:, None, None] * self.log_errors).nan_to_num(0.0)

    def shares(self, shared_evidence: Tensor) -> Tensor:
        """Return each candidate's weight, given also the evidence of other targets.

        Both are shaped like `evidence`. The weights sum to 1 at each horizon.
        """
        evidence = self.evidence + shared_evidence
        return evidence.flatten(1).softmax(1).view_as(evidence)

    def weights(self, shared_evidence: Tensor) -> list[Tensor]:
        """Return the mean of the candidates, weighted by their `shares`, as `Terms.weights`."""
        shares = self.shares(shared_evidence)
        coefficients = torch.zeros(len(shares), sum(self.terms.sizes), dtype=torch.float64)
        for horizons, label_size, families in self.groups:
            for family, its_shares in zip(families, shares[horizons].unbind(1), strict=True):
                coefficients[horizons] += label_size * family.weighted_sum(its_shares)
        return [part.float() for part in self.terms.weights(coefficients)]


def _fit_families(
    group: HorizonGroup, families: Sequence[FamilyKey], priors: list[Tensor], centre: Tensor
) -> list[_Family]:
    """Return each family's fit. Those with the same row weights share their normal equations."""
    centres = torch.stack([torch.zeros_like(centre), centre], 1)
    fitted = []
    for floor in dict.fromkeys(family.floor for family in families):
        weights = group.row_weights(group.errors, floor)
        equations = NormalEquations.of(group.x, group.y, weights)
        moments = equations.moment[:, None] - centres @ equations.gram
        noise = group.mean_square(group.errors, weights).double() + _LEAST_NOISE
        for family in families:
            if family.floor == floor:
                fitted.append(
                    _Family(equations.path(priors[family.prior]), centres, moments, noise)
                )
    return fitted


def _log_errors(group: HorizonGroup, families: list[_Family], val: Regression) -> Tensor:
    """Return each candidate's log validation mean squared error: (horizons, candidates).

    It is measured at a few horizons and interpolated between them, to save time.
    """
    count = len(group.horizons)
    probes = probe_horizons(count)
    coefficients = torch.cat([family.coefficients(probes) for family in families], 1)
    forecasts = (coefficients * group.size[probes, None]).float() @ val.x
    y = val.y[group.horizons[probes], None]
    known = (~y.isnan()).float()
    squares = forecasts.sub_(y.nan_to_num(0.0)).square_() @ known.mT
    logs = (squares[..., 0].double() / known.sum(2) + 1e-12).log()

    interpolation = [np.interp(range(count), probes, unit) for unit in np.eye(len(probes))]
    return torch.from_numpy(np.array(interpolation)).T @ logs
