"""The setting of one tag that brings another to a value."""

import numpy as np

from dualflow.causal.what_if.simulator import Change, CounterfactualSimulator

GRID, ROUNDS = 13, 2


def find_setting(
    worlds: CounterfactualSimulator, change: Change, by: int, goal: int, value: float
) -> tuple[float, bool]:
    """The standardised setting within the training range, and whether it reaches `value`.

    Of several that do, it is the nearest to the present one. If none does, it comes closest.
    """
    dynamics, place = worlds.dynamics, worlds.held.index(by)
    scaling = dynamics.model.scaling.of([by])
    low, high = dynamics.standard(by, np.append(scaling.low, scaling.high))
    present = worlds.record.filled(by)[max(0, worlds.start - 1)]
    switch = dynamics.record.levels(by) == 2
    for _ in range(ROUNDS):
        grid = np.linspace(low, high, 2 if switch else GRID)
        levels, shift = (part.repeat(len(grid), 2) for part in change)
        levels[:, place] = grid
        misses = worlds.ends(Change(levels, shift), goal) - value
        crossed = np.flatnonzero(misses[:-1] * misses[1:] <= 0)
        best = int(np.lexsort([abs(grid - present), abs(misses)])[0])
        setting, around = grid[best], [max(0, best - 1), min(len(grid) - 1, best + 1)]
        if switch:
            return float(setting), False
        if len(crossed):
            at = crossed[np.abs(grid[crossed] + grid[crossed + 1] - 2 * present).argmin()]
            share = abs(misses[at]) / (abs(misses[at]) + abs(misses[at + 1]) + 1e-12)
            setting, around = grid[at] + share * (grid[at + 1] - grid[at]), [at, at + 1]
        low, high = grid[around]
    return float(setting), bool(len(crossed))
