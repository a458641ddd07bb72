"""Series that share a name and a period, and differ only by a label such as a host or a site.

They must never be merged into one. InfluxDB's get names of their own, and any others are refused.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from dualflow.config.reading import NeedsKey
from dualflow.data.time.grid import is_uneven
from dualflow.io.files.sheets import distinct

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


def label_of_parallel_series(
    keys: pd.DataFrame,
    columns: Iterable[tuple[np.ndarray, np.ndarray | None]],
    labels: dict[int, np.ndarray],
) -> int | None:
    """Return the column of `labels` that shows some tag to be several series, if any does.

    Args:
        keys: each row's `time` in ticks, and its `episode`.
        columns: the readings of each tag, and the rows that they stand in; None for all rows.
    """
    for values, rows in columns:
        read = ~np.isnan(values)
        rows = np.flatnonzero(read) if rows is None else rows[read]
        samples = keys.iloc[rows].assign(value=values[read])
        for at, codes in labels.items():
            labelled = samples.assign(label=codes[rows])
            is_free_text = 2 * labelled["label"].nunique() > len(labelled)
            if not is_free_text and (_explains_repeats(labelled) or _explains_jumps(labelled)):
                return at
    return None


def _explains_repeats(samples: pd.DataFrame) -> bool:
    """Return whether many times repeat with other readings, but hardly any under one label."""
    repeats = samples.duplicated(["episode", "time"]).sum()
    copies = samples.duplicated(["episode", "time", "value"]).sum()
    if repeats - copies <= MOST_CLASHES * len(samples):
        return False
    return samples.duplicated(["episode", "time", "label"]).sum() <= MOST_CLASHES * repeats


def _explains_jumps(samples: pd.DataFrame) -> bool:
    """Return whether labels take turns at uneven times, each with a smoother series of its own."""
    samples = samples.sort_values(["episode", "time"], kind="stable")
    takes_turns = (samples["label"].diff() != 0).mean() > 1 / 3
    if not (takes_turns and is_uneven(samples["time"].to_numpy())):
        return False
    step_within = samples.groupby("label")["value"].diff().abs().mean()
    return 2 * step_within < samples["value"].diff().abs().mean()


def parallel_series(source: str, labels: list[str], tag: str | None) -> NeedsKey:
    """Return the error for series that differ by `labels`. `tag` is a long table's name column."""
    problem = (
        f"{source} holds several series for the same period, told apart by its column "
        f"'{labels[0]}'."
    )
    remedy = f"If they are separate recordings or machines, set data.episode to {labels[0]}."
    if tag is not None:
        remedy += (
            f" If they are different sensors, set data.tag to [{', '.join([*labels, tag])}]: each "
            "is then named by those cells, joined with a space, and a graph must name it so too."
        )
    return NeedsKey(f"{problem} {remedy}", "episode", problem)
