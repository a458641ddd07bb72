"""The rows that a report shows, and the few forecasts of them that it keeps."""

import numpy as np
import torch
from torch import Tensor

from dualflow.budgets import BUDGETS
from dualflow.data.windows.samples import Samples
from dualflow.model.forecast import forecast
from dualflow.model.model import Model
from dualflow.report.thinning import joined, kept_rows


class Rows:
    """`all` the rows of some samples that have a forecast, whether or not they have a reading.

    So a soft sensor is seen between its labels.
    """

    def __init__(self, samples: Samples) -> None:
        self.series = series = samples.series
        self._first = series.first.numpy()
        self._readings = series.readings.numpy()
        every = np.arange(len(self._first))
        self._is_origin = np.isin(every, series.origins())
        self._shown = samples.rows & (self.origins(every, int(series.steps[0])) >= 0)
        self.all = every[self._shown]

    def origins(self, rows: np.ndarray, steps: np.ndarray | int) -> np.ndarray:
        """Return the origin that lies so many `steps` before each of the `rows`; -1 for none."""
        origins = rows - steps
        inside = origins >= self._first[rows]
        return np.where(inside & self._is_origin[origins.clip(0)], origins, -1)

    def readings(self, target: int, rows: np.ndarray, offsets: np.ndarray | int = 0) -> np.ndarray:
        """Return a target's readings at `offsets` from the `rows`; NaN beyond their stretch."""
        near = (rows + offsets).clip(0, len(self._first) - 1)
        inside = (near == rows + offsets) & (self._first[near] == self._first[rows])
        return np.where(inside, self._readings[near, target], np.nan)

    def joined(self, rows: np.ndarray, target: int | None = None) -> np.ndarray:
        """Return whether a line reaches each of the `rows`: a forecast's, or a `target`'s own."""
        read = True if target is None else ~np.isnan(self._readings[:, target])
        return joined(rows, self._shown & read) & (np.diff(self._first[rows], prepend=-1) == 0)

    def thinned(self, model: Model, targets: np.ndarray, most: int) -> np.ndarray:
        """Return at most `most` rows for each target, with its worst misses at the last horizon."""
        if len(self.all) <= most:
            return np.tile(self.all, (len(targets), 1))
        origins = self.origins(self.all, model.task.horizon)
        farthest = np.full((len(targets), len(origins)), np.nan, np.float32)
        known = np.flatnonzero(origins >= 0)
        size = max(64, BUDGETS.chunk_cells // model.network.scale.numel())
        for start in range(0, len(known), size):
            chunk = known[start : start + size]
            point = forecast(model, self.series, torch.from_numpy(origins[chunk])).model
            farthest[:, chunk] = point.numpy()[targets, -1]
        pairs = zip(targets, farthest, strict=True)
        return self.all[[kept_rows(self._readings[self.all, k], point, most) for k, point in pairs]]


class Cells:
    """Values that are wanted at some (target, horizon, origin), collected as chunks of them pass.

    The three arrays broadcast to the shape of each of the `count` results. Origin -1 gives NaN.
    """

    def __init__(self, count: int, target: np.ndarray, horizon: np.ndarray, origin: np.ndarray):
        places = np.broadcast_arrays(target, horizon, origin)
        self.values = np.full((count, *places[0].shape), np.nan, np.float32)
        self._order = places[2].argsort(None)
        self._target, self._horizon, self._origin = (p.ravel()[self._order] for p in places)

    @property
    def origins(self) -> Tensor:
        return torch.from_numpy(np.unique(self._origin[self._origin >= 0]))

    def take(self, origins: Tensor, values: Tensor) -> None:
        """Keep what is wanted of `values` (count, targets, horizons, batch) from `origins`."""
        rows = origins.numpy()
        span = slice(*self._origin.searchsorted([rows[0], rows[-1] + 1]))
        at = self._target[span], self._horizon[span], rows.searchsorted(self._origin[span])
        self.values.reshape(len(values), -1)[:, self._order[span]] = values.numpy()[:, *at]
