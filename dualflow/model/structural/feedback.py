"""Whether the data shows what a tag does to one that it also answers to.

Under control, a valve is a function of the level that it keeps. A regression of the level on the
valve then returns the controller, inverted, and not the plant (Forssell and Ljung, 1999). Only
moves that the level did not ask for show the plant: set-point changes, or steps by hand. They are
found here as instruments, and the response to them by local projections (Jordà, 2005).
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dualflow.model.structural.regression import Regression
from dualflow.model.structural.signals import Signal, Signals
from dualflow.stats.least_squares import residuals
from dualflow.stats.robust import robust_correlation, robust_deviation

LAGS = 6
AHEAD = 8  # rows over which a tag is seen to follow another
INFLUENCED, CONTROLLED = 0.3, 0.75  # shares of its movement that the other then explains
HORIZONS = (1, 2, 4, 8, 16, 32)
EVIDENT = 4.0  # standard errors; also the robust spreads from which a move is a jump
TIED = 0.3  # the correlation from which two tags move within one row
LEAST_MOVE = 0.02  # standard deviations; anything less may be rounding
# In 7 of 10 simulated PI loops at rest, over half of the valve's surprise was the level's. In 6 of
# those, under 0.8 of the slope within a row lasted; after a lag, all of it does, or more.
LOCKED, FADED = 0.5, 0.8
EXACT = 1e-5  # the share of a tag's surprise, in variance, that an exact law leaves to rounding


class Excitation(NamedTuple):
    """What the data shows of an edge that lies on a loop.

    Attributes:
        identified: whether it shows the effect.
        same_row: whether the effect begins within the row.
        controls: the cause's reactions to disturbances, if the effect's equation has to be cleared
            of them: a control function (Wooldridge, 2015).
    """

    identified: bool
    same_row: bool = False
    controls: np.ndarray | None = None


def excitation(
    signals: Signals,
    cause: int,
    effect: int,
    drivers: Sequence[int],
    loads: Sequence[int],
    sole: bool,
) -> Excitation:
    """`drivers` are tags outside the loop that move `cause`; `loads` act on `effect` directly.

    The loop is `sole` if no other passes through `cause`.
    """
    task = Regression(signals, cause, [effect, *drivers, *loads])
    rows, u, y = task.rows, signals.filled(cause), signals.filled(effect)
    read = partial(_read, task)
    past = [np.ones(len(rows)), *read((cause, effect), range(1, LAGS + 1))]
    past += [task.observed(s) for node in (cause, effect) for s in task.means_of(node)[1:]]
    driving, loading = read(drivers, range(3)), read(loads, range(3))
    base, both = [*past, *loading], np.stack([u[rows], y[rows]])
    if len(rows) < 2 * (len(base) + len(driving)):
        return Excitation(identified=False)
    innovations, (noise, disturbance) = residuals(base, both)[0], residuals([*base, *driving], both)
    unasked, jumps = _unasked([*base, *driving, y[rows]], u[rows], noise)

    later = np.minimum(rows + np.arange(max(HORIZONS) + 1)[:, None], len(u) - 1)
    later = np.where(signals.first[later] == signals.first[rows], later, rows)
    paths = [signals.filled(node)[row] for node in drivers for row in later[1:AHEAD]]
    follows = _followed([*past, *driving, *paths], y[later[:AHEAD]], u[later[AHEAD - 1]], jumps)
    if follows < CONTROLLED and not sole:
        return Excitation(identified=True)

    tie, course = robust_correlation(noise, disturbance), y[later].cumsum(0, dtype=float)
    responses = np.stack([(course[steps] - course[0]) / steps for steps in HORIZONS])
    moves = (innovations - noise) * _explains(innovations, noise, len(driving))
    if abs(response := _strongest(base, moves, responses)) < EVIDENT:
        moves, response = jumps, _strongest(base, jumps, responses)
        # A glitch in a reading also looks like a jump, but never like one that is corrected.
        response *= abs(tie) < TIED or response * tie < 0
    if abs(response) >= EVIDENT:
        slopes = np.abs(np.vstack([both[1], responses]) @ residuals(base, moves[None])[0])
        if slopes[0] < slopes[1] / 2 or abs(_strongest(base, moves, both[1:])) < EVIDENT:
            return Excitation(identified=True)
        reactions = np.zeros(len(u), np.float32)
        reactions[rows] = noise * (jumps == 0)
        controls = np.stack([reactions[signals.earlier(lag)] for lag in range(3)])
        return Excitation(identified=True, same_row=True, controls=controls)

    if abs(tie) >= TIED and loads:  # the cause leads, if what moves the effect leaves it alone
        bare = residuals([*past, *driving], both)[1]
        ignored = abs(_strongest([*past, *driving], bare - disturbance, both[:1])) < EVIDENT
        if ignored and _explains(bare, disturbance, len(loading)):
            return Excitation(identified=True, same_row=True)
    if abs(tie) >= TIED:
        return Excitation(identified=False)
    if follows < INFLUENCED and _explains(innovations, noise, len(driving)):
        return Excitation(identified=True)  # the cause did move freely, and did little

    # What is left is the cause's own noise. It may only tell of the effect's true value, like a
    # second sensor: that needs a hidden state, and looks like a feedback that is positive.
    response = _strongest([*base, *driving, y[rows]], unasked, responses)
    reaction = _strongest([*base, *driving], disturbance, u[later[:3]])
    recent = residuals([past[0], *read((cause, effect), (1, 2, 3)), *loading, *driving], both[1:])[
        0
    ]
    misleading = response * reaction > 0 and _explains(recent, disturbance, len(past))
    return Excitation(abs(response) >= EVIDENT and not misleading)


def twins(values: np.ndarray, node: int) -> list[int]:
    """The other rows of `values` whose every step is a multiple of this node's."""
    steps, found = np.diff(values[node]), []
    for other, series in enumerate(values):
        pair = np.stack([steps, np.diff(series)]).astype(float)
        pair = pair[:, ~np.isnan(pair).any(0)]
        (own, shared), (_, its) = pair @ pair.T
        if other != node and np.count_nonzero(pair[0]) > AHEAD:
            found += [other] * bool(shared**2 > (1 - EXACT) * own * its)
    return found


