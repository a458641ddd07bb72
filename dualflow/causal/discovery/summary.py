"""A discovered graph in a few sentences."""

import numpy as np
import pandas as pd

from dualflow.causal.discovery.sample import Sample
from dualflow.errors import listing

DISCOVERED = (
    "This graph was discovered from the data. An edge is a cause only if there is no hidden common "
    "cause, so check it against what you know."
)


def arrows(edges: pd.DataFrame, sign: str = "→") -> list[str]:
    return [f"{row.cause} {sign} {row.effect}" for row in edges.itertuples()]


def summarise(edges: pd.DataFrame, sample: Sample, fdr: float) -> tuple[str, ...]:
    """What was found, what the data could not tell, and what was set aside."""
    found, given = edges[~edges["given"]], edges[edges["given"]]
    open_ = found[~found["directed"] & (found["cause"] < found["effect"])]
    count = int(found["directed"].sum()) + len(open_)
    beside = f" beside the {len(given):,} given" if len(given) else ""
    notes = [
        f"Found {f'{count:,}' if count else 'no'} edge{'s' * (count != 1)}{beside} among "
        f"{len(sample.names):,} column{'s' * (len(sample.names) != 1)}, at a false-discovery "
        f"rate of {100 * fdr:g}%."
    ]
    tested = np.isin(np.arange(len(sample.names)), list(sample.rows))
    idle = [name for name, ok in zip(sample.names, tested, strict=True) if not ok]
    seldom = [name for at, name in enumerate(sample.names) if tested[at] and sample.seldom[at]]
    lists = {
        "Acting within one row, in a direction that the data does not show": arrows(open_, "–"),
        "Given, and kept, but without evidence in the data": arrows(given[given["lag"].isna()]),
        "Not tested, for too few readings or changes": idle,
        "Read so seldom that their effects may be missed": seldom,
    }
    notes += [f"{what} ({len(of):,}): {listing(of, 3)}." for what, of in lists.items() if of]
    return (*notes, *sample.notes, DISCOVERED)
