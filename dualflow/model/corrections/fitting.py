"""Measuring, on the rows that a trained model has seen, what its corrections need."""

import numpy as np
import torch

from dualflow.budgets import BUDGETS
from dualflow.data.angles import whole_turns
from dualflow.data.windows.samples import Samples
from dualflow.data.windows.series import Series
from dualflow.model.core import CoreModel
from dualflow.model.corrections.outages import RESIDUALS, History, Outages, knots
from dualflow.model.corrections.sparse import SparseTargets

_FEWEST_ROWS, _MOST_ROWS = 512, 4096  # for `Outages`, as the budget allows
_FEWEST_SAMPLES = 256  # for `SparseTargets`, whatever the budget
_LABELS_AT_A_TIME = 256


def fit_sparse(
    model: CoreModel, series: Series, rows: np.ndarray, gaps: np.ndarray
) -> SparseTargets | None:
    """Return the fit to the mask `rows`; None without a sparse target. `gaps` are by channel."""
    task = model.task
    gap = torch.from_numpy(gaps)[series.own]
    if task.hidden or not (gap > 1).any():
        return None
    is_read = ~series.readings.isnan() & torch.from_numpy(rows)[:, None]
    samples = Samples.within(series, is_read[:, gap > 1].any(1).numpy())
    affordable = BUDGETS.sample_cells // model.network.scale.numel()
    samples = samples.thinned(max(_FEWEST_SAMPLES, affordable))

    raw = model.run_network(series, samples.origins)
    labels = samples.labels()
    delay = torch.tensor([task.channels[channel].delay for channel in task.own_channels])
    return SparseTargets.fit(
        gap=gap[:, None, None],
        delay=delay[:, None, None],
        errors=series.errors(labels, raw.model),
        steps=series.errors(labels, raw.last),
        count=is_read.sum(0)[:, None, None],
    )


def fit_outages(model: CoreModel, series: Series, rows: np.ndarray) -> Outages | None:
    """Return the fit to the latest of the mask `rows`; None if there are too few."""
    network = model.network
    affordable = BUDGETS.sample_cells // 4 // len(model.task.links)
    origins = series.origins()
    origins = origins[rows[origins.numpy()]][-int(np.clip(affordable, _FEWEST_ROWS, _MOST_ROWS)) :]
    if len(origins) < 4 * RESIDUALS:
        return None

    # Each edge's contribution at the knots, and the forecast that they add up to.
    horizons = knots(len(series.steps))
    cause, effect, loops = network.linear.cause, network.linear.effect, network.linear.loops
    batches = model.batches(network.explain, series, origins)
    changes = torch.cat([part.contributions[:, horizons] for _, part in batches], 2)
    constant = network.constant[:, horizons].expand(-1, -1, len(origins))
    point = constant.index_add(0, effect, changes)
    levels = series.last(origins).T
    last = (levels - whole_turns(levels, series.turn[:, None]))[series.own, None]
    changes[loops] -= last[effect[loops]]

    place = origins + series.first[origins]  # leaps at each new stretch
    labels = [series.labels(part, rows)[:, horizons] for part in origins.split(_LABELS_AT_A_TIME)]
    residuals = series.errors(last[..., 1:], point[:, :1, :-1])[:, 0] * (place.diff() == 1)
    history = History(
        place=place,
        changes=changes,
        levels=levels[cause],
        change=point - last,
        errors=series.errors(torch.cat(labels, 2), point),
        residuals=torch.nn.functional.pad(residuals, (1, 0)),
    )
    return Outages.fit(history, effect, cause == series.own[effect])
