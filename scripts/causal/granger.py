"""The peer of `check-graph`: linear Granger tests at a case's window and horizon."""

import numpy as np
import pandas as pd

from scripts.accuracy.cases import Case

FOLDS, RIDGE = 4, 1e-3  # stretches of time that are held out in turn; the penalty per row


class Granger:
    """Sums of products over the rows before the test, from which every regression is solved."""

    def __init__(self, case: Case) -> None:
        series = case.series.iloc[: int(0.8 * len(case.series))].ffill().bfill()
        values = ((series - series.mean()) / series.std()).to_numpy()
        past = np.lib.stride_tricks.sliding_window_view(values[: -case.horizon], case.nfeat, 0)
        change = values[case.nfeat + case.horizon - 1 :] - past[..., -1]
        table = np.concatenate([past, change[..., None]], 2).reshape(len(past), -1)
        table -= table.mean(0)
        self.folds = np.stack([part.T @ part for part in np.array_split(table, FOLDS)])
        places = np.arange(table.shape[1]).reshape(len(series.columns), -1)
        self.places = dict(zip(series, places, strict=True))
        self.rows, self.window = len(table), case.nfeat

    def scores(self, graph: pd.DataFrame) -> pd.DataFrame:
        """Each variant's score for each edge. Only the pairwise one ignores the other causes."""
        found = {}
        for effect in graph.columns[graph.any()]:
            causes = list(graph.index[graph[effect] != 0])
            folds = self._folds(effect, causes)
            total = folds.sum(0)
            held_out = sum(self._errors(total - fold, fold, RIDGE) for fold in folds)
            for cause, f, rise in zip(causes, self._f(total), held_out[1:], strict=True):
                found[cause, effect] = {
                    "F-test": f,
                    "held-out ridge": rise / held_out[0],
                    "pairwise F-test": self._f(self._folds(effect, [cause]).sum(0))[0],
                }
        return pd.DataFrame.from_dict(found, "index").rename_axis(["cause", "effect"])

    def _folds(self, effect: str, causes: list[str]) -> np.ndarray:
        """Each stretch's products of the effect's window, the causes' windows and the change."""
        windows = [self.places[name][:-1] for name in (effect, *causes)]
        places = np.concatenate([*windows, self.places[effect][-1:]])
        return self.folds[:, places[:, None], places]

    def _f(self, products: np.ndarray) -> np.ndarray:
        errors = self._errors(products, products, 1e-9)
        return (errors[1:] / errors[0] - 1) * (self.rows - len(products)) / self.window

    def _errors(self, fitted: np.ndarray, judged: np.ndarray, ridge: float) -> np.ndarray:
        """The squared error on `judged` of the fit on all causes, and then without each."""
        size = len(fitted) - 1
        inverse = np.linalg.inv(fitted[:-1, :-1] + ridge * self.rows * np.eye(size))
        fits = [full := inverse @ fitted[:-1, -1]]
        for start in range(self.window, size, self.window):
            own = slice(start, start + self.window)
            fits.append(full - inverse[:, own] @ np.linalg.solve(inverse[own, own], full[own]))
        weights = np.column_stack([fits, -np.ones(len(fits))])
        return np.vecdot(weights @ judged, weights)
