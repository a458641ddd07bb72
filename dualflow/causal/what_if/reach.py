"""The setting of one tag that brings another to a value."""

import numpy as np

from dualflow.causal.what_if.simulator import Change, CounterfactualSimulator

# Settings that are simulated together, and how often. Two rounds narrow the range 144-fold.
_GRID, _ROUNDS = 13, 2


def find_setting(
    simulator: CounterfactualSimulator, change: Change, by: int, goal: int, value: float
) -> tuple[float, bool]:
    """Return a setting of the node `by`, and whether it brings the node `goal` to `value`.

    Both are standardised, and the setting lies within the training range. Of several that reach the
    value, it is the nearest to the present one. If none does, it is the one that comes closest.
    """
    dynamics = simulator.dynamics
    scaling = dynamics.model.scaling.of([by])
    low, high = dynamics.standardised(by, np.append(scaling.low, scaling.high))
    present = simulator.signals.filled(by)[max(0, simulator.start - 1)]

    def misses_at(settings: np.ndarray) -> np.ndarray:
        levels, shift = (part.repeat(len(settings), 2) for part in change)
        levels[:, simulator.held.index(by)] = settings
        return simulator.ends(Change(levels, shift), goal) - value

    def closest(settings: np.ndarray, misses: np.ndarray) -> int:
        return int(np.lexsort([abs(settings - present), abs(misses)])[0])

    if dynamics.signals.levels(by) == 2:  # a switch has no setting in between
        ends = np.array([low, high])
        return float(ends[closest(ends, misses_at(ends))]), False

    for _ in range(_ROUNDS):
        grid = np.linspace(low, high, _GRID)
        misses = misses_at(grid)
        crossings = np.flatnonzero(misses[:-1] * misses[1:] <= 0)
        if len(crossings):
            at = crossings[np.abs(grid[crossings] + grid[crossings + 1] - 2 * present).argmin()]
            low, high = grid[at], grid[at + 1]
            share = abs(misses[at]) / (abs(misses[at]) + abs(misses[at + 1]) + 1e-12)
            setting = low + share * (high - low)
        else:
            at = closest(grid, misses)
            low = grid[max(0, at - 1)]
            high = grid[min(_GRID - 1, at + 1)]
            setting = grid[at]
    return float(setting), bool(len(crossings))
