"""How far is what-if from the effect of really setting a tag?"""

from pathlib import Path

import pandas as pd

import dualflow
from dualflow.data.plant import Plant
from scripts.causal import what_if_loops, what_if_real
from tests.causal.what_if.trials import BRIEFLY, holds, reaches

PLANTS = (3600, 20_000)  # rows to train from
SEEDS = (0, 3, 4)  # the design was developed on plants 10 and 11


def run(folder: Path | None) -> pd.DataFrame:
    """The real systems need the `folder` of the public data."""
    rows = [row for length in PLANTS for row in plant_rows(length, SEEDS)] + what_if_loops.run()
    rows += what_if_real.run(folder) if folder else []
    return pd.DataFrame(rows, columns=["measure", "data", "result"])


def plant_rows(length: int, seeds: tuple[int, ...]) -> list[tuple[str, str, str]]:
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
        ("error over the true effect", data, f"{_error(sums):.1%}"),
        (
            "error: median hold; worst tenth",
            data,
            f"{each.median():.1%}; {each.quantile(0.9):.1%}",
        ),
        ("90% bands cover", data, f"{_cover(sums):.1%}"),
    ]
    if future:
        met = f"{sum(miss <= 0.1 for miss in goals)} of {len(goals)}"
        rows += [
            ("90% bands cover, in the future", data, f"{_cover(pd.concat(future)):.1%}"),
            ("reach ends within 10% of the asked change", data, met),
        ]
    return rows


def _error(sums: pd.DataFrame) -> float:
    return (sums["miss"].sum() / sums["effect"].sum()) ** 0.5


def _cover(sums: pd.DataFrame) -> float:
    return sums["covered"].sum() / sums["cells"].sum()
