"""Floors, ceilings and other values that a tag rests on."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dualflow.data.windows.series import Series
from dualflow.model.corrections.training_ranges import TrainingRanges
from dualflow.stats.runs import held_within

ROUNDING = 1e-5  # standard deviations; more than float32 loses


class RestingValues(NamedTuple):
    """Standardised values that a target may read exactly. Each is (targets, 1, batch).

    Attributes:
        floor, ceiling: infinite where there is none.
        resting: the last reading if it is on a limit or the tag mostly stands still; else NaN.
        idle: the limit on which the tag sits in most rows; else NaN.
    """

    floor: Tensor
    ceiling: Tensor
    resting: Tensor
    idle: Tensor

    def clip(self, values: Tensor) -> Tensor:
        return values.clamp(self.floor, self.ceiling)


def resting_values(
    ranges: TrainingRanges, series: Series, origins: Tensor, last: Tensor, memory: int
) -> RestingValues:
    """Return those at each of the sorted `origins`, whose last readings are `last`.

    A limit that was only seen in training is lifted while a reading within `memory` rows passed it.
    """
    rows = origins.numpy()
    recent = slice(max(0, rows[0] - memory), rows[-1] + 1)
    readings = _arrived(ranges, series, recent)
    limits = np.empty((2, len(series.own), 1, len(rows)), np.float32)
    for side, sign in enumerate((-1, 1)):
        seen: np.ndarray = ranges.limits[0, side]
        firm: np.ndarray = ranges.limits[1, side]
        limits[side] = np.where(np.isinf(seen), firm, seen)[:, None, None]
        if np.isinf(seen).all():
            continue
        extreme = (np.fmin if sign < 0 else np.fmax).reduce(readings)
        for target in np.flatnonzero(sign * (extreme - seen) > ROUNDING):
            has_passed = sign * (readings[:, target] - seen[target]) > ROUNDING
            was_passed = held_within(has_passed, memory)[rows - recent.start]
            limits[side, target, 0, was_passed] = firm[target]

    floor, ceiling = torch.from_numpy(limits)
    stands_still = torch.from_numpy(ranges.stands_still)[:, None, None]
    is_resting = stands_still | (last == floor) | (last == ceiling)
    idle = torch.from_numpy(ranges.idle)[:, None, None].expand_as(floor)
    return RestingValues(floor, ceiling, last.masked_fill(~is_resting, torch.nan), idle)


def _arrived(ranges: TrainingRanges, series: Series, rows: slice) -> np.ndarray:
    """Return each target's readings in the `rows` where they arrive, upset or not."""
    if ranges.lab_delays:
        sampled = np.arange(rows.start, rows.stop)[:, None] - [*ranges.lab_delays.values()]
        labels = np.take_along_axis(series.readings.numpy(), sampled.clip(0), 0)
        return np.where(sampled >= 0, labels, np.nan)
    readings = series.own_readings[rows]
    if series.upsets is None:
        return readings
    upsets = series.upsets.numpy()[rows][:, series.own.numpy()]
    return np.fmin(readings, upsets)  # one of the two is NaN


def onto_resting_values(
    ranges: TrainingRanges,
    rests: RestingValues,
    horizons: np.ndarray | slice,
    point: Tensor,
    unsteered: Tensor,
    offsets: Tensor,
) -> tuple[Tensor, Tensor]:
    """Return the `offsets` (2, targets, horizons, batch) of the bounds, taking in resting values.

    Many readings may be exactly such a value, and a bound that falls just short of it misses them
    all. So it is taken in where the tag usually reads it, and wherever it lies within one width of
    the `unsteered` interval.
    """
    below, above = offsets
    for value, is_usual in [(rests.resting, ranges.stays), (rests.idle, ranges.returns)]:
        if value.isnan().all():
            continue
        offset = value - point
        width = unsteered[1] - unsteered[0]
        is_taken = (offset >= unsteered[0] - width) & (offset <= unsteered[1] + width)
        is_taken |= torch.from_numpy(is_usual[:, horizons, None]) & ~value.isnan()
        below = torch.where(is_taken, below.minimum(offset - ROUNDING / 2), below)
        above = torch.where(is_taken, above.maximum(offset + ROUNDING / 2), above)
    return below, above


def snap_to_limits(limits: np.ndarray, scale: np.ndarray, values: np.ndarray) -> None:
    """Put `values` (targets, horizons, batch), in their units, exactly on any limit they touch.

    `limits` is `TrainingRanges.limits_in_units`, and `scale` each target's standard deviation.
    """
    tolerance = ROUNDING * scale[:, None, None]
    for limit in limits.reshape(4, -1, 1, 1):
        if np.isfinite(limit).any():
            np.copyto(values, limit, where=abs(values - limit) < tolerance)
