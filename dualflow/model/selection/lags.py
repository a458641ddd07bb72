"""Which past to read: the window, older blocks and seasons that validation rows show to help."""

from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from dualflow.config import Config
from dualflow.data.task import Task
from dualflow.data.time.calendar import Calendar
from dualflow.data.time.clock import Season
from dualflow.data.time.durations import DAY, WEEK, YEAR, duration
from dualflow.data.windows.inputs import Backcast, backcast_regressors
from dualflow.data.windows.lags import Lags
from dualflow.data.windows.samples import Samples
from dualflow.data.windows.series import Series
from dualflow.errors import DualFlowError
from dualflow.model.linear.candidates import probe_horizons
from dualflow.model.linear.fit import LinearFit, spaced
from dualflow.model.linear.terms import narrowed
from dualflow.nn.flow import Wiring
from dualflow.stats.least_squares import NormalEquations
from dualflow.stats.robust import VARIANCE_FLOORS

LONG_WINDOW = 24
GROWTH = 1.5  # from one block's far end to the next one's
HORIZONS, FARTHEST_BLOCK = 32, 8192  # blocks reach back so many horizons, or rows
WORTHWHILE = 0.003  # the share of the validation error that a longer past must remove
TRIAL_TARGETS, TRIAL_SAMPLES = 12, 2**15  # the samples are shared among the targets
BACKCAST_CELLS = 2**23
FEWEST_CYCLES = 2  # of a season, in the training rows
MOST_CYCLES = (8, 4)  # in the profile of the shortest season, and of the others
EVIDENT = 0.2  # the rise in autocorrelation that suggests a season where there are no dates


