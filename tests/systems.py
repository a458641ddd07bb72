"""Small simulated systems, and quick ways to train on them."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

import dualflow
from dualflow.runs.packing import pack

EDGES = [("rain", "river"), ("valve", "tank"), ("river", "tank"), ("tank", "outflow")]


def edge_list(edges=EDGES):
    return pd.DataFrame(edges, columns=["cause", "effect"])


def matrix(names, edges):
    graph = pd.DataFrame(0, names, names)
    for cause, effect in edges:
        graph.loc[cause, effect] = 1
    return graph


def tank(rows=400, seed=0, dated=True):
    """rain → river → tank → outflow, where the valve decides how much of the river arrives."""
    rain, valve, *noise = np.random.default_rng(seed).standard_normal((5, rows))
    river = 0.9 * np.roll(rain, 1) + 0.3 * noise[0]
    level = np.roll(river * (valve > 0), 1) + 0.1 * noise[1]
    outflow = 2 * np.roll(level, 2) + 0.2 * noise[2]
    columns = {"rain": rain, "valve": valve, "river": 50 + 5 * river, "tank": level}
    index = pd.date_range("2024-03-01", periods=rows, freq="10min", name="time") if dated else None
    return pd.DataFrame(columns | {"outflow": outflow}, index)


def train(series, graph=None, out=None, data=None, model=None, resume=False, **settings):
    """Train for two epochs unless told otherwise; in memory, unless there is an `out`."""
    config = {
        "data": data or {},
        "model": {"nfeat": 3} | (model or {}),
        "train": {"epochs": 2, "device": "cpu"} | settings,
    }
    graph = edge_list() if graph is None else graph
    if out is None:
        return dualflow.fit(series, graph, **config)
    return dualflow.train(config, series=series, graph=graph, out=out, resume=resume, verbose=False)


def wide(forecasts, values="prediction"):
    """Predictions by origin, with a column for each target and horizon."""
    plain = forecasts.astype({"target": str})
    return plain.pivot(index="origin", columns=["target", "horizon"], values=values)


def arrays(run):
    """Every array that the run would save."""
    found = []
    record = pack(replace(run.model, network=run.model.network.state_dict()))
    json.dumps(record, default=lambda array: found.append(torch.as_tensor(array)))
    return dict(enumerate(found))


def same_weights(first, second):
    mine, theirs = arrays(first), arrays(second)
    return mine.keys() == theirs.keys() and all(
        np.array_equal(mine[name].numpy(), theirs[name].numpy(), equal_nan=True) for name in mine
    )
