"""Gaussian-process regression of a model's recent errors (Rasmussen and Williams, 2006).

Two errors are alike if they are close in time, and more so if the plant was in a like state.
"""

from typing import NamedTuple

import torch
from torch import Tensor

# The centres of the kernel's log-normal priors. The data moves each by marginal likelihood.
# Variances, as shares of the errors' own: a quick offset, a slow one, a gain, a state's, noise.
_VARIANCES = (0.3, 0.3, 0.1, 0.2, 0.1)
_TIMES = (2.0, 50.0, 100.0, 100.0)  # over which the first four fade, in gaps between labels
_STATE_REACH = 2.0  # the mean squared distance of two unrelated standardised states
_PRIOR_WIDTH = 1.5  # in logarithms: a factor of about 20 either way is plausible

_NUGGET = 1e-3  # the least noise, as a share of all variance, so that Cholesky succeeds
_OUTLIER = 5.0  # standard deviations from what was expected, beyond which an error counts for less
_RECENT_LABELS = 4.0  # whose innovations rescale the variance, as in a Student-t process
_IGNORED = 1e12  # the noise variance of a label that is missing

# Rprop (Riedmiller and Braun, 1993), with the paper's factors and steps in logarithms.
_RPROP_STEPS, _FIRST_STEP, _LONGEST_STEP = 25, 0.4, 1.0
_SLOW_DOWN, _SPEED_UP = 0.5, 1.2


class Points(NamedTuple):
    """`time` and the model's `estimate` are (..., points); the `state` is (..., points, inputs)."""

    time: Tensor
    estimate: Tensor
    state: Tensor

    def at(self, places: Tensor) -> "Points":
        return Points(*(part[places] for part in self))


class Kernel(NamedTuple):
    """The covariance of errors. Its parameters are those of the priors above."""

    variances: Tensor
    times: Tensor
    reach: Tensor

    @classmethod
    @torch.enable_grad()
    def fit(cls, points: Points, errors: Tensor) -> "Kernel":
        """Return the most probable kernel for `errors` (independent blocks, points)."""
        error_variance = errors.square().mean().clamp(min=1e-10)
        prior_logs = torch.tensor([*_VARIANCES, *_TIMES, _STATE_REACH], dtype=torch.float64).log()
        prior_logs[: len(_VARIANCES)] += error_variance.log()

        logs = prior_logs.clone().requires_grad_()
        step = torch.full_like(prior_logs, _FIRST_STEP)
        last_direction = torch.zeros_like(prior_logs)
        for _ in range(_RPROP_STEPS):
            kernel = cls(*logs.exp().split([len(_VARIANCES), len(_TIMES), 1]))
            cholesky = torch.linalg.cholesky(kernel.among(points))
            misfit = _whitened(cholesky, errors).square().sum()
            misfit = misfit + ((logs - prior_logs) / _PRIOR_WIDTH).square().sum()
            loss = misfit / 2 + _diagonal(cholesky).log().sum()

            [gradient] = torch.autograd.grad(loss, logs)
            step *= torch.where(gradient * last_direction < 0, _SLOW_DOWN, _SPEED_UP)
            last_direction = gradient.sign()
            logs.data -= last_direction * step.clamp_(max=_LONGEST_STEP)
        return cls(*(part.detach() for part in kernel))

    def between(self, first: Points, second: Points) -> Tensor:
        """Return the covariance of two sets of points, without noise: (..., first, second)."""
        time_apart = (first.time[..., None] - second.time[..., None, :]).abs()
        quick, slow, gain, local = (time_apart / -time for time in self.times)
        a, b = first.state, second.state
        squares = a.square().sum(-1)[..., None] + b.square().sum(-1)[..., None, :]
        state_apart = (squares - 2 * a @ b.mT) / (a.shape[-1] * self.reach)
        terms = [
            quick.exp(),
            slow.exp(),
            gain.exp() * first.estimate[..., None] * second.estimate[..., None, :],
            (local - state_apart).exp(),
        ]
        return torch.stack(terms, -1) @ self.variances[:-1]

    def among(self, points: Points) -> Tensor:
        """Return the covariance of the errors at these points, noise included."""
        return self.between(points, points) + self.noise * torch.eye(points.time.shape[-1])

    @property
    def noise(self) -> Tensor:
        return self.variances[-1] + _NUGGET * self.variances.sum()

    def posterior(
        self, seen: Points, errors: Tensor, new: Points, group: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the mean and the variance of the error at each `new` point.

        Args:
            seen, errors: (groups, points) in time order. A NaN error is left out.
            group: for each new point, the group whose errors it may know.
        """
        known = ~errors.isnan()
        covariance = self.among(seen)
        _diagonal(covariance).masked_fill_(~known, _IGNORED)
        cholesky, innovations = _without_outliers(covariance, errors.nan_to_num(0.0))

        new = Points(*(part[:, None] for part in new))
        weights = _whitened(cholesky[group], self.between(new, seen.at(group))[:, 0])
        mean = (weights * innovations[group]).sum(1)
        variance = self.between(new, new)[:, 0, 0] + self.noise - weights.square().sum(1)
        return mean, _recent_variance(innovations, known)[group] * variance


def _without_outliers(covariance: Tensor, errors: Tensor) -> tuple[Tensor, Tensor]:
    """Return the Cholesky factor and the standardised innovations, with outliers taken for noise.

    An error that the earlier ones make absurd gets more noise, until later ones bear it out. Those
    just after an outlier look wild as well, so the first of each run is dealt with before the rest.
    """
    cholesky = torch.linalg.cholesky(covariance)
    innovations = _whitened(cholesky, errors)
    for first_of_run_only in (True, False):
        excess = ((innovations / _OUTLIER).square() - 1).clamp(min=0)
        extra_noise = excess * _diagonal(cholesky).square()
        if first_of_run_only:
            extra_noise[:, 1:] *= ~(extra_noise[:, :-1] > 0)
        changed = extra_noise.any(1)
        if changed.any():
            _diagonal(covariance).add_(extra_noise)
            cholesky[changed] = torch.linalg.cholesky(covariance[changed])
            innovations = _whitened(cholesky, errors)
    return cholesky, innovations


def _recent_variance(innovations: Tensor, known: Tensor) -> Tensor:
    """Return each group's mean squared innovation of late, drawn toward the expected 1."""
    age = torch.arange(known.shape[1] - 1, -1, -1)
    weights = known * age.div(-_RECENT_LABELS).exp()
    squares = (weights * innovations.square().clamp(max=_OUTLIER**2)).sum(1)
    prior_weight = _RECENT_LABELS / 2
    return (squares + prior_weight) / (weights.sum(1) + prior_weight)


def _whitened(cholesky: Tensor, values: Tensor) -> Tensor:
    """Return `values` as independent variables of variance 1, given their covariance's factor."""
    return torch.linalg.solve_triangular(cholesky, values[..., None], upper=False)[..., 0]


def _diagonal(matrices: Tensor) -> Tensor:
    return matrices.diagonal(dim1=-2, dim2=-1)
