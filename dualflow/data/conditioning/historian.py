"""Values that a historian made up between its stored points: interpolated, or held flat."""

import numpy as np

FEWEST = 12  # stored points from which a habit is judged
LATEST = 2**14  # rows in which interpolation is looked for
SINGLE = 2.0**-21  # four roundings of a float32


def straightness(values: np.ndarray) -> float | None:
    """If the tag is interpolated: the largest bend that rounding leaves in a straight line.

    It is if straight slopes make up much of it and meet at clear corners. A true ramp is told by
    resting between its slopes, by using few rates, by rising and falling in turn, or by slopes that
    are all long and uneven.
    """
    values = values[: len(values) - np.isnan(values[::-1]).argmin()][-LATEST:]
    before, after = np.diff(values[:-1]), np.diff(values[1:])
    bends = abs(after - before)
    levels = np.unique(values[~np.isnan(values)])
    if len(levels) < 2 * FEWEST:
        return None
    quarter = len(levels) // 4
    outer = levels[-quarter:] if levels[-1] > -levels[0] else levels[:quarter]  # fewest decimals
    tolerance = max(1.5 * np.diff(outer).min(), SINGLE * abs(outer).max())
    straight, corners = bends <= tolerance, np.flatnonzero(bends > tolerance)
    sloped = np.minimum(abs(before), abs(after)) > tolerance
    if min(len(corners), (straight & sloped).sum()) < FEWEST or straight[sloped].mean() < 0.45:
        return None
    lengths, slopes = np.diff(corners), after[corners]
    periodic = _periodic(lengths)
    # Every second row stored leaves half of them straight; filled gaps in real readings, less.
    mostly = periodic or straight[sloped].mean() > 0.6
    clear = mostly and (periodic or np.median(bends[corners]) > 3 * tolerance)
    rests = (slopes == 0).mean() > 0.25
    lines = slopes[:-1][lengths > 1]
    # Lines between unrelated points turn at two corners in three; a tank's level turns at all.
    zigzag = len(lines) >= 2 * FEWEST and (lines[1:] * lines[:-1] < 0).mean() > 0.95
    long_ramps = np.quantile(lengths, 0.1) > 20
    ramp = rests or (not periodic and (zigzag or long_ramps)) or _few_rates(slopes, tolerance)
    return float(tolerance) if clear and not ramp else None


def _few_rates(slopes: np.ndarray, tolerance: float) -> bool:
    """Whether the slopes fall into a few groups, each no wider than rounding makes it."""
    rates = np.sort(slopes)
    first = np.flatnonzero(np.diff(rates, prepend=-np.inf) > tolerance)
    sizes = np.diff(first, append=len(rates))
    widths = (rates[first + sizes - 1] - rates[first]).repeat(sizes)
    return bool(len(first) <= len(rates) / 4 and np.median(widths) <= 3 * tolerance)


def stored_points(values: np.ndarray, starts: np.ndarray, tolerance: float) -> np.ndarray:
    """The corners of an interpolated column, and NaN between them. Each needs the row after it."""
    steps = np.diff(values, prepend=np.nan, append=np.nan)
    steps[starts] = np.nan
    between = abs(np.diff(steps)) <= tolerance
    # A point stored between two rows bends both, and the later already lies on the next line.
    between[2:] |= between[:-2] & ~between[1:-1]
    return np.where(between, np.nan, values)


def is_held(read: np.ndarray) -> bool:
    """Whether nearly every new reading is then repeated, and is more than the next notch.

    A slow, coarsely rounded sensor repeats itself too, but moves to a neighbouring level at uneven
    times. Lab samples jump over levels, or come by the clock.
    """
    changes = np.flatnonzero(np.diff(read)) + 1
    if len(changes) < FEWEST or (np.diff(changes) > 1).mean() < 0.9:
        return False
    notch = np.unique(read, return_inverse=True)[1]
    jumps = abs(notch[changes] - notch[changes - 1])
    return bool(np.median(jumps) > 2 or (notch.max() > 2 and _periodic(np.diff(changes))))


def new_values(values: np.ndarray) -> np.ndarray:
    """A held column with NaN wherever it repeats the row before."""
    return np.where(np.diff(values, prepend=np.nan) == 0, np.nan, values)


def _periodic(lengths: np.ndarray) -> bool:
    """Whether these distances are nearly all multiples of the commonest."""
    period = np.bincount(lengths).argmax()
    return bool(period > 1 and (lengths % period == 0).mean() > 0.9)
