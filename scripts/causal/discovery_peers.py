"""The peers of `discover`: two Granger tests, and tigramite's PCMCI and PCMCI+ with ParCorr.

Each gives one or more (cause, effect) score matrices, and is credited with the best.
"""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from scripts.causal.discovery_sets import LAGS, Known

BLANK = 999.0  # tigramite's flag for a missing reading


def _standard(known: Known) -> np.ndarray:
    series = known.series.ffill().bfill()
    return ((series - series.mean()) / series.std()).to_numpy()


def granger(known: Known, same_row: bool) -> list[np.ndarray]:
    """The F-test in a full autoregression; with `same_row`, plus the partial correlation."""
    values, lags = _standard(known), LAGS[known.name]
    rows = lags + np.flatnonzero(known.runs[lags:] == known.runs[:-lags])
    x = np.stack([values[rows - lag] for lag in range(1, lags + 1)], 2).reshape(len(rows), -1)
    x, y = x - x.mean(0), values[rows] - values[rows].mean(0)
    inverse = np.linalg.inv(x.T @ x + 1e-6 * len(x) * np.eye(x.shape[1]))
    weights = inverse @ x.T @ y
    errors = y - x @ weights
    places = np.arange(x.shape[1]).reshape(-1, lags)
    solved = np.linalg.solve(inverse[places[:, :, None], places[:, None]], weights[places])
    chi2 = (weights[places] * solved).sum(1) / (errors.var(0) + 1e-12)
    if not same_row:
        return [chi2]
    errors /= errors.std(0) + 1e-12
    precision = np.linalg.inv(errors.T @ errors / len(errors) + 1e-6 * np.eye(len(chi2)))
    partial_squared = precision**2 / np.outer(precision.diagonal(), precision.diagonal())
    return [chi2 + len(errors) * partial_squared]


def pcmci(known: Known, plus: bool) -> list[np.ndarray]:
    """The largest test statistic over the lags, with and without lag 0; and the least p-value."""
    from tigramite.data_processing import DataFrame
    from tigramite.independence_tests.parcorr import ParCorr
    from tigramite.pcmci import PCMCI

    values = np.insert(_standard(known), np.flatnonzero(np.diff(known.runs)) + 1, BLANK, axis=0)
    method = PCMCI(DataFrame(values, missing_flag=BLANK), ParCorr())
    run = method.run_pcmciplus if plus else method.run_pcmci
    found = run(tau_min=0, tau_max=LAGS[known.name], pc_alpha=0.01 if plus else 0.05)
    sizes = np.nan_to_num(np.abs(found["val_matrix"]))
    p_values = np.nan_to_num(found["p_matrix"], nan=1)
    return [sizes.max(2), sizes[..., 1:].max(2), -p_values.min(2)]


PEERS: dict[str, Callable[[Known], list[np.ndarray]]] = {
    "Granger": partial(granger, same_row=False),
    "Granger, same row": partial(granger, same_row=True),
    "PCMCI": partial(pcmci, plus=False),
    "PCMCI+": partial(pcmci, plus=True),
}


def cached(peer: str, known: Known, cache: Path) -> tuple[np.ndarray, float]:
    """A peer's score matrices and its CPU seconds, computed once."""
    file = cache / f"{known.name} {peer}.npz"
    if not file.exists():
        start = time.process_time()
        scores = PEERS[peer](known)
        cache.mkdir(parents=True, exist_ok=True)
        np.savez(file, scores=scores, seconds=time.process_time() - start)
    with np.load(file) as stored:
        return stored["scores"], float(stored["seconds"])