def answers_to(task: Regression, other: int, errors: Callable[[], np.ndarray]) -> bool:
    """Whether the task's node is driven by `other`, which is not among its causes.

    It is if the other's past foretells much of what the node's equation leaves in its `errors`
    (Granger, 1969), or if a law without noise ties the two within a row, as only a controller does.
    """
    read = partial(_read, task)
    lags, values = range(1, LAGS + 1), task.labels.astype(float)[None]
    base = [np.ones(len(task.rows)), *read([task.node], lags)]
    base += read(task.causes[:AHEAD], range(3))
    led = [*base, *read([other], lags)]
    if len(task.rows) < 4 * len(led):
        return False
    alone, innovations = residuals(base, values)[0], residuals(led, values)[0]
    if np.mean(alone**2) < LEAST_MOVE**4:
        return False
    unasked = _unasked([*led, *read([other], [0])], values[0], innovations)[0]
    if np.median(unasked**2) < EXACT * np.median(alone**2):
        return True
    if innovations @ innovations > (1 - INFLUENCED) * (alone @ alone):
        return False
    alone, innovations = (residuals(terms, errors()[None])[0] for terms in (base, led))
    return bool(innovations @ innovations < (1 - INFLUENCED) * (alone @ alone)) and _explains(
        alone, innovations, LAGS
    )


def integrates(task: Regression, other: int) -> bool:
    """Whether the task's node moves with `other` in the row and adds up its past: PI control.

    Read as an effect, the other would jump with the node and then fade, and no lag does that.
    """
    nodes = task.node, other
    given = [np.ones(len(task.rows)), *_read(task, task.causes[:AHEAD], range(3))]
    given += _read(task, task.clock, [0])
    past, both = _read(task, nodes, range(1, LAGS + 1)), np.stack(_read(task, nodes, [0]))
    if len(task.rows) < 4 * (len(given) + len(past)):
        return False
    sudden, lasting = (np.cov(residuals(terms, both)) + 1e-12 for terms in ([*given, *past], given))
    tied = sudden[0, 1] ** 2 > LOCKED * sudden[0, 0] * sudden[1, 1]
    if not tied or lasting[0, 1] / lasting[0, 0] / (sudden[0, 1] / sudden[0, 0]) > FADED:
        return False
    means_of = [task.observed(signal) for signal in task.means_of(other)]
    alone, led = (residuals([*given, both[1], *more], both[:1])[0] for more in ([], means_of))
    return bool(led @ led < (1 - INFLUENCED) * (alone @ alone))


def _read(task: Regression, nodes: Iterable[int], lags: Iterable[int]) -> list[np.ndarray]:
    return [task.observed(Signal(node, lag)) for lag in lags for node in nodes]


def _followed(
    told: list[np.ndarray], path: np.ndarray, end: np.ndarray, jumps: np.ndarray
) -> float:
    """The share of the surprise in `end` that another tag's `path` explains, away from jumps."""
    calm = np.convolve(jumps != 0, np.ones(2 * AHEAD + 1), "same") == 0
    calm |= calm.sum() < 3 * len(told)
    alone, led = (residuals(x, end[None], calm)[0, calm] for x in (told, [*told, *path]))
    return float(1 - led @ led / (alone @ alone + 1e-20)) if np.mean(alone**2) > 1e-9 else 1.0


def _unasked(
    terms: list[np.ndarray], values: np.ndarray, innovations: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """What the usual law in `terms` leaves of `values`, and of that only the sudden large moves."""
    weights = np.ones(len(values))
    for _ in range(4):
        errors = residuals(terms, values[None], weights)[0]
        usual = EVIDENT * robust_deviation(errors) + LEAST_MOVE
        weights = 1 / (1 + (2 * errors / usual) ** 2)
    sudden = np.abs(innovations) > EVIDENT * robust_deviation(innovations)
    return errors, errors * ((np.abs(errors) > 1.5 * usual) & sudden)


def _explains(before: np.ndarray, after: np.ndarray, terms: int) -> bool:
    """Whether so many further `terms` took far more off the errors than chance would."""
    gain = (before @ before - after @ after) / (np.mean(after**2) + 1e-8)
    return bool(gain > 2 * terms + EVIDENT**2)


def _strongest(terms: list[np.ndarray], moves: np.ndarray, responses: np.ndarray) -> float:
    """The largest t-statistic of `moves` among the (responses, rows), given `terms`."""
    left = residuals(terms, np.vstack([moves, responses]))
    if np.abs(left[0]).max() < LEAST_MOVE:
        return 0.0
    size = np.linalg.norm(left, axis=1) + 1e-12
    match = left[1:] @ left[0] / size[1:] / size[0]
    t = match * np.sqrt((len(moves) - len(terms)) / (1 - match**2 + 1e-12))
    return float(t[np.abs(t).argmax()])
