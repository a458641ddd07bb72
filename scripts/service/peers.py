"""Soft sensors as a process data scientist builds them: a regression, and a bias update.

Every setting is chosen by the error after the update, on the validation rows' lab values.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from lightgbm import LGBMRegressor
from scipy.signal import lfilter
from sklearn.cross_decomposition import PLSRegression

WINDOWS = (1, 4, 8, 24, 48)
RATES = (0, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1)


@dataclass(frozen=True)
class Case:
    """`sensors` (rows, columns); the `lab` values, NaN in most rows, arrive `delay` rows late."""

    sensors: np.ndarray
    lab: np.ndarray
    delay: int

    def rows(self, start: float, stop: float) -> np.ndarray:
        """The rows with a lab value between two shares of the table."""
        found = np.flatnonzero(~np.isnan(self.lab))
        return found[
            (found >= round(start * len(self.lab))) & (found < round(stop * len(self.lab)))
        ]

    def lagged(self, window: int) -> np.ndarray:
        rows = (np.arange(len(self.lab))[:, None] - np.arange(window)).clip(0)
        return self.sensors[rows].reshape(len(rows), -1)

    def updated(self, estimate: np.ndarray, rate: float) -> np.ndarray:
        """bias ← (1 − rate) bias + rate × error, whenever a lab value arrives."""
        rows = self.rows(0, 1)
        bias = lfilter([rate], [1, rate - 1], (self.lab - estimate)[rows])
        arrived = np.searchsorted(rows + self.delay, np.arange(len(estimate)), "right")
        return estimate + np.append(0, bias)[arrived]


def pls(case: Case) -> Iterator[np.ndarray]:
    train = case.rows(0, 0.7)
    for window in WINDOWS:
        x = case.lagged(window)
        for components in (n for n in (1, 2, 3, 4, 6, 8, 12, 16, 24) if n <= x.shape[1]):
            yield PLSRegression(components).fit(x[train], case.lab[train]).predict(x)


def lightgbm(case: Case) -> Iterator[np.ndarray]:
    train = case.rows(0, 0.7)
    for window, leaves, loss in product((1, 8, 24), (7, 31), ("l2", "huber")):
        x, scale = case.lagged(window), case.lab[train].std()
        model = LGBMRegressor(
            objective=loss, n_estimators=400, learning_rate=0.05, num_leaves=leaves, max_bin=63,
            min_child_samples=min(20, len(train) // 30), colsample_bytree=0.7, n_jobs=1, verbose=-1,
        ).fit(x[train], case.lab[train] / scale)  # fmt: skip
        for trees in (50, 150, 400):
            yield model.predict(x, num_iteration=trees) * scale


def tuned(case: Case, estimates: list[np.ndarray], rates: tuple[float, ...] = RATES) -> np.ndarray:
    """The estimate and rate with the least error on the validation rows, in every row."""
    val = case.rows(0.7, 0.8)
    candidates = (case.updated(estimate, rate) for estimate, rate in product(estimates, rates))
    return min(candidates, key=lambda found: np.mean((found - case.lab)[val] ** 2))
