"""Lone absurd readings, such as a 9999 that nobody listed as missing."""

import numpy as np

from dualflow.data.table import Table

LONE = 3  # more such readings on one side are behaviour, not glitches
FAR = 10  # times the range of all the others


def blank_glitches(table: Table, training: np.ndarray, validation: np.ndarray) -> list[str]:
    """Make them missing among these two masks of rows, and name them as "column (value)".

    One such reading would otherwise set a column's scale, or decide between models.
    """
    found = []
    for name in sorted(table.frame.columns):
        values = table.frame[name].to_numpy()
        known = values[training & ~np.isnan(values)]
        if len(known) < 20 * LONE:
            continue
        low, high = np.partition(known, [LONE, -1 - LONE])[[LONE, -1 - LONE]]
        margin = FAR * (high - low) or np.inf
        wild = (values < low - margin) | (values > high + margin)
        wild &= training | (validation & ((wild & validation).sum() <= LONE))
        if wild.any():
            found.append(f"{name} ({values[wild][0]:.6g})")
            table.frame[name] = np.where(wild, np.nan, values)
    return found
