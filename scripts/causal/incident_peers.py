"""The usual ways to monitor a plant and to name a tag, each fitted on normal rows."""

import numpy as np
import pandas as pd
from scipy import stats


class ZScores:
    """Alarms on a row's largest z-score; names the tag with the largest mean square."""

    def __init__(self, normal: pd.DataFrame) -> None:
        self.mean, spread = normal.mean(), normal.std()
        self.spread = spread.where(spread > 0, 1e-3 * self.mean.abs().clip(lower=1))

    def z(self, frame: pd.DataFrame) -> pd.DataFrame:
        return ((frame.reindex(columns=self.mean.index) - self.mean) / self.spread).fillna(0)

    def scores(self, frame: pd.DataFrame) -> np.ndarray:
        return self.z(frame).abs().max(axis=1).to_numpy()

    def blame(self, frame: pd.DataFrame, start: int) -> pd.Series:
        return (self.z(frame)[start:] ** 2).mean()


class PCA(ZScores):
    """Hotelling's T² and the squared prediction error, each over its 99% limit, on 90% of the
    variance. With `lags`, dynamic PCA (Ku and others, 1995). Tags are named by contribution."""

    def __init__(self, normal: pd.DataFrame, lags: int = 0) -> None:
        super().__init__(normal)
        self.lags = lags
        x = self.lagged(normal)
        power, axes = (part[..., ::-1] for part in np.linalg.eigh(x.T @ x / len(x)))
        kept = 1 + int(np.searchsorted(power.cumsum(), 0.9 * power.sum()))
        self.power, self.axes = power[:kept], axes[:, :kept]
        self.limits = []
        for part in self.parts(x):  # Box's scaled chi-squared
            mean, variance = part.sum(1).mean(), part.sum(1).var() + 1e-12
            limit = variance / (2 * mean) * stats.chi2.ppf(0.99, 2 * mean**2 / variance)
            self.limits.append(limit if mean > 1e-6 else np.inf)

    def lagged(self, frame: pd.DataFrame) -> np.ndarray:
        z, rows = self.z(frame).to_numpy(), np.arange(len(frame))
        return np.hstack([z[(rows - lag).clip(0)] for lag in range(self.lags + 1)])

    def parts(self, x: np.ndarray) -> list[np.ndarray]:
        along = x @ self.axes
        return [(along / self.power**0.5 @ self.axes.T) ** 2, (x - along @ self.axes.T) ** 2]

    def shares(self, frame: pd.DataFrame) -> np.ndarray:
        return np.array(self.parts(self.lagged(frame))) / np.array(self.limits)[:, None, None]

    def scores(self, frame: pd.DataFrame) -> np.ndarray:
        return self.shares(frame).sum(2).max(0)

    def blame(self, frame: pd.DataFrame, start: int) -> pd.Series:
        total = self.shares(frame)[:, start:].sum((0, 1))
        return pd.Series(total.reshape(self.lags + 1, -1).sum(0), self.mean.index)


class Baro(ZScores):
    """BARO's scorer (Pham and others, 2024): peak distance from the median, in quartile ranges."""

    def __init__(self, normal: pd.DataFrame) -> None:
        self.mean, spread = normal.median(), normal.quantile(0.75) - normal.quantile(0.25)
        self.spread = spread.where(spread > 0, 1.0)

    def blame(self, frame: pd.DataFrame, start: int) -> pd.Series:
        return self.z(frame)[start:].abs().max()


def peers(normal: pd.DataFrame) -> dict[str, ZScores]:
    fitted = PCA(normal), PCA(normal, lags=2), ZScores(normal), Baro(normal)
    return dict(zip(("PCA", "dynamic PCA", "z-scores", "BARO"), fitted, strict=True))