def choose_lags(
    wiring: Wiring,
    train: Samples,
    val: Samples,
    change: Tensor,
    config: Config,
    step: float | None,
    calendar: Calendar | None,
) -> Lags:
    """Forward selection by the linear flow of some targets. `step` is in seconds, given dates."""
    short, model = train.series.lags, config.model
    stretch, looped = _usual_stretch(train), wiring.loops.sum() == len(wiring.targets)
    days = calendar.weekmask.count("1") if calendar and calendar.skips_days else 7
    if model.seasons and model.seasons != "auto":
        if not looped:
            raise DualFlowError(
                "model.seasons: a season is read from a target's own past, which a soft sensor "
                "never reads. Leave model.seasons out."
            )
        named = (_period(text, step, days) for text in model.seasons)
        periods = dict(sorted(named, key=lambda period: (period[0], period[1] or 0)))
        short = replace(short, seasons=_seasons(list(periods.items()), stretch))
    changes: list[dict[str, Any]] = []
    if model.kind == "edge" and model.seasons == "auto" and looped:
        seasons = _seasons(_likely_periods(train, step, days), stretch)
        changes += [{"seasons": seasons[:count]} for count in range(1, len(seasons) + 1)]
    if model.kind == "edge" and model.nfeat == "auto":
        reach = min(HORIZONS * max(2, config.data.horizon), stretch // 8, FARTHEST_BLOCK)
        windows = [window for window in (short.window, LONG_WINDOW) if window < reach]
        changes += [{"window": window, "blocks": _blocks(window, reach)} for window in windows]
    if config.data.horizon == 0 and config.data.soft_sensor and changes and _late(config):
        return replace(short, **changes[-1])  # `impulse_response` finds how far back to look
    if not changes:
        return short

    pilots = spaced(len(wiring.targets), TRIAL_TARGETS)
    series, few, channels = narrowed(train.series, wiring, pilots)
    series = replace(series, steps=series.steps[probe_horizons(len(series.steps))])
    most = max(2048, TRIAL_SAMPLES // max(4, len(pilots)))
    train, val = train.thinned(most), val.thinned(most // 2)

    def log_error(lags: Lags) -> Tensor:
        trial = with_lags(replace(train, series=series), lags)
        fit = LinearFit(
            few,
            replace(train, series=trial),
            replace(val, series=trial),
            change[channels],
            VARIANCE_FLOORS[:1],
        )
        return fit.log_errors()

    best, lowest = short, log_error(short)
    for keys in changes:
        error = log_error(trial := replace(best, **keys))
        if (error - lowest).nanmean() < -WORTHWHILE:
            best, lowest = trial, error
    return best


def decoding_pays(task: Task, lags: Lags, config: Config) -> bool:
    """Whether there is more to read about a step than a short window, for a step decoder."""
    both_flows = config.model.kind == "edge" and config.model.linear
    return (
        both_flows
        and task.horizon > 0
        and not task.hidden
        and bool(task.known or lags.blocks or lags.seasons)
    )


def _late(config: Config) -> bool:
    return any(name in config.data.delay for name in config.data.targets or ())


def with_lags(train: Samples, lags: Lags) -> Series:
    """The samples' series with these lags, and with a backcast that is fitted on them."""
    series = replace(train.series, lags=lags, backcast=None)
    cells = series.values.shape[1] * lags.length
    inputs = series.inputs(train.thinned(min(2048, max(256, BACKCAST_CELLS // cells))).origins)
    x = backcast_regressors(inputs, lags.least)
    older = inputs.windows[:, : -lags.least] - inputs.windows[:, -1:]
    if not (older.numel() or inputs.seasons.numel() or inputs.known.numel()):
        return series
    guesses = []
    for y, regressors in [
        (older, x),
        (inputs.seasons, x[series.own]),
        (inputs.known, x[series.known]),
    ]:
        whole = ~y.isnan().any(1, keepdim=True)
        equations = NormalEquations.of(regressors.double(), y.nan_to_num(0.0).double(), whole)
        steps = regressors[:, : lags.least].diff(dim=1).square().mean((1, 2)).nan_to_num(1.0)
        guesses.append(equations.solve(10 * steps[:, None] + 1e-6).float())
    series.__dict__["backcast"] = Backcast(*guesses)  # keeps the sums and profiles just made
    return series


def _usual_stretch(train: Samples) -> int:
    """The training rows in the stretch of a typical training row."""
    first = train.series.first.numpy()[train.rows]
    return int(np.median(np.bincount(first)[first]))


def _blocks(window: int, reach: int) -> tuple[int, ...]:
    count = int(np.ceil(np.log(reach / window) / np.log(GROWTH)))
    return tuple(np.geomspace(window, reach, count + 1).round().astype(int)[1:].tolist())


def _cycle_rows(seconds: float, step: float, days: int) -> float:
    """The rows in a season of a table that has so many `days` in a week."""
    return seconds / step * (days / 7 if seconds >= WEEK else 1)


def _period(text: str, step: float | None, days: int) -> tuple[int, float | None]:
    """A season that the user named, in rows and seconds."""
    rows, seconds = duration(text, step, "model.seasons")
    if seconds and step:
        rows = _cycle_rows(seconds, step, days)
    if rows < 2:
        raise DualFlowError(f"model.seasons: {text} is under two rows long. Name a longer season.")
    return round(rows), seconds


def _seasons(periods: list[tuple[int, float | None]], stretch: int) -> tuple[Season, ...]:
    """Each with profiles over as many cycles as a stretch holds several times over."""
    found = []
    for at, (rows, seconds) in enumerate(periods):
        most = min(MOST_CYCLES[at > 0], 2 ** int(np.log2(max(1, stretch / rows))))
        cycles = tuple(sorted({most} if at else {1, most}))
        usable = stretch >= FEWEST_CYCLES * rows and (seconds != YEAR or rows <= 366)
        found.append(Season(rows, seconds, cycles if usable else ()))
    return tuple(found)


def _likely_periods(
    train: Samples, step: float | None, days: int
) -> list[tuple[int, float | None]]:
    """The day, week and year that the training rows hold; or else what their readings suggest."""
    rows = int(train.rows.sum())
    periods: list[tuple[int, float | None]] = [
        (round(_cycle_rows(seconds, step, days)), seconds)
        for seconds in (DAY, WEEK, YEAR)
        if step and 2 <= _cycle_rows(seconds, step, days) <= rows / FEWEST_CYCLES
    ]
    return periods or [(rows, None) for rows in _repeats(train)]


def _repeats(train: Samples) -> list[int]:
    """The first lag at which the targets' mean autocorrelation comes back to near its best."""
    readings = train.series.readings.numpy()
    chosen = np.flatnonzero(train.rows)[-(2**15) :]
    values = readings[chosen[:, None], spaced(readings.shape[1], 64).numpy()]
    values = np.nan_to_num(values).clip(-4, 4)
    spectrum = abs(np.fft.rfft(values - values.mean(0), 2 * len(values), 0)) ** 2
    lags = len(values) // (FEWEST_CYCLES + 1)
    covariance = np.fft.irfft(spectrum, axis=0)[:lags] / (len(values) - np.arange(lags))[:, None]
    correlation = (covariance / (covariance[:1] + 1e-12)).mean(1)
    rise = correlation - np.minimum.accumulate(correlation)
    if lags < 8 or rise.max() < EVIDENT:
        return []
    near = np.flatnonzero(rise >= 0.8 * rise.max())
    peak = near[: np.append(np.diff(near) > 1, True).argmax() + 1]
    return [int(peak[correlation[peak].argmax()])]
