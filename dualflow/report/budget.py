"""How much of the forecasts fits into a page."""

from typing import NamedTuple

import numpy as np

FEWEST_POINTS, ENOUGH_POINTS, MOST_POINTS = 60, 1000, 6000  # in a chart
FAN_SHARE = 1 / 4  # of the room, at most
_BASE64 = 4 / 3
_WRAPPING = 1400  # bytes of JSON round one target's arrays


class Budget(NamedTuple):
    """So many `targets` are charted at these `horizons`, with so many `points` and `fans` each."""

    targets: int
    horizons: np.ndarray
    points: int
    fans: int

    @classmethod
    def within(
        cls, room: int, fixed: np.ndarray, lines: np.ndarray, rows: int, horizons: int, fan: int
    ) -> "Budget":
        """Return what `room` bytes hold: targets first, then enough points, then horizons.

        Args:
            fixed, lines: for each target, the bytes of its other figures, and its contributions.
            fan: the numbers in one fan.
        """
        fixed = fixed + _WRAPPING + 8 * horizons * _BASE64  # with the constants
        per_row = 14 * _BASE64  # a time, a reading, and whether the lines reach them
        per_horizon = (8 + 2 * lines) * _BASE64  # a forecast, two bounds and the contributions
        fewest = min(2, horizons)
        least = min(rows, FEWEST_POINTS) * (per_row + fewest * per_horizon)
        least /= 1 - FAN_SHARE * bool(fan)
        targets = max(1, int((np.cumsum(fixed + least) <= room).sum()))

        left = room - fixed[:targets].sum()
        per_fan = (8 + targets * (4 + 2 * fan)) * _BASE64
        fans = int(np.clip(FAN_SHARE * left // per_fan, 1, rows)) * bool(fan)
        left -= fans * per_fan
        row = targets * per_row
        horizon = per_horizon[:targets].sum()
        count = int(np.clip((left / min(rows, ENOUGH_POINTS) - row) // horizon, fewest, horizons))
        points = int(np.clip(left // (row + count * horizon), FEWEST_POINTS // 2, MOST_POINTS))
        return cls(targets, np.linspace(0, horizons - 1, count).round().astype(int), points, fans)
