"""One target's rival ridge regressions, and the evidence of validation rows for each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dualflow.model.linear.terms import Regression, Terms
from dualflow.stats.least_squares import NormalEquations, RidgePath
from dualflow.stats.robust import VARIANCE_FLOORS, local_variance_weights

STRENGTHS = torch.tensor([1e-4, 3e-3, 0.05, 0.25, 1, 4, 16, 64, 512], dtype=torch.float64)
USUAL_STRENGTH = 4
CORRELATED_ROWS = 8  # neighbouring validation errors count as one effective sample
PROBES = 5  # horizons at which candidates are compared


def probe_horizons(count: int) -> Tensor:
    """A few of `count` horizons, the nearest and the farthest among them."""
    return (torch.linspace(0, 1, PROBES) ** 2 * (count - 1)).round().long().unique()


class _Group:
    """Some horizons of one target that share their rows, with labels scaled to unit size.

    A first fit shows where the errors are large. It also stands in for the labels that a row lacks,
    which leaves least squares unchanged at convergence (Healy and Westmacott, 1956).
    """

    def __init__(self, whole: Regression, horizons: Tensor) -> None:
        data = whole.of_horizons(horizons)
        self.horizons, self.x, self.calm, self.missing = horizons, data.x, data.calm, data.y.isnan()
        self.share = 1 - self.missing.float().mean(1, keepdim=True)
        self.y = data.y.nan_to_num(0.0)
        weights = self.weights(self.y, VARIANCE_FLOORS[0])
        self.size = self.mean_square(self.y, weights).sqrt()
        self.y /= self.size.clamp(min=1e-30)
        self.first = NormalEquations.of(self.x, self.y, weights)
        lacking = float(self.missing.float().mean())  # what a refill leaves of the last one's bias
        for refill in range(int(np.log(0.01) / np.log(lacking + 1e-9)) + 1):
            if refill:
                self.first = self.first._replace(moment=(self.y * weights @ self.x.T).double())
            fit = self.first.solve(USUAL_STRENGTH).float() @ self.x
            self.y = torch.where(self.missing, fit, self.y)
        self.errors = self.y - fit
        self.noise = self.mean_square(self.errors, weights).double() + 1e-8

    def weights(self, errors: Tensor, floor: float) -> Tensor:
        """(1, samples) of mean 1, for `errors` (horizons, samples) that are zero where missing."""
        size = errors.abs()
        gain = self.share / size.mean(1, keepdim=True).clamp(min=1e-30)
        weights = local_variance_weights(gain.T @ size / (~self.missing).sum(0), floor) * self.calm
        return weights / weights.mean().clamp(min=1e-12)

    def mean_square(self, errors: Tensor, weights: Tensor) -> Tensor:
        return (errors.square() @ weights.T / (self.share * weights.shape[1])).nan_to_num(0.0)


class Target:
    """A target's rows: all horizons together, unless labels are so sparse that few share a row."""

    def __init__(self, terms: Terms, train: Regression, val: Regression, steps: Tensor) -> None:
        self.terms, self.val, self.steps = terms, val, steps
        known, every = ~train.y.isnan(), torch.arange(len(steps))
        together = known.sum() > known.any(0).sum() * len(known) / 2
        groups = [every] if together else every[known.any(1)].split(1)
        self.groups = [_Group(train, horizons) for horizons in groups if len(horizons)]


@dataclass
class _Family:
    """The candidates of one row weighting and prior, by strength and centre."""

    path: RidgePath
    centres: Tensor
    moments: Tensor
    noise: Tensor

    def fits(self, horizons: Tensor) -> Tensor:
        """(horizons, candidates, terms)."""
        penalty = STRENGTHS[:, None, None] * self.noise[horizons, None, None]
        pull = self.path.solve(self.moments[horizons, None], penalty)
        return (self.centres[horizons, None] + pull).flatten(1, 2)

    def blend(self, shares: Tensor) -> Tensor:
        """(horizons, terms) the candidates' sum, weighted by `shares` (horizons, candidates)."""
        shares = shares.unflatten(1, (len(STRENGTHS), 2))
        gains = shares.mT @ (1 / (self.path.eigenvalues + STRENGTHS[:, None] * self.noise[:, None]))
        pull = (self.moments @ self.path.axes * gains).sum(1) @ self.path.axes.T
        return pull + (shares.sum(1)[..., None] * self.centres).sum(1)


class Candidates:
    """`log_errors` and `evidence` are (horizons, families, candidates of a family).

    Args:
        pooled: (horizons, pooled) the coefficients that suit all targets alike.
        families: each is a floor of the row weights, and the place of a prior in `Terms.widths`.
    """

    def __init__(self, target: Target, pooled: Tensor, families: Sequence[tuple[float, int]]):
        self.terms, self.groups, widths = target.terms, [], target.terms.widths()
        shape = len(target.steps), len(families), 2 * len(STRENGTHS)
        self.log_errors = torch.full(shape, torch.nan, dtype=torch.float64)
        for group in target.groups:
            centre, fitted = pooled[group.horizons] @ self.terms.pooling().T, []
            for floor in dict.fromkeys(floor for floor, _ in families):
                weights = group.weights(group.errors, floor)
                equations = NormalEquations.of(group.x, group.y, weights)
                noise = group.mean_square(group.errors, weights).double() + 1e-8
                for width in (widths[at] for other, at in families if other == floor):
                    centres = torch.stack([0 * centre, centre * (width > 0)], 1)
                    moments = equations.moment[:, None] - centres @ equations.gram
                    fitted.append(_Family(equations.path(width), centres, moments, noise))
            self.groups.append((group.horizons, group.size, fitted))
            self.log_errors[group.horizons] = _log_errors(group, fitted, target.val).view(
                -1, *shape[1:]
            )
        labels = (~target.val.y.isnan()).sum(1)
        effective_samples = labels / target.steps.clamp(min=CORRELATED_ROWS)
        logs = (self.log_errors + self.log_errors.nanmean(0)) / 2
        self.evidence = (-effective_samples[:, None, None] * logs).nan_to_num(0.0)

    def shares(self, common: Tensor) -> Tensor:
        """Each candidate's weight, given the evidence that is `common` to the targets as well."""
        return (self.evidence + common).flatten(1).softmax(1).view_as(common)

    def weights(self, common: Tensor) -> list[Tensor]:
        """The weighted mean of the candidates, as `Terms.weights`."""
        shares = self.shares(common)
        found = torch.zeros(len(shares), sum(self.terms.sizes), dtype=torch.float64)
        for horizons, size, families in self.groups:
            for family, share in zip(families, shares[horizons].unbind(1), strict=True):
                found[horizons] += size * family.blend(share)
        return [part.float() for part in self.terms.weights(found)]


def _log_errors(group: _Group, families: list[_Family], val: Regression) -> Tensor:
    """(horizons, candidates) validation errors at a few horizons, and lines between them."""
    count = len(group.horizons)
    probes = probe_horizons(count)
    fits = torch.cat([family.fits(probes) for family in families], 1) * group.size[probes, None]
    y = val.y[group.horizons[probes], None]
    known = (~y.isnan()).float()
    squares = (fits.float() @ val.x).sub_(y.nan_to_num(0.0)).square_() @ known.mT
    logs = (squares[..., 0].double() / known.sum(2) + 1e-12).log()
    lines = [np.interp(range(count), probes, row) for row in np.eye(len(probes))]
    return torch.from_numpy(np.array(lines)).T @ logs
