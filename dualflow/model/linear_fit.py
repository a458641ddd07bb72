"""The closed-form fit of the linear flow.

Each target and horizon is a weighted ridge regression of the change from the last reading. It is
solved for many strengths, shrinking toward zero or toward the weights that suit all targets alike,
and these candidates are averaged by how well they do on validation rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from dualflow.data.series import Series
from dualflow.model.problem import Samples
from dualflow.nn.forecaster import Forecaster
from dualflow.stats.weights import FLOORS, steady_weights

MOST_SAMPLES = 32_768  # evenly spaced; more would not change a few hundred weights
STRENGTHS = torch.tensor([1e-4, 3e-3, 0.05, 0.25, 1, 4, 16, 64, 512], dtype=torch.float64)
USUAL_STRENGTH = 4
ROWS_PER_WITNESS = 8  # neighbouring validation errors are not independent evidence


@dataclass
class _Regression:
    """One target's problem. Coefficients `c` have a unit Gaussian prior; weights are `basis @ c`.

    Attributes:
        x: (edges × nfeat + 1, samples) the windows, and a row of ones.
        y: (horizons, samples) the change from the last reading, NaN where unknown.
        calm: (samples,) near 1, but small where the inputs jump wildly.
        own: (edges,) marks the self-loop.
    """

    x: Tensor
    y: Tensor
    calm: Tensor
    basis: Tensor
    own: Tensor

    def normal_equations(self, horizon: int, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The coefficients' Gram matrix and moments, and their basis scaled to the labels."""
        y = self.y[horizon]
        size = ((weights * y.square()).nansum() / weights.sum()).sqrt().nan_to_num(0.0)
        weighted, basis = self.x * weights, self.basis * size
        gram, moment = basis.T @ (weighted @ self.x.T) @ basis, weighted @ y.nan_to_num(0.0)
        return gram, basis.T @ moment, basis

    def weights(self, errors: Tensor, floor: float = FLOORS[0]) -> Tensor:
        weights = steady_weights(errors, floor) * self.calm
        return weights * (~errors.isnan()).sum() / weights.sum().clamp(min=1e-12)

    def pooling(self) -> Tensor:
        """Spreads the coefficients for self-loops, and those for the mean cause, over edges."""
        shares = torch.stack([self.own, ~self.own], 1).double()
        nfeat = (len(self.x) - 1) // len(self.own)
        spread = torch.kron(shares / shares.sum(0).clamp(min=1), torch.eye(nfeat).double())
        return torch.cat([spread, torch.zeros_like(spread[:1])])


def fit_linear(network: Forecaster, train: Samples, val: Samples, change: Tensor) -> float:
    """Set `network.linear`, and return the floor of row weights that validation rows prefer.

    `change` (nodes,) is each node's typical step, 0 if it is flat.
    """
    linear, train, val = network.linear, train.thinned(MOST_SAMPLES), val.thinned(MOST_SAMPLES)
    _, horizons, nfeat = linear.weight.shape

    # A first fit shows where the errors are large, and gives the weights that suit all targets.
    pooled_gram = USUAL_STRENGTH * torch.eye(2 * nfeat).double().repeat(horizons, 1, 1)
    pooled_moment = torch.zeros(horizons, 2 * nfeat).double()
    first_errors = torch.empty(len(linear.bias), horizons, len(train.origins))
    for k, problem in enumerate(_regressions(network, train, change)):
        pooling = problem.pooling()
        for z, y in enumerate(problem.y):
            weights = problem.weights(y)
            gram, moment, basis = problem.normal_equations(z, weights)
            prior = USUAL_STRENGTH * _variance(y, weights, y) * torch.eye(len(gram))
            errors = y - basis @ torch.linalg.solve(gram + prior, moment) @ problem.x
            noise = _variance(errors, weights, y)
            pooled_gram[z] += pooling.T @ gram @ pooling / noise
            pooled_moment[z] += pooling.T @ moment / noise
            first_errors[k, z] = errors
    pooled = torch.linalg.solve(pooled_gram, pooled_moment)

    candidates, evidence = [], []
    problems = (_regressions(network, samples, change) for samples in (train, val))
    for k, (problem, check) in enumerate(zip(*problems, strict=True)):
        fits = torch.stack(
            [_candidates(problem, z, first_errors[k, z], pooled[z]) for z in range(horizons)]
        )
        error = (fits @ check.x - check.y[:, None]).square().nanmean(2)
        witnesses = (~check.y.isnan()).sum(1, keepdim=True) / ROWS_PER_WITNESS
        candidates.append(fits)
        evidence.append((-witnesses * (error + 1e-12).log()).nan_to_num(0.0))
    own_evidence = torch.stack(evidence)
    shares = (own_evidence + own_evidence.mean(0) * min(4, len(evidence))).softmax(2)
    blended = [
        (share[:, None] @ fits)[:, 0] for share, fits in zip(shares, candidates, strict=True)
    ]
    linear.bias[:, :, 0] = torch.stack([fit[:, -1] for fit in blended])
    weight = torch.cat([fit[:, :-1] for fit in blended], 1).unflatten(1, (-1, nfeat))
    linear.weight.copy_(weight.transpose(0, 1))
    linear.weight[linear.cause == network.own[linear.effect], :, -1] += 1
    return FLOORS[int(shares.unflatten(2, (len(FLOORS), -1)).sum((0, 1, 3)).argmax())]


