"""The simple forecasts that a model has to beat, and whether its causes help it."""

import numpy as np
import torch
from torch import Tensor

from dualflow.data.time.durations import DAY, WEEK
from dualflow.data.windows.samples import Samples
from dualflow.data.windows.series import Series
from dualflow.model.model import Model
from dualflow.model.online.combination import PROFILE_CYCLES
from dualflow.model.online.simple_forecasts import seasonal_mean
from dualflow.stats.gaps import last_read

LAST, MEAN, LAB = "the last value", "the training mean", "the last lab value"
BEST = "the best simple forecast"
_MOST_SAMPLES = 512  # on which the causes are judged; the two errors are paired, so few suffice


class Baselines:
    """The simple forecasts of a series beyond the last value or the training mean, by `names`."""

    def __init__(self, model: Model, series: Series) -> None:
        self.series = series
        self.profiles = {} if model.task.hidden else _profiles(model, series)
        self.labs = _last_lab_values(model, series)
        self.names = [*self.profiles] if self.labs is None else [LAB]

    def forecasts(self, origins: Tensor, naive: Tensor) -> list[Tensor]:
        """Return each from the sorted `origins`, with the `naive` one where it has no value."""
        series, rows = self.series, origins.numpy()
        first, steps = series.first.numpy(), series.steps.numpy()
        found = [
            seasonal_mean(series.own_readings, first, rows, steps, period, cycles)
            for period, cycles in self.profiles.values()
        ]
        if self.labs is not None:
            found.append(self.labs[:, None, rows])
        return [torch.where(x.isnan(), naive, x) for x in map(torch.from_numpy, found)]


def _profiles(model: Model, series: Series) -> dict[str, tuple[int, int]]:
    """Return the period and cycles of each seasonal forecast, by the model's seasons if any."""
    periods = {str(season): season.rows for season in model.task.lags.profiled}
    step = model.provenance.step
    if not periods and step and model.provenance.seen.spans and not model.provenance.inferred.hours:
        periods = {"day": round(DAY / step), "week": round(WEEK / step)}
    profiles: dict[str, tuple[int, int]] = {}
    for name, rows in sorted(periods.items(), key=lambda item: item[1]):
        if not 1 < rows < len(series.first):
            continue
        if not profiles:
            cycle = name if name.isalpha() else "cycle"
            profiles[f"a {PROFILE_CYCLES}-{cycle} profile"] = rows, PROFILE_CYCLES
        profiles[f"the {name} before"] = rows, 1
    return profiles


def _last_lab_values(model: Model, series: Series) -> np.ndarray | None:
    """Return each soft sensor's latest lab value that has arrived, or NaN: (targets, rows)."""
    task, first = model.task, series.first.numpy()
    if task.delays.keys().isdisjoint(task.hidden):
        return None
    values = np.full(series.readings.shape[::-1], np.nan, np.float32)
    for at, name in enumerate(task.targets):
        if name in task.delays:
            labels = series.readings[:, at].numpy()
            arrived = np.arange(len(first)) - max(task.delays[name], task.horizon == 0)
            latest = last_read(~np.isnan(labels), first)[arrived.clip(0)]
            values[at] = np.where((latest >= first) & (arrived >= first), labels[latest], np.nan)
    return values


def error_with_causes(model: Model, samples: Samples) -> np.ndarray:
    """Return each target's RMSE as a share of that without its causes; NaN if it has none.

    Without them, each cause's contribution is held at its training mean. Both are the network's
    own errors, before any correction.
    """
    network, series = model.network, samples.series
    effect = network.linear.effect
    is_cause = torch.ones(len(effect), dtype=torch.bool).index_fill_(0, network.linear.loops, False)
    squares = torch.zeros(2, len(series.own))
    origins = samples.thinned(_MOST_SAMPLES).origins
    for batch, (parts, _) in model.batches(network.explain, series, origins):
        labels = series.labels(batch, samples.rows)
        own = network.constant.expand_as(labels).index_add(0, effect[~is_cause], parts[~is_cause])
        whole = own.index_add(0, effect[is_cause], parts[is_cause])
        for total, forecast in zip(squares, (whole, own), strict=True):
            total += series.errors(labels, forecast).square().nansum((1, 2))
    has_causes = torch.isin(torch.arange(len(series.own)), effect[is_cause])
    return (squares[0] / squares[1]).sqrt().masked_fill(~has_causes, torch.nan).numpy()
