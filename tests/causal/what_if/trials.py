"""What-if against simulators in which the tag is really set. The benchmark runs more of these."""

import networkx as nx
import numpy as np
import pandas as pd

import dualflow
from dualflow.api.run import Run
from dualflow.data.plant import Plant
from dualflow.errors import DualFlowError
from tests.causal.what_if.control_loops import ControlLoop

HOLDS, GOALS, AT, STEPS = 30, 20, 60, 30
LOOP_ROWS, LOOP_AT, LOOP_STEPS = 3000, 200, 40
BRIEFLY = {"epochs": 1}  # what-if does not read the network


def holds(plant: Plant, fitted: Run, seed: int, ahead: bool, count: int = HOLDS) -> pd.DataFrame:
    """Summed squares of error and true effect, in spreads, and the band's hits, for some tags.

    In a fresh run, the tag is held one spread from its centre, on the side where it is not. Only
    values that the hold changes count for the band. With `ahead`, the table ends before the hold.
    """
    rng, found = np.random.default_rng(seed), []
    centre, spread = pd.Series(plant.centre, plant.names), pd.Series(plant.spread, plant.names)
    for case, name in enumerate(rng.choice(sorted({c for c, _ in plant.edges}), count, False)):
        actual = plant.simulate(AT + STEPS, 1000 + case)
        side = -np.sign(actual[name].iloc[AT] - centre[name])
        hold = {str(name): centre[name] + side * spread[name]}
        truth = plant.simulate(AT + STEPS, 1000 + case, hold=hold, at=AT).iloc[AT:]
        asked = (None, STEPS, actual[:AT]) if ahead else (truth.index[0], STEPS, actual)
        answer = (
            fitted.what_if(hold, *asked).query("node != @name").pivot(index="time", columns="node")
        )
        guess = answer["counterfactual"]
        truth, unit = truth[guess.columns], spread[guess.columns]
        miss, effect = (guess - truth) / unit, (truth - actual[AT:][guess.columns]) / unit
        changed = effect.abs() > 1e-4
        covered = changed & (answer["lower"] <= truth) & (truth <= answer["upper"])
        found.append([part.sum(axis=None) for part in (miss**2, effect**2, covered, changed)])
    return pd.DataFrame(found, columns=["miss", "effect", "covered", "cells"])


def reaches(plant: Plant, fitted: Run, seed: int, count: int = GOALS) -> list[float]:
    """The simulator's miss over the asked change, with the setting that what-if finds.

    The goal is a tag one or two edges below a source, at the value that a random setting of that
    source gives it, if that is a change of a quarter of a spread or more.
    """
    rng, graph, misses = np.random.default_rng(seed), nx.DiGraph(plant.edges), []
    centre, spread = pd.Series(plant.centre, plant.names), pd.Series(plant.spread, plant.names)
    sources = sorted(set(graph) - set(plant.targets))
    while len(misses) < count:
        by, noise = str(rng.choice(sources)), int(rng.integers(2000, 10**6))
        goal = str(rng.choice(sorted(set(nx.ego_graph(graph, by, 2)) - {by})))
        actual = plant.simulate(AT + STEPS, noise)

        def end(setting: float, by: str = by, goal: str = goal, noise: int = noise) -> float:
            return plant.simulate(AT + STEPS, noise, hold={by: setting}, at=AT)[goal].iloc[-1]

        value = end(centre[by] + rng.uniform(-1, 1) * spread[by])
        if abs(change := value - actual[goal].iloc[-1]) >= spread[goal] / 4:
            answer = fitted.what_if(
                None, actual.index[AT], STEPS, actual, reach={goal: value}, by=by
            )
            setting = answer.loc[answer["node"] == by, "counterfactual"].iloc[0]
            misses.append(abs((end(setting) - value) / change))
    return misses


def ask(loop: ControlLoop, seed: int) -> tuple[float, float]:
    """The error over the true effect, and the ratio of the mean effects; NaN if refused.

    In a fresh run, the valve is held where the level would settle 2 units higher.
    """
    run = dualflow.fit(loop.simulate(LOOP_ROWS, seed), loop.graph, train=BRIEFLY)
    actual = loop.simulate(LOOP_AT + LOOP_STEPS, seed + 1000)
    hold = actual["valve"][LOOP_AT:].mean() + 2 / loop.gain
    try:
        answer = run.what_if({"valve": hold}, LOOP_AT, LOOP_STEPS, actual)
    except DualFlowError as error:
        if "never moved independently" not in str(error):
            raise
        return np.nan, np.nan
    truth = (loop.simulate(LOOP_AT + LOOP_STEPS, seed + 1000, hold, LOOP_AT) - actual)["level"][
        LOOP_AT:
    ].to_numpy()
    guess = answer.query("node == 'level'").eval("counterfactual - actual").to_numpy()
    return np.linalg.norm(guess - truth) / np.linalg.norm(truth), guess.mean() / truth.mean()
