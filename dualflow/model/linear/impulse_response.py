"""The linear flow of a soft sensor that lab values will correct.

Its drift need not be explained by the sensors, and misleads a plain fit. So each label is taken
less a share of the last one to have arrived, and its inputs likewise (Cochrane and Orcutt, 1949).
The weights get the smooth, decaying prior of an impulse response: the TC kernel of Chen, Ohlsson
and Ljung (2012). That share and that prior are those of the greatest marginal likelihood.
"""

from itertools import product

import torch
from torch import Tensor

from dualflow.budgets import BUDGETS
from dualflow.data.windows.lags import Lags
from dualflow.data.windows.samples import Samples
from dualflow.model.core import CoreModel
from dualflow.model.corrections.drift import kriged
from dualflow.model.linear.fit import MOST_SAMPLES, spaced
from dualflow.stats.least_squares import NormalEquations, RidgePath

# The grid on which the marginal likelihood is maximised.
_PERSISTENCES = (0.0, 0.3, 0.5, 0.7, 0.85, 0.95)  # of an error, from one label to the next
_DECAYS = (1.0, 4.0, 16.0, 64.0)  # rows in which the prior on a weight falls by a factor of e
_PENALTIES = torch.logspace(-4, 4, 17, dtype=torch.float64)

_FEWEST_PAIRS = 20  # of labels; with fewer, the plain fit stays
_FEWEST_TO_CHOOSE = 256  # pairs on which the grid is searched, however many terms there are


def fit_impulse_responses(model: CoreModel, train: Samples) -> None:
    """Replace the linear flow's weights for each target that lab values correct."""
    linear, series = model.network.linear, train.series
    if series.lags.seasons:  # the prior describes a response in time, and has no place for them
        return
    for target in kriged(model.task):
        # Pair each label with the last one that had arrived when it was estimated.
        rows = train.origins[~series.readings[train.origins, target].isnan()][-MOST_SAMPLES:]
        earlier = torch.searchsorted(rows, rows - model.lateness[target], right=True) - 1
        has_earlier = (earlier >= 0) & (rows[earlier] >= series.first[rows])
        later = has_earlier.nonzero()[:, 0]
        if len(later) < _FEWEST_PAIRS:
            continue

        edges = linear.effect == target
        channels, limit = linear.cause[edges], linear.limit[edges]
        x = torch.cat([series.inputs(part).windows[channels] for part in rows.split(1024)], 2)
        x = x.clamp(-limit, limit) * model.network.live[channels]
        y = series.labels(rows)[target]
        mean_x = x.mean(2)
        mean_y = y.mean()
        x = x - mean_x[..., None]
        y = y - mean_y

        weight = _fit_weights(x, y, rows, later, earlier[later], series.lags).float()
        linear.weight[edges, 0] = weight
        linear.bias[target] = mean_y - (weight * mean_x).sum()


def _fit_weights(
    x: Tensor, y: Tensor, rows: Tensor, later: Tensor, earlier: Tensor, lags: Lags
) -> Tensor:
    """Return the weights (causes, entries) of centred windows `x` that give centred labels `y`.

    `x` is (causes, entries, labels) and `y` is (1, labels), at these `rows`. `later` and `earlier`
    are the positions of each pair of labels.
    """
    rows_apart = (rows[later] - rows[earlier]).float()
    usual_gaps_apart = rows_apart / rows_apart.median()

    def regression(persistence: float, prior_root: Tensor, pairs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the differenced terms and labels of some pairs, with a unit prior on the terms."""
        share = persistence ** usual_gaps_apart[pairs]
        new_x = x[..., later[pairs]] - share * x[..., earlier[pairs]]
        new_y = y[..., later[pairs]] - share * y[..., earlier[pairs]]
        return (prior_root.T @ new_x.double()).flatten(0, 1), new_y.double()

    terms = x[..., 0].numel()
    few_pairs = spaced(len(later), max(_FEWEST_TO_CHOOSE, BUDGETS.sample_cells // 4 // terms))
    grid = list(product(_PERSISTENCES, (_prior_root(lags, decay) for decay in _DECAYS)))
    evidence = torch.stack([_log_evidence(*regression(*point, few_pairs)) for point in grid])
    best_point, best_penalty = divmod(int(evidence.argmax()), len(_PENALTIES))

    persistence, prior_root = grid[best_point]
    equations = NormalEquations.of(*regression(persistence, prior_root, torch.arange(len(later))))
    return equations.solve(_PENALTIES[best_penalty]).view(len(x), -1) @ prior_root.T


def _prior_root(lags: Lags, decay: float) -> Tensor:
    """Return the Cholesky factor of the TC prior on the weights of a window's entries.

    A block mean stands for several rows, so it gets the sum of their weights.
    """
    ends = torch.tensor([*range(lags.window + 1), *lags.blocks], dtype=torch.float64).flip(0)
    rows = -ends.diff()
    age = (ends[1:] + ends[:-1] - 1) / 2
    correlation = (-(age[:, None] - age).abs() / decay).exp()
    width = rows * (-age / decay).exp()
    return width[:, None] * torch.linalg.cholesky(correlation)


def _log_evidence(x: Tensor, y: Tensor) -> Tensor:
    """Return the log marginal likelihood of a ridge regression, for each of the penalties.

    `x` is (terms, rows) and `y` is (1, rows). The noise is profiled out.
    """
    if len(x) > x.shape[1]:
        x = torch.linalg.qr(x, "r").R  # the same inner products, from fewer terms
    equations = NormalEquations.of(x, y)
    eigenvalues, axes = torch.linalg.eigh(equations.gram)
    path = RidgePath(eigenvalues.clamp(min=0), axes)
    explained = path.solve(equations.moment, _PENALTIES[:, None]) @ equations.moment[0]
    misfit = (y.square().sum() - explained).clamp(min=1e-12).log() * y.shape[1]
    complexity = (path.eigenvalues / _PENALTIES[:, None]).log1p().sum(1)
    return -(misfit + complexity) / 2
