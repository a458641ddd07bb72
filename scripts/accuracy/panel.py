"""A task as arrays, and the one form in which every method hands in its forecasts."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from scripts.accuracy.tasks import Task

Part = Literal["train", "val", "test"]


class Panel:
    """A task standardised on its training rows. A label belongs to the part that holds its row.

    Attributes:
        values: (rows, columns), NaN where a reading is missing.
        last: the latest reading, however old; before the first, the training mean.
        day: the number of rows in a day.
        held_out: every origin that has a validation or test label.
    """

    def __init__(self, task: Task) -> None:
        series, (val, test) = task.series, task.split
        self.task, self.adjacency, self.times = task, task.adjacency, pd.DatetimeIndex(series.index)
        self.steps = np.arange(1, task.horizon + 1)
        self.targets = series.columns.get_indexer(task.targets)
        self.known = series.columns.get_indexer(list(task.known))
        self.bounds = {"train": (0, val), "val": (val, test), "test": (test, len(series))}
        self.mean, self.std = series[:val].mean(), series[:val].std().where(lambda s: s > 0, 1)
        standard = (series - self.mean) / self.std
        self.values, self.last = standard.to_numpy(), standard.ffill().fillna(0).to_numpy()
        self.day = pd.Timedelta(days=1) // (self.times[1] - self.times[0])
        self.held_out = np.arange(val - task.horizon, len(series) - 1)

    def origins(self, part: Part) -> np.ndarray:
        """The rows from which at least one step falls in ``part``."""
        start, end = self.bounds[part]
        return np.arange(max(start - len(self.steps), 0), end - 1)

    def change(self, part: Part, origins: np.ndarray | None = None) -> np.ndarray:
        """The labels, (origins, targets, steps): the change from the last reading, or NaN."""
        origins = self.origins(part) if origins is None else origins
        (start, end), rows = self.bounds[part], origins[:, None] + self.steps
        ahead = self.values[:, self.targets][rows.clip(max=end - 1)]
        ahead[(rows < start) | (rows >= end)] = np.nan
        return ahead.transpose(0, 2, 1) - self.last[origins][:, self.targets, None]

    def closest_causes(self, node: int, count: int) -> np.ndarray:
        """The causes of ``node`` that correlate most with it on the training rows."""
        causes, train = np.flatnonzero(self.adjacency[:, node]), self.last[: self.bounds["val"][0]]
        return causes[np.argsort(-np.abs(train[:, node] @ train[:, causes]))[:count]]


@dataclass(frozen=True)
class Forecast:
    """Standardised changes from the last reading, as (origins, targets, steps).

    Attributes:
        origins: rows of the table, in order.
        seconds: CPU time spent on training.
        lower, upper: the 90% interval, if the method has its own.
    """

    origins: np.ndarray
    change: np.ndarray
    seconds: float = 0.0
    lower: np.ndarray | None = None
    upper: np.ndarray | None = None

    def at(self, origins: np.ndarray) -> "Forecast":
        """The forecasts from these origins, each of which must be present."""
        found = pd.Series(range(len(self.origins)), self.origins).loc[origins].to_numpy()
        bounds = [None if bound is None else bound[found] for bound in (self.lower, self.upper)]
        return Forecast(origins, self.change[found], self.seconds, *bounds)
