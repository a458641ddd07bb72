"""Small systems whose graph is known."""

import numpy as np
import pandas as pd

TRUE = {("a", "x"): 2, ("b", "x"): 1, ("x", "y"): 3, ("c", "y"): 1, ("y", "z"): 1}


def wander(rng, rows, memory=0.8):
    values = rng.standard_normal(rows) * np.sqrt(1 - memory**2)
    for t in range(1, rows):
        values[t] += memory * values[t - 1]
    return values


def system(rows=1200, seed=0):
    """The edges and lags of TRUE; c acts through its square, and d on nothing."""
    rng = np.random.default_rng(seed)
    a, b, c, d = (wander(rng, rows) for _ in range(4))
    x, y, z = 0.3 * rng.standard_normal((3, rows))
    for t in range(3, rows):
        x[t] += 0.5 * x[t - 1] + 0.5 * a[t - 2] - 0.5 * np.tanh(2 * b[t - 1])
        y[t] += 0.3 * y[t - 1] + 0.6 * x[t - 3] + 0.4 * c[t - 1] ** 2
        z[t] += 0.7 * y[t - 1]
    return pd.DataFrame({"a": a, "b": b, "c": c, "d": d, "x": x, "y": y, "z": z})


def independent(square=False, day=True, rows=2000, columns=8):
    """Slow series that share only the day, and four shutdowns of 50 rows."""
    rng, time = np.random.default_rng(0), np.arange(rows)[:, None]
    phases = time + rng.integers(0, 6 if square else 288, columns)
    cycles = phases % 288 < 120 if square else np.sin(2 * np.pi * phases / 288)
    values = 20 + 2 * day * cycles + np.stack([wander(rng, rows, 0.98) for _ in cycles.T], 1)
    for start in (200, 610, 1020, 1330):
        values[start : start + 50] = 0
    index = pd.date_range("2025-01-06", periods=rows, freq="5min", name="time")
    return pd.DataFrame(values, index, [f"n{i}" for i in range(columns)])
