"""Values that a historian made up between its stored points: interpolated, or held flat."""

import numpy as np

_FEWEST_POINTS = 12  # stored points from which a habit is judged
_LATEST_ROWS = 2**14  # in which interpolation is looked for; a habit shows in any part of a record
_SINGLE_ROUNDING = 2.0**-21  # four roundings of a float32

# Of the sloping rows, the share that must lie on straight lines. Storing every second row leaves
# half of them straight, which is believed only with a steady rhythm. Filled gaps leave fewer.
_STRAIGHT_IF_PERIODIC, _STRAIGHT = 0.45, 0.6
_CLEAR_BEND = 3  # times the rounding, for a typical corner
# What tells a true ramp from lines between stored points:
_RESTING_SHARE = 0.25  # of its lines are flat,
_ZIGZAG_SHARE = (
    0.95  # or it turns at nearly every corner, where unrelated points do at two in three,
)
_LONG_LINE = 20  # or nine lines in ten are longer than this many rows.


def interpolation_tolerance(values: np.ndarray) -> float | None:
    """Return None for a measured tag. For an interpolated one, the largest bend left by rounding.

    A tag is interpolated if straight slopes make up much of it, and they meet at clear corners.
    """
    blank_at_end = np.isnan(values[::-1]).argmin()
    values = values[: len(values) - blank_at_end][-_LATEST_ROWS:]
    levels = np.unique(values[~np.isnan(values)])
    if len(levels) < 2 * _FEWEST_POINTS:
        return None
    tolerance = _rounding(levels)

    slope_before = np.diff(values[:-1])
    slope_after = np.diff(values[1:])
    bends = abs(slope_after - slope_before)
    corners = np.flatnonzero(bends > tolerance)
    is_sloping = np.minimum(abs(slope_before), abs(slope_after)) > tolerance
    is_straight = bends[is_sloping] <= tolerance
    if min(len(corners), is_straight.sum()) < _FEWEST_POINTS:
        return None

    lengths = np.diff(corners)
    periodic = _is_periodic(lengths)
    if periodic:
        has_lines = is_straight.mean() >= _STRAIGHT_IF_PERIODIC
    else:
        has_corners = np.median(bends[corners]) > _CLEAR_BEND * tolerance
        has_lines = is_straight.mean() > _STRAIGHT and has_corners
    if not has_lines or _is_true_ramp(slope_after[corners], lengths, periodic, tolerance):
        return None
    return tolerance


def _rounding(levels: np.ndarray) -> float:
    """Return the largest bend that rounding can put into a straight line through these `levels`."""
    quarter = len(levels) // 4
    largest = levels[-quarter:] if levels[-1] > -levels[0] else levels[:quarter]  # fewest decimals
    return float(max(1.5 * np.diff(largest).min(), _SINGLE_ROUNDING * abs(largest).max()))


def _is_true_ramp(
    slopes: np.ndarray, lengths: np.ndarray, periodic: bool, tolerance: float
) -> bool:
    """Return whether the straight lines are real, as a tank's level or a ramped set point's are."""
    if (slopes == 0).mean() > _RESTING_SHARE or _has_few_rates(slopes, tolerance):
        return True
    if periodic:
        return False
    lines = slopes[:-1][lengths > 1]
    turns = lines[1:] * lines[:-1] < 0
    zigzags = len(lines) >= 2 * _FEWEST_POINTS and turns.mean() > _ZIGZAG_SHARE
    return bool(zigzags or np.quantile(lengths, 0.1) > _LONG_LINE)


def _has_few_rates(slopes: np.ndarray, tolerance: float) -> bool:
    """Return whether the slopes fall into a few groups, each no wider than rounding makes it."""
    rates = np.sort(slopes)
    group_starts = np.flatnonzero(np.diff(rates, prepend=-np.inf) > tolerance)
    sizes = np.diff(group_starts, append=len(rates))
    widths = (rates[group_starts + sizes - 1] - rates[group_starts]).repeat(sizes)
    return bool(len(sizes) <= len(rates) / 4 and np.median(widths) <= _CLEAR_BEND * tolerance)


def stored_points(values: np.ndarray, starts: np.ndarray, tolerance: float) -> np.ndarray:
    """Return the corners of an interpolated column, with NaN between them.

    A corner shows only in the row after it.
    """
    steps = np.diff(values, prepend=np.nan, append=np.nan)
    steps[starts] = np.nan
    is_between = abs(np.diff(steps)) <= tolerance
    # A point stored between two rows bends both, and the later already lies on the next line.
    is_between[2:] |= is_between[:-2] & ~is_between[1:-1]
    is_between[starts] = False
    return np.where(is_between, np.nan, values)


def is_held(read: np.ndarray) -> bool:
    """Return whether a tag holds lab values: each new reading is then repeated until the next.

    A slow, coarsely rounded sensor repeats itself too, but moves to a neighbouring level at uneven
    times. Lab samples jump over levels, or come by the clock.
    """
    changes = np.flatnonzero(np.diff(read)) + 1
    durations = np.diff(changes)
    if len(changes) < _FEWEST_POINTS or (durations > 1).mean() < 0.9:
        return False
    level_numbers = np.unique(read, return_inverse=True)[1]
    levels_jumped = abs(level_numbers[changes] - level_numbers[changes - 1])
    is_a_selector = level_numbers.max() <= 2
    return bool(np.median(levels_jumped) > 2 or (not is_a_selector and _is_periodic(durations)))


def new_values(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return a held column with NaN wherever it repeats the row before in its stretch."""
    is_repeat = np.diff(values, prepend=np.nan) == 0
    is_repeat[starts] = False
    return np.where(is_repeat, np.nan, values)


def _is_periodic(lengths: np.ndarray) -> bool:
    """Return whether nine in ten of these distances are multiples of the commonest one."""
    period = np.bincount(lengths).argmax()
    return bool(period > 1 and (lengths % period == 0).mean() > 0.9)
