"""Gaussian-process regression of a model's recent errors (Rasmussen and Williams, 2006).

Two errors are alike if they are close in time, and more so if the plant was in a like state.
"""

from typing import NamedTuple

import torch
from torch import Tensor

# Variances are shares of the errors' own, times are in gaps between labels, and the reach is a
# mean square of standardised readings. Each is the centre of a log-normal prior.
VARIANCES = 0.3, 0.3, 0.1, 0.2, 0.1  # a quick offset, a slow one, a gain, a state's offset, noise
TIMES, REACH, PRIOR_WIDTH = (2.0, 50.0, 100.0, 100.0), 2.0, 1.5
NUGGET = 1e-3  # the least noise, as a share of all variance
OUTLIER = 5.0  # standard deviations from what was expected, beyond which an error counts for less
RECENT = 4.0  # labels whose surprises rescale the variance, as in a Student-t process
STEPS = 25


class Points(NamedTuple):
    """`time` and the model's `estimate` are (..., points); the `state` is (..., points, inputs)."""

    time: Tensor
    estimate: Tensor
    state: Tensor

    def at(self, places: Tensor) -> "Points":
        return Points(*(part[places] for part in self))


class Kernel(NamedTuple):
    """The covariance of errors, with parameters as in `VARIANCES`, `TIMES` and `REACH`."""

    variances: Tensor
    times: Tensor
    reach: Tensor

    @classmethod
    @torch.enable_grad()
    def fit(cls, points: Points, errors: Tensor) -> "Kernel":
        """The likeliest kernel for `errors` (blocks, points), by Rprop (Riedmiller and Braun)."""
        size = errors.square().mean().clamp(min=1e-10)
        start = torch.tensor([*VARIANCES, *TIMES, REACH], dtype=torch.float64).log()
        start[: len(VARIANCES)] += size.log()
        logs, step, before = start.clone().requires_grad_(), torch.full_like(start, 0.4), 0 * start
        for _ in range(STEPS):
            kernel = cls(*logs.exp().split([len(VARIANCES), len(TIMES), 1]))
            root = torch.linalg.cholesky(kernel.among(points))
            misfit = _whitened(root, errors).square().sum()
            misfit = misfit + ((logs - start) / PRIOR_WIDTH).square().sum()
            [slope] = torch.autograd.grad(misfit / 2 + _diagonal(root).log().sum(), logs)
            step *= torch.where(slope * before < 0, 0.5, 1.2)
            logs.data -= (before := slope.sign()) * step.clamp_(max=1)
        return cls(*(part.detach() for part in kernel))

    def between(self, first: Points, second: Points) -> Tensor:
        """(..., first points, second points), without the noise."""
        apart = (first.time[..., None] - second.time[..., None, :]).abs()
        quick, slow, gain, local = (apart / -time for time in self.times)
        a, b = first.state, second.state
        unlike = a.square().sum(-1)[..., None] + b.square().sum(-1)[..., None, :] - 2 * a @ b.mT
        terms = [
            quick.exp(),
            slow.exp(),
            gain.exp() * first.estimate[..., None] * second.estimate[..., None, :],
            (local - unlike / (a.shape[-1] * self.reach)).exp(),
        ]
        return torch.stack(terms, -1) @ self.variances[:-1]

    def among(self, points: Points) -> Tensor:
        return self.between(points, points) + self.noise * torch.eye(points.time.shape[-1])

    @property
    def noise(self) -> Tensor:
        return self.variances[-1] + NUGGET * self.variances.sum()

    def posterior(
        self, seen: Points, errors: Tensor, new: Points, group: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The mean and variance of the error at each `new` point, from its `group` of `errors`.

        `seen` and `errors` are (groups, points) in time order; a NaN error is left out. One that
        the earlier ones make absurd is taken for noise, until later ones bear it out.
        """
        known, errors = ~errors.isnan(), errors.nan_to_num(0.0)
        covariance = self.among(seen)
        _diagonal(covariance).masked_fill_(~known, 1e12)
        root = torch.linalg.cholesky(covariance)
        surprise = _whitened(root, errors)
        for leading in (True, False):  # an outlier makes those just after it look wild as well
            excess = ((surprise / OUTLIER).square() - 1).clamp(min=0) * _diagonal(root).square()
            excess[:, 1:] *= ~((excess[:, :-1] > 0) & leading)
            if (wild := excess.any(1)).any():
                _diagonal(covariance).add_(excess)
                root[wild] = torch.linalg.cholesky(covariance[wild])
                surprise = _whitened(root, errors)
        new = Points(*(part[:, None] for part in new))
        weights = _whitened(root[group], self.between(new, seen.at(group))[:, 0])
        prior = self.between(new, new)[:, 0, 0] + self.noise
        recent = known * torch.arange(known.shape[1] - 1, -1, -1).div(-RECENT).exp()
        squares = (recent * surprise.square().clamp(max=OUTLIER**2)).sum(1)
        scale = ((squares + RECENT / 2) / (recent.sum(1) + RECENT / 2))[group]
        return (weights * surprise[group]).sum(1), scale * (prior - weights.square().sum(1))


def _whitened(root: Tensor, values: Tensor) -> Tensor:
    return torch.linalg.solve_triangular(root, values[..., None], upper=False)[..., 0]


def _diagonal(matrices: Tensor) -> Tensor:
    return matrices.diagonal(dim1=-2, dim2=-1)
