"""Causes that act within one row. A forecast cannot read them there, but `what-if` has to."""

from itertools import groupby

import torch
from torch import Tensor

from dualflow.model.model import Model, obstacles_to_rolling
from dualflow.model.problem import Samples

MOST_SAMPLES = 2048
SHARE, EVIDENCE = 0.15, 36  # of the squared error that such a cause removes; its least F statistic


def describe_same_row(model: Model, train: Samples) -> None:
    """If any cause acts within a row, keep `same_row`: (links, nfeat + 1) weights, oldest first.

    They regress the linear flow's one-step error on the windows and, last, on such causes in the
    row predicted. An edge that runs both ways is left out, as the data cannot tell its direction.
    """
    if obstacles_to_rolling(model.config):
        return
    links, series = model.layout.links, train.series
    train, edges = train.thinned(MOST_SAMPLES), set(model.layout.graph.edges)
    parts = model.batches(model.network.linear_forecast, series, train.origins)
    errors = train.labels()[:, 0] - torch.cat([forecast[:, 0] for _, forecast in parts], 1)
    rows = train.origins[:, None] + torch.arange(1 - series.span, 2)
    weights = torch.zeros(len(links), series.span + 1)
    effects = model.network.linear.effect.tolist()
    for target, group in groupby(range(len(links)), effects.__getitem__):
        into, known = list(group), ~errors[target].isnan()
        used = torch.ones(len(into), series.span + 1, dtype=torch.bool)
        used[:, -1] = torch.tensor(
            [links[at].hops == 1 and links[at][1::-1] not in edges for at in into]
        )
        if not used[:, -1].any() or known.sum() < 3 * used.sum():
            continue
        x = series.inputs[rows[known][:, None], model.network.linear.cause[into, None]]
        _, gain = _regress(x, errors[target, known], used)
        used[:, -1] = gain[:, -1] > max(SHARE / (1 - SHARE), EVIDENCE / len(x))
        if used[:, -1].any():
            weights[into] = _regress(x, errors[target, known], used)[0]
    if weights.any():
        model.statistics["same_row"] = weights


def _regress(x: Tensor, y: Tensor, used: Tensor) -> tuple[Tensor, Tensor]:
    """Like `used`: each weight, and the share by which the squared error would rise without it."""
    x, y = (part.double() - part.mean(0) for part in (x[:, used], y))
    gram = x.T @ x
    inverse = (gram + 1e-6 * (gram.diagonal() + len(x)).diag()).inverse()
    weight = inverse @ (x.T @ y)
    left = (y - x @ weight).square().sum() + 1e-6 * len(x)
    found = torch.zeros(2, *used.shape)
    found[:, used] = torch.stack([weight, weight.square() / inverse.diagonal() / left]).float()
    return found[0], found[1]
