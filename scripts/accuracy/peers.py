"""What a skilled user would try in place of DualFlow at one horizon, and how they are scored.

Every peer reads the same window of each target and its causes, learns the change from the last
reading, and chooses its settings on validation rows. It returns its forecasts for all test rows,
``case.horizon`` steps ahead, indexed by the 0-based row predicted.
"""

import lightgbm as lgb
import numpy as np
import pandas as pd
import torch
from numpy.lib.stride_tricks import sliding_window_view

from scripts.accuracy.boosting import boost
from scripts.accuracy.cases import Case
from scripts.accuracy.networks import GATv2Forecaster, fit_network, in_batches

MAX_GAP = 12


class Samples:
    """A case as standardised windows and changes, split 70/10/20 by the label's row."""

    def __init__(self, case: Case) -> None:
        series = case.series.reset_index(drop=True)
        self.adjacency = case.graph.loc[series.columns, series.columns].to_numpy() != 0
        np.fill_diagonal(self.adjacency, False)
        self.targets = np.flatnonzero(self.adjacency.any(0))
        val, test = round(0.7 * len(series)), round(0.8 * len(series))
        self.mean, self.std = series[:val].mean(), series[:val].std().where(lambda s: s > 0, 1)
        z = (series - self.mean) / self.std
        filled = z.ffill(limit=MAX_GAP).fillna(0).to_numpy()
        self.rows = np.arange(case.nfeat - 1 + case.horizon, len(series))
        # (samples, nodes, nfeat)
        self.windows = sliding_window_view(filled[: -case.horizon], case.nfeat, axis=0)
        self.last = self.windows[:, self.targets, -1]
        self.change = z.to_numpy()[self.rows][:, self.targets] - self.last  # NaN: no label
        self.train, self.test = self.rows < val, self.rows >= test
        self.val = ~self.train & ~self.test

    def of(self, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Target k's windows (its own first), its change, and its labelled train and val rows."""
        nodes = [self.targets[k], *np.flatnonzero(self.adjacency[:, self.targets[k]])]
        known = ~np.isnan(self.change[:, k])
        return self.windows[:, nodes], self.change[:, k], self.train & known, self.val & known

    def forecast(self, change: np.ndarray | float) -> pd.DataFrame:
        """(test rows, targets) standardised changes -> predictions in original units."""
        mean, std = self.mean.iloc[self.targets], self.std.iloc[self.targets]
        z = pd.DataFrame(self.last[self.test] + change, self.rows[self.test], mean.index)
        return z * std + mean


def last_value(case: Case) -> pd.DataFrame:
    """Repeat the latest reading."""
    return Samples(case).forecast(0.0)


def ridge(case: Case, seed: int = 0, device: str = "cpu") -> pd.DataFrame:
    """One ridge regression per target, with the strength that does best on validation rows.

    It has no intercept, so the strongest penalty gives back the last value.
    """
    samples, changes = Samples(case), []
    strengths = np.logspace(-3, 6, 28)
    for k in range(len(samples.targets)):
        windows, y, train, val = samples.of(k)
        x = windows.reshape(len(y), -1)
        power, basis = np.linalg.eigh(x[train].T @ x[train])
        moment = basis.T @ (x[train].T @ y[train])
        fits = x @ (basis @ (moment[:, None] / (power[:, None] + strengths)))
        changes.append(fits[samples.test, ((fits[val] - y[val, None]) ** 2).sum(0).argmin()])
    return samples.forecast(np.column_stack(changes))


def lightgbm(case: Case, seed: int = 0, device: str = "cpu", quick: bool = False) -> pd.DataFrame:
    """One boosted model per target, on levels and differences, stopped on validation rows.

    ``quick`` gives up a little accuracy for a fraction of the time.
    """
    rate, trees, bins = (0.15, 200, 31) if quick else (0.05, 2000, 127)
    settings = {"learning_rate": rate, "num_leaves": 15, "max_bin": bins}
    samples, changes = Samples(case), []
    for k in range(len(samples.targets)):
        windows, y, train, val = samples.of(k)
        ahead = windows[..., -1:] - windows[:, :1, -1:]  # each cause's lead over the target
        x = np.concatenate([windows, np.diff(windows), ahead], 2).reshape(len(y), -1)
        sets = lgb.Dataset(x[train], y[train]), lgb.Dataset(x[val], y[val])
        model = boost(settings, trees, *sets, seed)
        changes.append(model.predict(x[samples.test]))
    return samples.forecast(np.column_stack(changes))


def gatv2(case: Case, seed: int = 0, device: str = "cpu") -> pd.DataFrame:
    """``GATv2Forecaster`` trained with AdamW on a Huber loss, stopped on validation rows."""
    torch.manual_seed(seed)
    samples = Samples(case)
    steps = np.diff(samples.windows)
    steps /= steps[samples.train].std((0, 2))[:, None].clip(1e-3)
    scale = np.nanstd(samples.change[samples.train], 0).clip(1e-3)
    x, y = (
        torch.tensor(array, dtype=torch.float32, device=device)
        for array in (np.concatenate([samples.windows, steps], 2), samples.change / scale)
    )
    train, val, test, targets = (
        torch.tensor(array, device=device)
        for array in (
            *map(np.flatnonzero, (samples.train, samples.val, samples.test)),
            samples.targets,
        )
    )
    model = GATv2Forecaster(torch.tensor(samples.adjacency).nonzero().T, *x.shape[1:]).to(device)

    def forward(rows: torch.Tensor) -> torch.Tensor:
        return model(x[rows])[:, targets, None]

    fit_network(model, forward, (train, y[train, :, None]), (val, y[val, :, None]))
    return samples.forecast(in_batches(forward, test)[..., 0].cpu().numpy() * scale)


PEERS = {"ridge": ridge, "LightGBM": lightgbm, "PyG GATv2": gatv2}


def score(case: Case, predictions: pd.DataFrame) -> float:
    """Test RMSE relative to the last value's, as a geometric mean over targets.

    Only observed labels count, and a target that never changes is skipped. A missing prediction
    for any other label makes the score NaN.
    """
    last = last_value(case)
    actual = case.series.reset_index(drop=True).loc[last.index, last.columns]
    baseline, error = (
        ((forecast - actual) ** 2).where(actual.notna(), 0).sum(skipna=False) ** 0.5
        for forecast in (last, predictions.reindex_like(last))
    )
    moving = baseline > 1e-9 * actual.abs().sum()  # more than the rounding of standardising
    return float(np.exp(np.log(error[moving] / baseline[moving]).mean(skipna=False)))
