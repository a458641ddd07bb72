"""The outages of a real roadside station (De Vito and others, 2008)."""

from pathlib import Path

import numpy as np
import pandas as pd

from scripts.accuracy.tasks import load_task
from tests.troubles.harness import Bench, against_last, coverage


def real_outages(bench: Bench, folder: Path) -> pd.DataFrame:
    """Test forecasts on `air_quality`, by what was blank at their origin."""
    task = load_task("air_quality", folder)
    frame = task.series
    edges = [(cause, effect) for cause in frame for effect in frame if cause != effect]
    row = np.arange(len(frame))[:, None]
    age = row - np.maximum.accumulate(np.where(frame.isna(), 0, row))
    just_back = pd.DataFrame(age.max(1) > 3).rolling(8, min_periods=1).max()[0].to_numpy() > 0
    found = []
    for horizon in 1, 24:
        rows = bench.predict(bench.train(frame, edges, horizon=horizon), frame)
        rows = rows[rows["row"] >= task.split[1]].dropna(subset="truth")
        own = age[rows["row"], frame.columns.get_indexer(pd.Index(rows["target"]))]
        oldest, recent = age.max(1)[rows["row"]], just_back[rows["row"]]
        states = {
            "the target, over 3 rows": own > 3,
            "only causes, over 3 rows": (own == 0) & (oldest > 3),
            "nothing, within 8 rows of an outage": (oldest == 0) & recent,
            "nothing": (oldest == 0) & ~recent,
        }
        for state, chosen in states.items():
            ratios = [against_last(part) for _, part in rows[chosen].groupby("target")]
            found.append(
                {
                    "steps": horizon,
                    "blank at the origin": state,
                    "forecasts": chosen.sum(),
                    "error ÷ last value's": float(np.exp(np.log(ratios).mean())),
                    "coverage": coverage(rows[chosen]),
                }
            )
    return pd.DataFrame(found)
