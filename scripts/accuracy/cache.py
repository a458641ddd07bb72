"""Peers' forecasts on disk, so that scoring DualFlow again costs only its own training."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from scripts.accuracy.panel import Forecast, Panel


def forecast_path(folder: Path, task: str, peer: str) -> Path:
    return folder / task / f"{peer.replace(' ', '_')}.npz"


def cached(path: Path, peer: Callable[[Panel], Forecast], panel: Panel) -> Forecast:
    """The forecast kept at ``path``, which ``peer`` first makes if there is none."""
    if not path.exists():
        fields = {name: value for name, value in vars(peer(panel)).items() if value is not None}
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial.npz")
        np.savez(partial, **fields)
        partial.replace(path)
    with np.load(path) as saved:
        return Forecast(**{name: saved[name][()] for name in saved})
