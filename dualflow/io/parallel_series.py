"""Series that share a name and a period, and differ only by a label such as a host or a site.

They must never be merged into one. InfluxDB's get names of their own, and any others are refused.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from dualflow.config.reading import NeedsKey
from dualflow.io.sheets import distinct

MOST_CLASHES = 0.2  # the share of times that may repeat with another reading, as corrections do


def label_codes(cells: pa.Array) -> np.ndarray:
    """Return a number for each row, the same for the same text."""
    text, rows = distinct(cells)
    return pd.factorize(text.to_numpy(zero_copy_only=False))[0][rows]


def separating_columns(
    times: pd.Index, series: np.ndarray, labels: dict[int, np.ndarray]
) -> list[int]:
    """Return the fewest of the columns `labels` that split each of the `series` into single ones.

    A label separates series if its values take turns in time. One that changes once, such as a
    firmware version, does not.
    """
    in_time = np.argsort(pd.factorize(times, sort=True)[0], kind="stable")
    chosen = []
    for at in sorted(labels, key=lambda at: -labels[at].max()):  # a host says more than its region
        order = in_time[np.argsort(series[in_time], kind="stable")]
        switches = (np.diff(series[order]) == 0) & (np.diff(labels[at][order]) != 0)
        split, kinds = pd.factorize(series * (labels[at].max() + 1) + labels[at])
        if switches.sum() > len(kinds):
            chosen.append(at)
            series = split
    return sorted(chosen)


def label_of_clashes(
    keys: pd.DataFrame,
    columns: Iterable[tuple[np.ndarray, np.ndarray | None]],
    labels: dict[int, np.ndarray],
) -> int | None:
    """Return the column of `labels` that explains why times repeat with other readings, if any.

    Args:
        keys: each row's time, and its episode if there are episodes.
        columns: the readings of each tag, and the rows that they stand in; None for all rows.
    """
    for values, rows in columns:
        read = ~np.isnan(values)
        rows = np.flatnonzero(read) if rows is None else rows[read]
        own = keys.iloc[rows]
        repeats = own.duplicated().sum()
        if repeats <= MOST_CLASHES * len(own):
            continue
        copies = own.assign(value=values[read]).duplicated().sum()
        if repeats - copies <= MOST_CLASHES * len(own):
            continue
        for at, codes in labels.items():
            is_free_text = 2 * len(np.unique(codes[rows])) > len(rows)
            left = own.assign(label=codes[rows]).duplicated().sum()
            if not is_free_text and left <= MOST_CLASHES * repeats:
                return at
    return None


def parallel_series(source: str, labels: list[str], tag: str | None) -> NeedsKey:
    """Return the error for series that differ by `labels`. `tag` is a long table's name column."""
    message = (
        f"{source} holds several series for the same times, told apart by its column "
        f"'{labels[0]}'. If they are separate recordings or machines, set data.episode to "
        f"{labels[0]}."
    )
    if tag is not None:
        message += (
            f" If they are different sensors, set data.tag to [{', '.join([*labels, tag])}]: each "
            "is then named by those cells, joined with a space, and a graph must name it so too."
        )
    return NeedsKey(message, "episode")
