"""The one path from the network's output to the forecasts and bounds that a user is given."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dualflow.budgets import BUDGETS
from dualflow.data.windows.series import Series
from dualflow.model.corrections.limits import onto_resting_values
from dualflow.model.corrections.stack import Corrected, finished, mended
from dualflow.model.intervals.conformal import probes
from dualflow.model.model import Model
from dualflow.model.online.ledger import Ledger
from dualflow.model.online.misses import count_misses
from dualflow.nn.forecaster import Forecast

_FEWEST_ORIGINS = 32  # at a time, however large a forecast is


class Bounded(NamedTuple):
    """Forecasts from some `origins`. The rest are standardised, (targets, horizons, batch)."""

    origins: Tensor
    forecast: Forecast
    lower: Tensor
    upper: Tensor


class OnlineState:
    """A model's own recent forecasts, whose errors correct the next ones and steer their bounds.

    It must be asked about ever later origins, and first catches up on the earlier ones that bear
    on them. So a new state and one that has been kept give the same answers.

    Attributes:
        made: what the combination learns from: at its anchors, the forecasts and the regressors.
        bounds: what the misses are counted from: at the probes, the forecasts, the offsets of
            their lower and upper bounds, and whether a hit counts.
        next_row: the first row that has not been passed yet.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.probes = probes(len(model.task.steps)).numpy()
        self.made = model.combination.new_ledger()
        self.bounds = Ledger(*[(len(model.task.targets), len(self.probes))] * 4)
        self.next_row = 0

    def rewind(self, row: int) -> None:
        """Forget the forecasts from this row on, because what they read has changed."""
        self.made.keep(0, row)
        self.bounds.keep(0, row)
        self.next_row = max(0, min(self.next_row, row))

    def drop_rows(self, count: int) -> None:
        """Number the rows anew, after the table has lost its first `count`."""
        self.made.drop_rows(count)
        self.bounds.drop_rows(count)
        self.next_row = max(0, self.next_row - count)

    def corrected(self, series: Series, origins: Tensor) -> Iterator[Corrected]:
        """Yield the forecasts from the sorted `origins`, some at a time."""
        wanted = origins.numpy()
        combination = self.model.combination
        memory = combination.memory if self.model.is_combined else None
        sampled = self._sampled_before(series, wanted, memory)
        every = np.union1d(wanted, sampled)
        count = origins_at_a_time(self.model)
        for start in range(0, len(every), count):
            rows = every[start : start + count]
            part = mended(self.model, series, torch.from_numpy(rows))
            self.next_row = int(rows[-1]) + 1

            self.made.keep(rows[0] - combination.memory)
            if len((noted := part.only(np.isin(rows, sampled))).origins):
                combination.note(self.made, series, *noted.as_arrays())
            if len((part := part.only(np.isin(rows, wanted))).origins):
                shift = combination.shift(self.made, series, *part.as_arrays())
                yield finished(self.model, series, part, torch.from_numpy(shift))

    def bounded(self, series: Series, origins: Tensor, level: float) -> Iterator[Bounded]:
        """Yield the forecasts from the sorted `origins` with their intervals, some at a time."""
        model, intervals = self.model, self.model.intervals
        offsets = intervals.offsets(level)
        wanted = origins.numpy()
        sampled = self._sampled_before(series, wanted, model.miss_memory or None)
        for part in self.corrected(series, torch.from_numpy(np.union1d(wanted, sampled))):
            rows = part.origins.numpy()
            sizes = part.widened(intervals.sizes(series, part.origins, part.for_sizing))
            unsteered = offsets * sizes
            self._note_bounds(part, unsteered, np.isin(rows, sampled))

            is_wanted = np.isin(rows, wanted)
            if is_wanted.any():
                yield self._steered(series, part.only(is_wanted), _at(unsteered, is_wanted), level)

    def _sampled_before(self, series: Series, wanted: np.ndarray, memory: int | None) -> np.ndarray:
        """Return the new sampled origins that lie at most `memory` rows before a wanted one."""
        if memory is None or not len(wanted):
            return wanted[:0]
        rows = np.arange(max(self.next_row, wanted[0] - memory), wanted[-1] + 1)
        is_kept = wanted[wanted.searchsorted(rows)] - rows <= memory
        is_kept &= rows - series.first.numpy()[rows] >= series.span - 1
        if not self.model.task.horizon:  # when its label arrives, the state is rewound to that row
            is_kept &= ~np.isnan(series.readings.numpy()[rows]).all(1)
        if series.clock_steps is not None:
            is_kept &= self.model.combination.schedule.is_sampled(series.clock_steps[rows])
        return rows[is_kept]

    def _note_bounds(self, part: Corrected, offsets: Tensor, is_sampled: np.ndarray) -> None:
        """Enter the sampled forecasts, with their bounds before any steering, in the ledger."""
        self.bounds.keep(int(part.origins[0]) - self.model.miss_memory)
        if not is_sampled.any():
            return
        noted = part.only(is_sampled)
        point = noted.forecast.model[:, self.probes]
        offsets = _at(offsets[:, :, self.probes], is_sampled)
        below, above = onto_resting_values(
            self.model.training_ranges, noted.rests, self.probes, point, offsets, offsets
        )
        hit_counts = torch.ones_like(point)
        if noted.variance is not None and not self.model.drift.labs:
            hit_counts *= noted.variance[:, self.probes] < 1  # an outage's wide bounds say little
        arrays = (array.numpy() for array in (point, below, above, hit_counts))
        self.bounds.add(noted.origins.numpy(), *arrays)

    def _steered(self, series: Series, part: Corrected, offsets: Tensor, level: float) -> Bounded:
        """Return the bounds, wider after too many misses and narrower after too few."""
        model, intervals = self.model, self.model.intervals
        steered = offsets
        if intervals.memory:
            newest = model.combination.newest_labelled(part.origins.numpy(), self.probes)
            missed, seen = count_misses(self.bounds, series, self.probes, newest, intervals.memory)
            density = model.combination.density(series)
            steered = offsets * intervals.factor(level, missed / density, seen / density)[:, None]
        point = part.forecast.model
        below, above = onto_resting_values(
            model.training_ranges, part.rests, slice(None), point, offsets, steered
        )
        lower, upper = (part.rests.clip(bound) for bound in (point + below, point + above))
        return Bounded(part.origins, part.forecast, lower, upper)


def origins_at_a_time(model: Model) -> int:
    """Return how many origins' forecasts fit the budget, with all that is made from them."""
    return max(_FEWEST_ORIGINS, BUDGETS.chunk_cells // 4 // model.network.scale.numel())


def _at(values: Tensor, mask: np.ndarray) -> Tensor:
    return values if mask.all() else values[..., torch.from_numpy(mask)]
