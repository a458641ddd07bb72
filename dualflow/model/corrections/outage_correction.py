"""Mending forecasts while inputs are out or wild, with the filter of `outages`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dualflow.data.task import Task
from dualflow.data.windows.running_sums import LARGEST_INPUT
from dualflow.data.windows.series import PLAUSIBLE_RANGES, Series
from dualflow.model.corrections.input_flags import InputFlags
from dualflow.model.corrections.outages import AGES, ERROR, RESIDUALS, Outages, between_knots
from dualflow.model.corrections.training_ranges import TrainingRanges
from dualflow.nn.decoder import profile_rows
from dualflow.nn.forecaster import Forecast
from dualflow.nn.linear import LinearFlow


def recent_residuals(
    network: Callable[[Tensor], Forecast], series: Series, origins: Tensor, raw: Forecast
) -> Tensor:
    """Return the one-step errors in each origin's last rows. Shape (targets, batch, RESIDUALS).

    `raw` is what the `network` forecasts from the sorted `origins`. The oldest error comes first.
    It is NaN where a reading was missing, or the stretch is too young.
    """
    rows = (origins[:, None] - torch.arange(RESIDUALS, -1, -1)).clamp(min=0)
    others = rows.unique()
    others = others[~torch.isin(others, origins)]
    more = network(others)
    sorted_rows, order = torch.cat([origins, others]).sort()
    places = order[torch.searchsorted(sorted_rows, rows)]
    next_step = torch.cat([raw.model[:, 0], more.model[:, 0]], 1)[:, places]
    last = torch.cat([raw.last[:, 0], more.last[:, 0]], 1)[:, places]

    is_read = (rows >= series.first[origins, None] + series.span - 1).expand_as(last)
    if series.age is not None:
        is_read = is_read & (series.age[rows][..., series.own] == 0).permute(2, 0, 1)
    labels = last[..., 1:].masked_fill(~(is_read[..., 1:] & is_read[..., :-1]), torch.nan)
    return series.errors(labels, next_step[..., :-1])


@dataclass(frozen=True)
class OutageCorrection:
    """The `outages` of one model, with what it takes to apply them.

    Attributes:
        is_seasonal: (targets,) whether the clock and the profiles decide a target's forecast.
    """

    outages: Outages
    task: Task
    ranges: TrainingRanges
    is_seasonal: Tensor

    @classmethod
    def of(
        cls, outages: Outages, task: Task, ranges: TrainingRanges, linear: LinearFlow
    ) -> "OutageCorrection":
        """Return it. A target is seasonal if the far forecast follows under half of its level."""
        is_seasonal = torch.zeros(len(task.targets), dtype=torch.bool)
        if task.lags.seasons:
            offsets, _ = profile_rows(task.lags, len(task.steps))
            by_window = linear.weight[linear.loops, -1].sum(1)
            is_seasonal = by_window + linear.season_weight[:, -1, offsets].sum(1) < 0.5
        return cls(outages, task, ranges, is_seasonal)

    def shift(
        self, series: Series, origins: Tensor, change: Tensor, flags: InputFlags, residuals: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return what to add to the forecast, and to its variance as a multiple of the usual one.

        `change` (targets, horizons, batch) is the forecast less the last reading, and `residuals`
        are the `recent_residuals`.
        """
        outages = self.outages
        targets, horizons, _ = change.shape
        cause, effect = map(torch.from_numpy, self.task.link_ends)
        age = torch.from_numpy(flags.age)
        excess, leap = self._excess_and_leap(series, origins, flags)
        shift, variance = torch.zeros(2, *change.shape)
        is_troubled = ((age > 0) | (excess > 0))[:, cause] & torch.from_numpy(self.ranges.heeded)
        if not is_troubled.any():
            return shift, variance

        # The troubled edges form a group for each pair of an origin and a target.
        batch, edges = is_troubled.nonzero().T
        cells = batch, cause[edges]
        pairs, group, counts = (batch * targets + effect[edges]).unique_consecutive(True, True)
        at, target = pairs // targets, pairs % targets
        added = outages.added(edges, age[cells], leap[cells], counts.cumsum(0) - counts)

        # The filter reads the change, the last residual and the mean of the earlier ones.
        own_residuals = residuals[target, at]
        fed_back = torch.stack([own_residuals[:, -1], own_residuals[:, :-1].mean(1)], 1)
        is_out = age[at, series.own[target]] > 0
        reads_change = ~(self.is_seasonal[target] & is_out)  # the seasons run on regardless
        is_usable = torch.cat([reads_change[:, None], ~fed_back.isnan()], 1)
        is_usable &= not self.task.hidden  # a soft sensor has no reading of its own to go by
        mostly_healthy = 2 * counts <= effect.bincount()[target] + 1
        gains, left = outages.filter(target, added, is_usable, mostly_healthy & is_out)
        inputs = [change[target, :, at], *fed_back.nan_to_num(0.0).T[..., None]]
        for gain, values in zip(gains.unbind(2), inputs, strict=True):
            shift[target, :, at] += between_knots(gain, horizons) * values

        # A wild reading may be false. An upset one may be true, or may end: after n rows, with a
        # chance of about 1 in n.
        risk = excess.square() + leap.square() / age.clamp(1, AGES[-1])
        is_loop = cause[edges] == series.own[effect[edges]]
        slope = torch.where(is_loop[:, None], 1, outages.slope[edges])
        effect_of_risk = risk[cells][:, None] * slope.square() / outages.noise[effect[edges]]
        variance[target, :, at] = between_knots(left.index_add_(0, group, effect_of_risk), horizons)
        return shift, variance

    def after_gaps(self, series: Series, origins: Tensor) -> Tensor | None:
        """Return the variance added by causes that came back in the last two rows, or None.

        The line across a gap misses the readings just before its end, and is counted as a reading
        two rows old. A row later it weighs less: by the square of its lag.
        """
        if series.age is None:
            return None
        ages, rows = series.age.numpy(), origins.numpy()
        was_out = ages[np.maximum(rows - np.array([[1], [2]]), series.first.numpy()[rows])] > 0
        weight = np.maximum(was_out[0], was_out[1] / 4) * (ages[rows] == 0) * (self.ranges.gap == 1)
        cause, effect = self.task.link_ends
        edges = np.flatnonzero(weight.any(0)[cause] & (cause != self.task.own_channels[effect]))
        if not len(edges):
            return None

        targets = torch.from_numpy(effect[edges])
        two_rows_old = self.outages.stale[torch.from_numpy(edges), AGES.index(2), :, ERROR, ERROR]
        by_edge = between_knots(two_rows_old / self.outages.noise[targets], len(series.steps))
        added = by_edge[..., None] * torch.from_numpy(weight[:, cause[edges]].T).float()[:, None]
        return torch.zeros(len(series.own), *added.shape[1:]).index_add_(0, targets, added)

    def _excess_and_leap(
        self, series: Series, origins: Tensor, flags: InputFlags
    ) -> tuple[Tensor, Tensor]:
        """Return how far each input lies beyond the plausible, and how far an upset one has leapt.

        Both are in standard deviations. Shape (batch, channels).
        """
        excess = torch.from_numpy((flags.beyond - PLAUSIBLE_RANGES).clip(0) * self.ranges.width)
        leap = (torch.from_numpy(flags.upset) - series.last(origins)).abs().nan_to_num(0.0)
        return excess.float().clamp(max=LARGEST_INPUT), leap.clamp(max=LARGEST_INPUT)
