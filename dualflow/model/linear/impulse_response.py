"""The linear flow of a soft sensor that lab values will correct.

Its drift need not be explained by the sensors, and misleads a plain fit. So each label is taken
less a share of the last one to have arrived, and its inputs likewise (Cochrane and Orcutt, 1949).
The weights get the smooth, decaying prior of an impulse response: the TC kernel of Chen, Ohlsson
and Ljung (2012). That share and that prior are those of the greatest marginal likelihood.
"""

from itertools import product

import torch
from torch import Tensor

from dualflow.data.windows.lags import Lags
from dualflow.data.windows.samples import Samples
from dualflow.model.corrections.drift import kriged
from dualflow.model.linear.fit import MOST_SAMPLES, spaced
from dualflow.model.model import Model
from dualflow.stats.least_squares import NormalEquations, RidgePath

PERSISTENCES = (0.0, 0.3, 0.5, 0.7, 0.85, 0.95)  # of an error, from one label to the next
DECAYS = (1.0, 4.0, 16.0, 64.0)  # rows in which the prior on a weight falls by a factor of e
PENALTIES = torch.logspace(-4, 4, 17, dtype=torch.float64)
CHOOSING_CELLS, FEWEST_CHOOSING, FEWEST_PAIRS = 2**19, 256, 20


def fit_impulse_responses(model: Model, train: Samples) -> None:
    """Replace the linear flow's weights for each target that is `kriged`."""
    linear, series = model.network.linear, train.series
    for target in kriged(model.task) if not series.lags.seasons else ():
        rows = train.origins[~series.readings[train.origins, target].isnan()][-MOST_SAMPLES:]
        earlier = torch.searchsorted(rows, rows - model.lateness[target], right=True) - 1
        later = ((earlier >= 0) & (rows[earlier] >= series.first[rows])).nonzero()[:, 0]
        if len(later) < FEWEST_PAIRS:
            continue
        edges = linear.effect == target
        channels = linear.cause[edges]
        x = torch.cat([series.inputs(part).windows[channels] for part in rows.split(1024)], 2)
        x = x.clamp(-linear.limit[edges], linear.limit[edges]) * model.network.live[channels]
        y = series.labels(rows)[target]
        x, y, centre, mean = x - x.mean(2, True), y - y.mean(), x.mean(2), y.mean()
        weight = _weights(x, y, rows, later, earlier[later], series.lags).float()
        linear.weight[edges, 0], linear.bias[target] = weight, mean - (weight * centre).sum()


def _weights(
    x: Tensor, y: Tensor, rows: Tensor, later: Tensor, earlier: Tensor, lags: Lags
) -> Tensor:
    """(causes, entries) for `x` (causes, entries, labels) and `y` (1, labels) at these `rows`."""
    apart = (rows[later] - rows[earlier]).float()
    gaps = apart / apart.median()

    def differenced(persistence: float, root: Tensor, pairs: Tensor) -> tuple[Tensor, Tensor]:
        a, b = (
            v[..., later[pairs]] - persistence ** gaps[pairs] * v[..., earlier[pairs]]
            for v in (x, y)
        )
        return (root.T @ a.double()).flatten(0, 1), b.double()

    few = spaced(len(later), max(FEWEST_CHOOSING, CHOOSING_CELLS // x[..., 0].numel()))
    priors = list(product(PERSISTENCES, (_prior_root(lags, decay) for decay in DECAYS)))
    evidence = torch.stack([_log_evidence(*differenced(*prior, few)) for prior in priors])
    place, penalty = divmod(int(evidence.argmax()), len(PENALTIES))
    equations = NormalEquations.of(*differenced(*priors[place], torch.arange(len(later))))
    return equations.solve(PENALTIES[penalty]).view(len(x), -1) @ priors[place][1].T


def _prior_root(lags: Lags, decay: float) -> Tensor:
    """The Cholesky factor of the prior on a window's entries. A block has the sum of its rows'."""
    ends = torch.tensor([*range(lags.window + 1), *lags.blocks], dtype=torch.float64).flip(0)
    size, age = -ends.diff(), (ends[1:] + ends[:-1] - 1) / 2
    correlation = (-(age[:, None] - age).abs() / decay).exp()
    return (size * (-age / decay).exp())[:, None] * torch.linalg.cholesky(correlation)


def _log_evidence(x: Tensor, y: Tensor) -> Tensor:
    """(penalties,) of a ridge regression of `y` (1, rows) on `x` (terms, rows), noise unknown."""
    if len(x) > x.shape[1]:
        x = torch.linalg.qr(x, "r").R  # the same inner products, from fewer terms
    equations = NormalEquations.of(x, y)
    power, axes = torch.linalg.eigh(equations.gram)  # small penalties need double precision
    path = RidgePath(power.clamp(min=0), axes)
    explained = path.solve(equations.moment, PENALTIES[:, None]) @ equations.moment[0]
    misfit = (y.square().sum() - explained).clamp(min=1e-12).log() * y.shape[1]
    return -(misfit + (path.eigenvalues / PENALTIES[:, None]).log1p().sum(1)) / 2
