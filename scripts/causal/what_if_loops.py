"""Is what-if right, or else silent, about a valve in a control loop?"""

import numpy as np

import dualflow
from dualflow.errors import DualFlowError
from scripts.causal.control_loops import ControlLoop

SEEDS = range(100, 130)  # the design was developed on those below 100
ROWS, AT, STEPS = 3000, 200, 40
BRIEFLY = {"epochs": 1}  # what-if does not read the network


def ask(loop: ControlLoop, seed: int) -> tuple[float, float]:
    """The error over the true effect, and the ratio of the mean effects; NaN if refused.

    In a fresh run, the valve is held where the level would settle 2 units higher.
    """
    run = dualflow.fit(loop.simulate(ROWS, seed), loop.graph, train=BRIEFLY)
    actual = loop.simulate(AT + STEPS, seed + 1000)
    hold = actual["valve"][AT:].mean() + 2 / loop.gain
    try:
        answer = run.what_if({"valve": hold}, AT, STEPS, actual)
    except DualFlowError as error:
        if "never moved independently" not in str(error):
            raise
        return np.nan, np.nan
    truth = (loop.simulate(AT + STEPS, seed + 1000, hold, AT) - actual)["level"][AT:].to_numpy()
    guess = answer.query("node == 'level'").eval("counterfactual - actual").to_numpy()
    return np.linalg.norm(guess - truth) / np.linalg.norm(truth), guess.mean() / truth.mean()


def run() -> list[tuple[str, str, str, str]]:
    """Each loop is tried with set-point moves and without."""
    rows = []
    for moves in (True, False):
        errors, ratios = np.array([ask(ControlLoop.drawn(s, moves), s) for s in SEEDS]).T
        data = f"{len(SEEDS)} simulated loops {'with' if moves else 'without'} set-point moves"
        rows += [
            ("answered", data, f"{np.isfinite(errors).sum()}", "all" * moves),
            ("wrong sign", data, f"{(ratios <= 0).sum()}", "0"),
        ]
        if moves:
            sizes = f"{np.nanmedian(errors):.0%}; {np.nanmax(errors):.0%}"
            rows += [
                ("within 25%", data, f"{(errors <= 0.25).sum()}", "all"),
                ("error: median; worst", data, sizes, ""),
            ]
    return rows
