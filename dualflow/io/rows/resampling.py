"""Several samples to a step: what stands for them, and when a step is complete."""

from collections.abc import Iterable

import numpy as np

from dualflow.data.angles import TURN, dial_start
from dualflow.data.conditioning.kinds import is_angle, is_counter
from dualflow.data.inferred import InferredOptions
from dualflow.io.options import Options
from dualflow.io.rows.sampled_columns import Sampled

_RECENT = 50  # samples that show how often a tag is read


def recognise_kind(name: str, values: np.ndarray, options: Options) -> InferredOptions:
    """Return whether a column's training samples are an angle or a counter.

    That must be known before they are averaged, which would hide it.
    """
    if not len(values):
        return InferredOptions()
    is_open = not options.is_as_read(name)
    if options.is_angle(name) or (is_open and options.angles is None and is_angle(values)):
        return InferredOptions(angles={name: dial_start(values.min())})
    if is_open and is_counter(values, np.diff(values, prepend=np.nan)):
        return InferredOptions(counters=(name,))
    return InferredOptions()


def averaged(column: Sampled, size: int, name: str, inferred: InferredOptions) -> np.ndarray:
    """Return the mean of the readings in each of `size` rows, and NaN where there are none."""
    values, rows = column.values, column.rows
    last = np.full(size, np.nan)
    last[rows] = values
    counts = np.bincount(rows, minlength=size)
    several = counts > 1
    if name in inferred.angles:
        radians = np.radians(values)
        start = inferred.angles[name]
        east, north = (np.bincount(rows, part(radians), size) for part in (np.sin, np.cos))
        degrees = np.degrees(np.arctan2(east, north)).round(9)  # or north may come out as 359.999…
        return np.where(several, (degrees - start) % TURN + start, last)
    if name in inferred.counters:  # a mean across a reset is a count that never was
        several[rows[1:][np.diff(values) < 0]] = False
    return np.divide(np.bincount(rows, values, size), counts, out=last, where=several)


def is_still_open(columns: Iterable[Sampled], now: int, end: int) -> bool:
    """Return whether some column's next sample is due after `now`, and by the `end` of its step."""
    for column in columns:
        times = np.unique(column.readings().times[-_RECENT:])
        if len(times) > 1 and now < times[-1] + np.median(np.diff(times)) <= end:
            return True
    return False
