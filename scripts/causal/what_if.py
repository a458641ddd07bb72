"""How far is what-if from the effect of really setting a tag?"""

from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

import dualflow
from dualflow.api.run import Run
from dualflow.data.plant import Plant
from scripts.causal import what_if_loops, what_if_real
from scripts.causal.what_if_loops import BRIEFLY

PLANTS = {3600: "8%", 20_000: "5%"}  # rows to train from, and the target
SEEDS = (0, 3, 4)  # the design was developed on plants 10 and 11
HOLDS, GOALS, AT, STEPS = 30, 20, 60, 30


def run(folder: Path | None) -> pd.DataFrame:
    """The real systems need the `folder` of the public data."""
    rows = [row for length in PLANTS for row in plant_rows(length, SEEDS)] + what_if_loops.run()
    rows += what_if_real.run(folder) if folder else []
    return pd.DataFrame(rows, columns=["measure", "data", "result", "target"])


def plant_rows(length: int, seeds: tuple[int, ...]) -> list[tuple[str, str, str, str]]:
    past, future, goals = [], [], []
    for seed in seeds:
        plant = Plant(seed)
        fitted = dualflow.fit(plant.simulate(length, seed), plant.graph, train=BRIEFLY)
        past.append(holds(plant, fitted, seed, ahead=False))
        if length == min(PLANTS):
            future.append(holds(plant, fitted, seed, ahead=True))
            goals += reaches(plant, fitted, seed)
    sums, data = pd.concat(past), f"simulated plants, {length:,} rows"
    each = (sums["miss"] / sums["effect"]) ** 0.5
    rows = [
        ("error over the true effect", data, f"{_error(sums):.1%}", PLANTS[length]),
        (
            "error: median hold; worst tenth",
            data,
            f"{each.median():.1%}; {each.quantile(0.9):.1%}",
            "",
        ),
        ("90% bands cover", data, f"{_cover(sums):.1%}", "85–95%"),
    ]
    if future:
        met = f"{sum(miss <= 0.1 for miss in goals)} of {len(goals)}"
        rows += [
            ("90% bands cover, in the future", data, f"{_cover(pd.concat(future)):.1%}", "85–95%"),
            ("reach ends within 10% of the asked change", data, met, "9 of 10"),
        ]
    return rows


def _error(sums: pd.DataFrame) -> float:
    return (sums["miss"].sum() / sums["effect"].sum()) ** 0.5


def _cover(sums: pd.DataFrame) -> float:
    return sums["covered"].sum() / sums["cells"].sum()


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
