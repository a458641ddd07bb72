"""A discovered graph in a few sentences."""

import pandas as pd

from dualflow.causal.discovery.sample import Sample
from dualflow.errors import counted, listing

DISCOVERED = (
    "This graph was discovered from the data. An edge is a cause only if there is no hidden common "
    "cause, so check it against what you know."
)


def arrows(edges: pd.DataFrame, sign: str = "→") -> list[str]:
    """Return each edge as text, such as "rain → river"."""
    return [f"{row.cause} {sign} {row.effect}" for row in edges.itertuples()]


def summarise(edges: pd.DataFrame, sample: Sample, fdr: float) -> tuple[str, ...]:
    """Return sentences on what was found, what the data could not tell, and what was set aside."""
    found, given = edges[~edges["given"]], edges[edges["given"]]
    undirected = found[~found["directed"] & (found["cause"] < found["effect"])]  # each only once
    count = int(found["directed"].sum()) + len(undirected)
    beside = f" beside the {len(given):,} given" if len(given) else ""
    notes = [
        f"Found {counted(count, 'edge') if count else 'no edges'}{beside} among "
        f"{counted(len(sample.names), 'column')}, at a false-discovery rate of {100 * fdr:g}%."
    ]

    untested = [name for at, name in enumerate(sample.names) if at not in sample.rows]
    seldom_read = [sample.names[at] for at in sample.rows if sample.is_seldom_read[at]]
    lists = {
        "Acting within one row, in a direction that the data does not show": arrows(
            undirected, "–"
        ),
        "Given, and kept, but without evidence in the data": arrows(given[given["lag"].isna()]),
        "Not tested, for too few readings or changes": untested,
        "Read so seldom that their effects may be missed": seldom_read,
    }
    for heading, items in lists.items():
        if items:
            notes.append(f"{heading} ({len(items):,}): {listing(items, 3)}.")
    return (*notes, *sample.notes, DISCOVERED)
