"""A small plant to break, for the tests of monitor and root-cause."""

from functools import cache

import numpy as np
import pandas as pd

from tests.systems import edge_list, train

NAMES = ["rain", "river", "tank", "outflow", "wind", "switch"]
EDGES = [("rain", "river"), ("river", "tank"), ("switch", "tank"), ("tank", "outflow")]
KINDS = {
    "default": {},
    "all": {"data": {"targets": "all", "horizon": 3}},
    "present": {"data": {"horizon": 0}},
    "soft": {"data": {"horizon": 0, "soft_sensor": True, "targets": ["outflow"]}},
    "gat": {"model": {"kind": "gat", "linear": False}},
}


def chain(rows=100, seed=1, fault=None, size=10.0, at=60, until=None):
    """rain → river → tank → outflow. A switch that is flat in normal times also fills the tank."""
    x = np.random.default_rng(seed).standard_normal((rows, 6)) * [1, 0.1, 0.1, 0.1, 1, 0]
    if fault:
        x[at:until, NAMES.index(fault)] += size
    for t in range(1, rows):
        x[t, 1:4] += x[t - 1, :3] * [0.9, 2, 1.5] + [0, 20 * x[t - 1, 5], 0]
    index = pd.date_range("2024-03-01", periods=rows, freq="h", name="time")
    return pd.DataFrame(x, index, NAMES)


def fit(series, *extra, **settings):
    """On the chain's graph, with `wind` and the `extra` columns as nodes without edges."""
    return train(series, edge_list([*EDGES, *((n, n) for n in ("wind", *extra))]), **settings)


@cache
def fitted(kind="default"):
    return fit(chain(800, 0), **KINDS[kind])


def changed(frame, tag, rows, change):
    """The frame with some readings of a tag changed, and the process as it was."""
    values = frame[tag].to_numpy().copy()
    values[rows] = change(values[rows])
    return frame.assign(**{tag: values})
