"""What is set after the weights: how far to trust the attention flow, centres, and intervals."""

import torch
from torch import Tensor

from dualflow.errors import DualFlowError
from dualflow.model.model import Model
from dualflow.model.problem import Samples

DOUBT = 44.0  # in squared errors' worth of evidence: what it takes to depart from the common shrink
MOST_ERRORS = 1001  # order statistics kept per target and horizon


def fit_shrink(model: Model, samples: Samples) -> float:
    """Set each target's shrink by least squares, drawn toward the one that suits its kind.

    Returns the RMSE as a share of that without the attention flow, as a geometric mean. Targets
    without causes are a kind apart and do not count in it: they leave the flow little to learn.
    """
    network = model.network
    network.shrink.fill_(1)
    forecast = model.forecast(samples.series, samples.origins)
    base = forecast.linear * network.uses_linear
    goal = samples.labels() - base
    known = ~goal.isnan()
    goal, flow = goal.nan_to_num(0.0), (forecast.model - base) * known
    count = known.sum(2, keepdim=True)
    noise = goal.square().sum(2, keepdim=True) / count.clamp(min=1) + 1e-12
    agreement, power = ((flow * other).sum(2, keepdim=True) / noise for other in (goal, flow))
    voice = (count / (power + 1e-6)).clamp(max=1)  # one wild target must not speak for all
    driven = {link.effect for link in model.layout.links if link.hops}
    caused = torch.tensor([name in driven or not driven for name in model.layout.targets])
    common = torch.empty_like(power)
    for group in (caused, ~caused):
        agreed, total = ((part * voice)[group].sum() + 1e-6 for part in (agreement, power))
        common[group] = (agreed / total).clamp(0, 1)
    left = (goal - flow * common).square().sum(2, keepdim=True) / count / noise
    network.shrink.copy_(((agreement + DOUBT * common) / (power + DOUBT)).clamp(0, 1))
    scored = left[caused[:, None, None] & (network.scale > 0) & (noise > 2e-12)]
    return float(scored.clamp(min=1e-6).log().mean().exp().sqrt()) if len(scored) else 1.0


def fit_centres(model: Model, samples: Samples) -> None:
    """Centre each edge's contribution on its mean over these training samples."""
    network = model.network
    network.centre.zero_()
    parts = model.batches(network.explain, samples.series, samples.origins)
    total = sum(part.contributions.sum(2, keepdim=True).double() for _, part in parts)
    network.centre += total / len(samples.origins)


def fit_intervals(model: Model, samples: Samples) -> None:
    """Keep evenly spaced order statistics of the errors on these samples."""
    errors = samples.labels() - model.forecast(samples.series, samples.origins).model
    count = (~errors.isnan()).sum(2, keepdim=True)
    share = torch.linspace(0, 1, min(max(2, errors.shape[2]), MOST_ERRORS))
    ranks = (share * (count - 1).clamp(min=0)).round().long()
    model.statistics["errors"] = errors.sort(2).values.gather(2, ranks)
    model.statistics["error_count"] = count


def interval(model: Model, level: float) -> tuple[Tensor, Tensor]:
    """What to add to a standardised forecast for its lower and upper bound: (targets, horizons, 1).

    A new error falls below the r-th of n with probability r / (n + 1). Both bounds are NaN where n
    is too small for the level, and they always enclose the forecast.
    """
    if not 0 < level < 1:
        raise DualFlowError(f"The level must lie between 0 and 1, such as 0.9; got {level:g}.")
    errors, count = model.statistics["errors"], model.statistics["error_count"]
    rank = ((count + 1).double() * (1 - level) / 2 + 1e-9).floor() - 1
    last = errors.shape[2] - 1
    place = (rank / (count - 1).clamp(min=1) * last).round().long().clamp(0, last)
    lower, upper = errors.gather(2, place).clamp(max=0), errors.gather(2, last - place).clamp(min=0)
    return lower.masked_fill(rank < 0, torch.nan), upper.masked_fill(rank < 0, torch.nan)
