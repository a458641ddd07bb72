"""Is what-if right, or else silent, about a valve in a control loop?"""

import numpy as np

from tests.causal.what_if.control_loops import ControlLoop
from tests.causal.what_if.trials import ask

SEEDS = range(100, 130)  # the design was developed on those below 100


def run() -> list[tuple[str, str, str]]:
    """Each loop is tried with set-point moves and without."""
    rows = []
    for moves in (True, False):
        errors, ratios = np.array([ask(ControlLoop.drawn(s, moves), s) for s in SEEDS]).T
        data = f"{len(SEEDS)} simulated loops {'with' if moves else 'without'} set-point moves"
        rows += [
            ("answered", data, f"{np.isfinite(errors).sum()}"),
            ("wrong sign", data, f"{(ratios <= 0).sum()}"),
        ]
        if moves:
            sizes = f"{np.nanmedian(errors):.0%}; {np.nanmax(errors):.0%}"
            rows += [
                ("within 25%", data, f"{(errors <= 0.25).sum()}"),
                ("error: median; worst", data, sizes),
            ]
    return rows
