"""Causes that act within one row. A forecast cannot read them there, but `what-if` has to."""

from itertools import groupby

import torch
from torch import Tensor

from dualflow.config import Config
from dualflow.data.series import Samples
from dualflow.model.model import Model

MOST_SAMPLES = 2048
SHARE, EVIDENCE = 0.15, 36  # of the squared error that such a cause removes; its least F statistic


def obstacles_to_rolling(config: Config) -> dict[str, str]:
    """Why such a model cannot be rolled forward with a tag held, by the setting that mends each."""
    obstacles = {
        "model.kind=edge": config.model.kind == "gat" and "is a gat, which reads past a held tag",
        "model.hops=1": config.model.hops == 2 and "reads two hops, and so past a held tag",
        "data.horizon=1": config.data.horizon == 0 and "estimates the present, not the next step",
        "data.soft_sensor=false": config.data.soft_sensor and "is a soft sensor",
    }
    return {setting: why for setting, why in obstacles.items() if why}


def describe_same_row(model: Model, train: Samples) -> Tensor | None:
    """If any cause acts within a row, keep `same_row`: (links, nfeat + 1) weights, oldest first.

    They regress the linear flow's one-step error on the windows and, last, on such causes in the
    row predicted. An edge that runs both ways is left out, as the data cannot tell its direction.
    """
    if obstacles_to_rolling(model.config):
        return None
    links, series = model.task.links, train.series
    train, edges = train.thinned(MOST_SAMPLES), set(model.task.graph.edges)
    parts = model.batches(model.network.linear, series, train.origins)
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
        x = series.values[rows[known][:, None], model.network.linear.cause[into, None]]
        _, gain = _regress(x, errors[target, known], used)
        used[:, -1] = gain[:, -1] > max(SHARE / (1 - SHARE), EVIDENCE / len(x))
        if used[:, -1].any():
            weights[into] = _regress(x, errors[target, known], used)[0]
    return weights if weights.any() else None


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