def _variance(errors: Tensor, weights: Tensor, y: Tensor) -> Tensor:
    """The weighted mean square of `errors`: never quite zero, so that it can divide."""
    floor = 1e-8 * y.square().nanmean().nan_to_num(0.0) + 1e-30
    return (weights * errors.square()).nanmean().nan_to_num(0.0) + floor


def _candidates(problem: _Regression, horizon: int, errors: Tensor, pooled: Tensor) -> Tensor:
    """(candidates, edges × nfeat + 1) weights: by floor, doubt in causes, strength and centre."""
    nfeat, fits = len(pooled) // 2, []
    centres = torch.outer(torch.arange(2), problem.pooling() @ pooled)
    for floor in FLOORS:
        weights = problem.weights(errors, floor).double()
        weights /= _variance(errors, weights, problem.y[horizon])
        gram, moment, basis = problem.normal_equations(horizon, weights)
        for doubt in (1, max(3, len(problem.own) - 1)):
            width = torch.ones_like(moment)
            width[:-1] = torch.where(problem.own, 1, doubt**-0.5).repeat_interleave(nfeat)
            power, axes = torch.linalg.eigh(gram * width * width[:, None])
            axes = axes * width[:, None]
            pull = (
                (moment - centres @ gram) @ axes / (power.clamp(min=0) + STRENGTHS[:, None, None])
            )
            fits.append((centres + pull @ axes.T).flatten(0, 1) @ basis.T)
    return torch.cat(fits)


def _window_basis(nfeat: int, change: Tensor) -> Tensor:
    """(edges, nfeat, nfeat): from unit-prior coefficients to weights on each edge's window.

    The prior is on the weights of the window's steps and of its last level. It expects recent
    steps to matter most, and neighbouring steps to matter alike.
    """
    age = torch.arange(nfeat, 0, -1).double()
    smooth = torch.ones(nfeat, nfeat).tril() * age**-0.5
    prior = 0.025 * torch.diag(1 / (age - 1).clamp(min=1)) + 0.01 * smooth @ smooth.T
    eye, live = torch.eye(nfeat).double(), (change > 0)[:, None, None]
    steps = eye.diff(dim=1) / change.double()[:, None, None]
    features = torch.cat([steps, eye[:, -1:].expand(len(change), -1, -1)], 2)
    return torch.where(live, features, 0) @ torch.linalg.cholesky(prior)


def _regressions(network: Forecaster, samples: Samples, change: Tensor) -> Iterator[_Regression]:
    linear = network.linear
    nfeat, labels = linear.weight.shape[2], samples.labels()
    for k, cause in enumerate(linear.cause.split(linear.effect.bincount().tolist())):
        own, nodes = cause == network.own[k], network.node[cause]
        series: Series = replace(samples.series, inputs=samples.series.inputs[:, nodes])
        windows = series.windows(samples.origins).contiguous()
        if network.present:
            windows = torch.where(own[:, None, None], windows[:, :-1], windows[:, 1:])
        gain = torch.where(change[nodes] > 0, 1 / change[nodes], 0)[:, None, None]
        jumps = windows.diff(dim=1).mul_(gain).square_().flatten(0, 1).mean(0).nan_to_num(0.0)
        x = torch.ones(len(nodes) * nfeat + 1, len(samples.origins), dtype=torch.float64)
        x[:-1] = windows.flatten(0, 1)
        basis = torch.block_diag(*_window_basis(nfeat, change[nodes]), torch.tensor([[0.2]]))
        y = labels[k].double() - windows[own, -1].sum(0)
        yield _Regression(x, y, 1 / (1 + jumps), basis, own)
