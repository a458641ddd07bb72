"""How far is what-if from the effect of really holding a tag in the simulated plant?"""

from pathlib import Path

import numpy as np
import pandas as pd

from dualflow.api.inputs import read_for
from dualflow.causal.what_if import what_if
from dualflow.data.plant import Plant
from dualflow.model.model import Model
from scripts.causal.root_cause import trained

PLANTS = {3600: (0, 3, 4), 20_000: (0, 3, 4)}  # rows to train from: seeds
HOLDS, AT, STEPS = 30, 60, 30


def run(folder: Path | None) -> pd.DataFrame:
    """Only a simulator knows the true effect, so `folder` is not used."""
    rows = []
    for length, seeds in PLANTS.items():
        found = []
        for seed in seeds:
            plant = Plant(seed)
            model = trained(plant.simulate(length, seed), plant.graph, targets="all")
            found.append(squares(plant, model, seed))
        holds, data = pd.concat(found), f"simulated, {length:,} rows"
        errors = {
            "error, all descendants": (holds["miss"].sum() / holds["effect"].sum()) ** 0.5,
            "error, direct effects": (holds["near miss"].sum() / holds["near"].sum()) ** 0.5,
            "error, median hold": (holds["miss"] / holds["effect"]).median() ** 0.5,
            "error, worst tenth from": (holds["miss"] / holds["effect"]).quantile(0.9) ** 0.5,
        }
        for measure, error in errors.items():
            rows.append((f"what-if {measure}", data, f"{error:.1%}", "15%" * ("all" in measure)))
    return pd.DataFrame(rows, columns=["measure", "data", "result", "target"])


def squares(plant: Plant, model: Model, seed: int) -> pd.DataFrame:
    """Summed squares of error and true effect, in spreads, for each of some tags.

    In a fresh run, the tag is held one spread from its centre, on the side where it is not.
    """
    rng, found = np.random.default_rng(seed), []
    centre, spread = pd.Series(plant.centre, plant.names), pd.Series(plant.spread, plant.names)
    for case, name in enumerate(rng.choice(sorted({c for c, _ in plant.edges}), HOLDS, False)):
        actual = plant.simulate(AT + STEPS, 1000 + case)
        side = -np.sign(actual[name].iloc[AT] - centre[name])
        hold = {str(name): centre[name] + side * spread[name]}
        truth = plant.simulate(AT + STEPS, 1000 + case, hold=hold, at=AT).iloc[AT:]
        answer = what_if(model, read_for(model, actual), hold, truth.index[0], STEPS, "")
        guess = answer.pivot(index="time", columns="node", values="counterfactual")
        guess = guess.drop(columns=name)
        miss, effect = ((((x - truth) / spread) ** 2)[guess.columns].sum() for x in (guess, actual))
        near = [child for cause, child in plant.edges if cause == name]
        found.append((miss.sum(), effect.sum(), miss[near].sum(), effect[near].sum()))
    return pd.DataFrame(found, columns=["miss", "effect", "near miss", "near"])
