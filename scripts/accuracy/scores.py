"""How every method's forecasts are scored: on the same origins and the same labels."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from scripts.accuracy.panel import Forecast, Panel, Part

LEVEL = 0.9


@dataclass(frozen=True)
class Scores:
    """One method on one task; NaN for what was not measured, or lacks a forecast for some label.

    Attributes:
        rmse: over all steps, as a share of the last value's; a geometric mean over targets.
        interval: the interval score (Gneiting and Raftery, 2007), which is the width plus 20 times
            the miss, over the last value's MAE; a geometric mean over targets.
        coverage: the share of labels inside the interval.
        volatile_coverage: the same from each target's most volatile tenth of origins.
        mse: in standardised units, from the origins whose every step is a label's row.
        seconds: CPU time spent on training.
    """

    rmse: float = np.nan
    interval: float = np.nan
    coverage: float = np.nan
    volatile_coverage: float = np.nan
    mse: float = np.nan
    seconds: float = np.nan


def score(
    panel: Panel, forecast: Forecast, part: Part = "test", sample: Forecast | None = None
) -> Scores:
    """Score the labels of ``part``, or only those for which ``sample`` has a forecast."""
    origins = panel.origins(part) if sample is None else sample.origins
    labels, forecast = panel.change(part, origins), forecast.at(origins)
    if sample is not None:
        labels[np.isnan(sample.change)] = np.nan
    labelled, squares = ~np.isnan(labels), (forecast.change - labels) ** 2

    def relative(loss: np.ndarray, naive: np.ndarray) -> float:
        return geometric_ratio(*(terms.sum((0, 2), where=labelled) for terms in (loss, naive)))

    start, end = panel.bounds[part]
    whole = (origins >= start - 1) & (origins + len(panel.steps) < end)
    scores = Scores(
        rmse=relative(squares, labels**2) ** 0.5,
        mse=squares[whole].mean(where=labelled[whole]),
        seconds=forecast.seconds,
    )
    if forecast.lower is None or forecast.upper is None:
        return scores
    miss = np.maximum(forecast.lower - labels, labels - forecast.upper).clip(0)
    volatile = most_volatile(panel, origins)[..., None]
    return replace(
        scores,
        interval=relative(forecast.upper - forecast.lower + 2 / (1 - LEVEL) * miss, np.abs(labels)),
        coverage=(miss == 0).mean(where=labelled),
        volatile_coverage=(miss == 0).mean(where=labelled & volatile),
    )


def geometric_ratio(loss: np.ndarray, naive: np.ndarray) -> float:
    """The geometric mean of ``loss / naive`` over the targets that move."""
    return float(np.exp(np.log(loss[naive > 0] / naive[naive > 0]).mean()))


def most_volatile(panel: Panel, origins: np.ndarray) -> np.ndarray:
    """(origins, targets): the tenth with the largest mean row-to-row move over the last horizon."""
    moves = pd.DataFrame(panel.last[:, panel.targets]).diff().abs()
    volatility = moves.rolling(len(panel.steps), min_periods=1).mean().iloc[origins]
    return volatility.rank(method="first", pct=True).to_numpy() > 0.9


def conformal(panel: Panel, forecast: Forecast) -> Forecast:
    """Add split-conformal intervals (Lei and others, 2018), with a width per target and step."""
    errors = np.sort(np.abs(forecast.at(panel.origins("val")).change - panel.change("val")), 0)
    count = (~np.isnan(errors)).sum(0, keepdims=True)
    rank = np.minimum(np.ceil(LEVEL * (count + 1)), count).astype(int)
    width = np.take_along_axis(errors, rank - 1, 0)
    return replace(forecast, lower=forecast.change - width, upper=forecast.change + width)
