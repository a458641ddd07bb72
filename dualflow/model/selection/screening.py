"""For a target with very many causes, find the few that it depends on."""

from collections import defaultdict

import numpy as np
from torch import Tensor, arange

from dualflow.data.task import Link, Task
from dualflow.data.windows.series import Series
from dualflow.model.selection.leakage import without_leaks
from dualflow.stats.search.features import LaggedColumns
from dualflow.stats.search.screening import Search, search_inputs
from dualflow.stats.search.spline_fit import Response

MOST_CAUSES, MOST_SOFT_CAUSES = 32, 12  # a target with more is screened
MOST_SAMPLES, FEWEST_SAMPLES = 5000, 30


def screen(task: Task, series: Series, origins: Tensor, rows: np.ndarray) -> tuple[Task, list[str]]:
    """The task without the links that leak or that crowd a target, and notes on them."""
    task, notes = without_leaks(task, series, origins.numpy())
    task = _thinned(task, series, origins, rows)
    if task.unused:
        notes.append(
            f"Of {len(task.unused) + len(task.links):,} edges, {len(task.unused):,} into "
            "targets with very many causes added nothing on the training rows and are set aside."
        )
    return task, notes


def _thinned(task: Task, series: Series, origins: Tensor, rows: np.ndarray) -> Task:
    """The task without the links that the training samples, labelled in `rows`, do not need."""
    into: dict[str, list[Link]] = defaultdict(list)
    for link in task.links:
        into[link.effect] += [link] if link.hops else []
    most = MOST_SOFT_CAUSES if task.hidden else MOST_CAUSES
    crowded = [k for k, name in enumerate(task.targets) if len(into[name]) > most]
    if not crowded:
        return task
    budget = min(MOST_SAMPLES, max(500, 2**25 // (len(task.nodes) * series.span)))
    origins = origins[:: len(origins) // budget + 1]
    channels, first, ahead = len(task.channels), series.first.numpy(), min(1, task.horizon)
    readings = (series.arrived(arange(channel, channel + 1))[:, 0] for channel in range(channels))
    columns = LaggedColumns.of(readings, channels, rows, first, len(rows), max(2, series.span))
    changes = series.labels(origins, rows)[:, -1] - series.last(origins)[:, series.own].T

    searches = {}
    for k in crowded:
        causes = [task.position[link.cause] for link in into[task.targets[k]]]
        known = ~changes[k].isnan()
        response = Response(
            int(task.own_channels[k]),
            origins[known].numpy() + ahead,
            () if ahead else range(channels),
            changes[k, known].numpy(),
        )
        searches[task.targets[k]] = Search(
            response, np.isin(range(channels), causes), sparing=bool(task.hidden)
        )
    enough = [s for s in searches.values() if len(s.response.rows) >= FEWEST_SAMPLES]
    search_inputs(columns, enough, not ahead)

    unused: set[Link] = set()
    for target, search in searches.items():
        links = [link for link in into[target] if task.position[link.cause] not in search.found]
        # A target needs an edge, and one with too few labels to choose by keeps some more.
        spared = 1 if len(search.response.rows) >= FEWEST_SAMPLES else MOST_SOFT_CAUSES
        unused.update(links if search.found else links[spared:])
    return task.without(unused)
