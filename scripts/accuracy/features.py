"""What LightGBM and GATv2 read hours ahead: long memory, seasons, the clock and known inputs."""

from itertools import pairwise

import numpy as np
import pandas as pd

from scripts.accuracy.panel import Panel

RECENT = 12  # readings given one by one
GROWTH = 1.35  # of the edges of the older blocks
REACH = 32  # horizons of memory
HARMONICS = 6


class Features:
    """Inputs for every row and column. Only known columns are read beyond the origin.

    Attributes:
        memory: (rows, columns, inputs): the level, its age, and then recent readings and the means
            of older blocks, less the level.
        clock: (rows and a horizon more, inputs): daily harmonics, the time of day and the weekday.
    """

    def __init__(self, panel: Panel) -> None:
        self.panel, horizon = panel, len(panel.steps)
        self.memory = _memory(panel)
        times = pd.date_range(
            panel.times[0], periods=len(panel.times) + horizon, freq=panel.times[1] - panel.times[0]
        )
        phase = ((times - times.normalize()) / pd.Timedelta(days=1)).to_numpy()
        angles = 2 * np.pi * phase[:, None] * np.arange(1, HARMONICS + 1)
        self.clock = np.column_stack([np.sin(angles), np.cos(angles), phase, times.day_of_week])
        seasons = [(panel.day, 1), (panel.day, 14), (7 * panel.day, 4)]
        self._profiles = [
            (period, seasonal_mean(panel.values, period, cycles))
            for period, cycles in seasons
            if 2 * period <= panel.bounds["train"][1]
        ]

    def seasons(self, origins: np.ndarray, steps: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """Per profile, the offset from it now and its change up to the step; arguments broadcast.

        The result is (..., profiles, 2), and NaN during the first cycle.
        """
        shape = np.broadcast_shapes(origins.shape, steps.shape, nodes.shape)
        found = np.empty((*shape, len(self._profiles), 2), np.float32)
        for k, (period, profile) in enumerate(self._profiles):
            now = earlier(profile, origins - period, nodes)
            found[..., k, 0] = self.panel.last[origins, nodes] - now
            found[..., k, 1] = earlier(profile, same_phase(origins, steps, period), nodes) - now
        return found

    def known(self, rows: np.ndarray) -> np.ndarray:
        """The known columns at these rows, which may lie ahead: (..., known columns)."""
        return self.panel.last[:, self.panel.known][rows.clip(0, len(self.panel.last) - 1)]


def same_phase(origins: np.ndarray, steps: np.ndarray, period: int) -> np.ndarray:
    """The latest row up to the origin that lies whole periods before the step."""
    return origins - (-steps % period)


def earlier(values: np.ndarray, rows: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """``values[rows, nodes]``, with NaN before the first row."""
    return np.where(rows >= 0, values[rows.clip(0), nodes], np.nan)


def seasonal_mean(values: np.ndarray, period: int, cycles: int) -> np.ndarray:
    """The mean of each row and those whole periods before it, ``cycles`` in all."""
    phases = pd.DataFrame(values).groupby(np.arange(len(values)) % period)
    return phases.rolling(cycles, min_periods=1).mean().droplevel(0).sort_index().to_numpy()


def _memory(panel: Panel) -> np.ndarray:
    edges = list(range(1, RECENT + 1))
    while edges[-1] < REACH * len(panel.steps):
        edges.append(round(GROWTH * edges[-1]))
    last, rows = panel.last, np.arange(len(panel.last))
    padded = np.pad(last, ((edges[-1], 0), (0, 0)), mode="edge")
    sums = padded.cumsum(0)
    age = rows[:, None] - np.maximum.accumulate(np.where(np.isnan(panel.values), 0, rows[:, None]))
    found = [last, np.log1p(age)]
    for near, far in pairwise(edges):
        block = sums[rows + edges[-1] - near] - sums[rows + edges[-1] - far]
        found.append((block / (far - near) - last).round(9))  # a flat stretch gives exactly 0
    return np.stack(found, 2, dtype=np.float32)
