"""Which past to read: the window, older blocks and seasons that validation rows show to help."""

from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from dualflow.config import Config
from dualflow.data.task import Task
from dualflow.data.time.calendar import Calendar
from dualflow.data.time.opening_hours import OpeningHours
from dualflow.data.windows.lags import Lags
from dualflow.data.windows.samples import Samples
from dualflow.errors import DualFlowError
from dualflow.model.linear.backcast import with_lags
from dualflow.model.linear.candidates import probe_horizons
from dualflow.model.linear.fit import LinearFit, spaced
from dualflow.model.linear.terms import narrowed
from dualflow.model.selection.seasons import likely_seasons, named_seasons
from dualflow.nn.flow import Wiring
from dualflow.stats.robust import VARIANCE_FLOORS

_LONG_WINDOW = 24  # rows: a day of hourly data
_BLOCK_GROWTH = 1.5  # from one block's far end to the next one's, so that few cover a long past
_HORIZONS_BACK, _FARTHEST_BLOCK = 32, 8192  # blocks reach back so many horizons, or rows
_STRETCH_PER_REACH = 8  # so that most training samples have all of their past
_WORTHWHILE = 0.003  # of the validation error: a smaller gain is noise, and costs time in service
_MOST_SENSORS = 32  # a soft sensor with more has too many weights for a longer past

# These bound the time of each trial.
_TRIAL_TARGETS = 12
_FEWEST_TRIAL_SAMPLES, _MOST_TRIAL_SAMPLES, _SAMPLES_OF_ALL_TARGETS = 2048, 8192, 32_768


def choose_lags(
    wiring: Wiring,
    train: Samples,
    val: Samples,
    change: Tensor,
    config: Config,
    step: float | None,
    calendar: Calendar | OpeningHours | None,
) -> Lags:
    """Return how much of the past to read, by forward selection on the validation rows.

    Seasons and then older blocks are tried in turn, and each stays if the linear flow of some
    targets gains by it. What the user has set stays as set. `step` is in seconds, given dates.
    """
    lags, model = train.series.lags, config.model
    stretch = _usual_stretch(train)
    reads_own_past = wiring.loops.sum() == len(wiring.targets)
    if model.seasons and model.seasons != "auto":
        if not reads_own_past:
            raise DualFlowError(
                "model.seasons: a season is read from a target's own past, which a soft sensor "
                "never reads. Leave model.seasons out."
            )
        lags = replace(lags, seasons=named_seasons(model.seasons, step, calendar, stretch))

    proposals: list[dict[str, Any]] = []
    if model.kind == "edge" and model.seasons == "auto" and reads_own_past:
        seasons = likely_seasons(train, step, calendar, stretch)
        proposals += [{"seasons": seasons[:count]} for count in range(1, len(seasons) + 1)]
    is_crowded = not reads_own_past and wiring.effect.bincount().max() > _MOST_SENSORS
    if model.kind == "edge" and model.nfeat == "auto" and not is_crowded:
        wanted = _HORIZONS_BACK * max(2, config.data.horizon)
        reach = min(wanted, stretch // _STRETCH_PER_REACH, _FARTHEST_BLOCK)
        windows = [window for window in (lags.window, _LONG_WINDOW) if window < reach]
        proposals += [{"window": window, "blocks": _blocks(window, reach)} for window in windows]
    if not proposals:
        return lags
    if _has_lab_values(config):
        return replace(lags, **proposals[-1])  # `impulse_response` finds how far back to look

    trial = _Trial(wiring, train, val, change)
    lowest = trial.log_errors(lags)
    for proposal in proposals:
        candidate = replace(lags, **proposal)
        log_errors = trial.log_errors(candidate)
        if (log_errors - lowest).nanmean() < -_WORTHWHILE:
            lags, lowest = candidate, log_errors
    return lags


def decoding_pays(task: Task, lags: Lags, config: Config) -> bool:
    """Return whether to add a step decoder. It needs more to read than a short window."""
    has_both_flows = config.model.kind == "edge" and config.model.linear
    looks_ahead = task.horizon > 0 and not task.hidden
    return has_both_flows and looks_ahead and bool(task.known or lags.blocks or lags.seasons)


class _Trial:
    """A quick linear flow, on a few targets, horizons and samples, with which lags are compared."""

    def __init__(self, wiring: Wiring, train: Samples, val: Samples, change: Tensor) -> None:
        targets = spaced(len(wiring.targets), _TRIAL_TARGETS)
        series, self.wiring, channels = narrowed(train.series, wiring, targets)
        series = replace(series, steps=series.steps[probe_horizons(len(series.steps))])
        samples = _SAMPLES_OF_ALL_TARGETS // len(targets)
        samples = int(np.clip(samples, _FEWEST_TRIAL_SAMPLES, _MOST_TRIAL_SAMPLES))
        self.train = replace(train.thinned(samples), series=series)
        self.val = val.thinned(samples // 2)
        self.change = change[channels]

    def log_errors(self, lags: Lags) -> Tensor:
        """Return the log of each target's validation RMSE with these lags."""
        series = with_lags(self.train, lags)
        train = replace(self.train, series=series)
        val = replace(self.val, series=series)
        return LinearFit(self.wiring, train, val, self.change, VARIANCE_FLOORS[:1]).log_errors()


def _has_lab_values(config: Config) -> bool:
    """Return whether the task is a soft sensor whose target's own readings arrive late."""
    data = config.data
    is_late = any(name in data.delay for name in data.targets or ())
    return data.horizon == 0 and data.soft_sensor and is_late


def _usual_stretch(train: Samples) -> int:
    """Return how many training rows lie in the stretch of a typical training row."""
    first = train.series.first.numpy()[train.rows]
    return int(np.median(np.bincount(first)[first]))


def _blocks(window: int, reach: int) -> tuple[int, ...]:
    """Return `Lags.blocks`: ends that grow geometrically from the `window` to the `reach`."""
    count = int(np.ceil(np.log(reach / window) / np.log(_BLOCK_GROWTH)))
    ends = np.geomspace(window, reach, count + 1).round().astype(int)
    return tuple(ends[1:].tolist())
