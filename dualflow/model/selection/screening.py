"""For a target with very many causes, find the few that it depends on."""

import numpy as np
import torch
from torch import Tensor

from dualflow.budgets import BUDGETS
from dualflow.data.task import Link, Task
from dualflow.data.windows.samples import Samples
from dualflow.data.windows.series import Series
from dualflow.model.selection.all_sensors import SensorTrial
from dualflow.model.selection.leakage import without_leaks
from dualflow.stats.search.features import LaggedColumns
from dualflow.stats.search.screening import Search, search_inputs
from dualflow.stats.search.spline_fit import Response

# A target with more causes is screened. A soft sensor has few labels, and so can afford fewer.
_MOST_CAUSES, _MOST_SOFT_CAUSES = 32, 12
_ENOUGH_SAMPLES, _MOST_SAMPLES = 500, 5000  # between these, as the budget allows
_FEWEST_LABELS = 30  # with fewer, the tests' χ² laws do not hold


def screen(task: Task, train: Samples, val: Samples) -> tuple[Task, list[str]]:
    """Return the task without the links that leak or that crowd a target, and notes on them."""
    task, notes = without_leaks(task, train.series, train.origins.numpy())
    task = _without_needless_links(task, train, val)
    if task.unused:
        notes.append(
            f"Of {len(task.unused) + len(task.links):,} edges, {len(task.unused):,} into "
            "targets with very many causes added nothing on the training rows and are set aside."
        )
    return task, notes


def _without_needless_links(task: Task, train: Samples, val: Samples) -> Task:
    """Return the task in which each crowded target keeps only the causes that a search finds.

    A soft sensor keeps them all if that does clearly better on the validation rows.
    """
    links_into: dict[str, list[Link]] = {target: [] for target in task.targets}
    for link in task.links:
        if link.hops:
            links_into[link.effect].append(link)
    most = _MOST_SOFT_CAUSES if task.hidden else _MOST_CAUSES
    crowded = {target: links for target, links in links_into.items() if len(links) > most}
    if not crowded:
        return task

    unused: set[Link] = set()
    trial = SensorTrial(train, val) if task.hidden else None
    for target, search in _search(task, train.series, train.origins, train.rows, crowded).items():
        links = crowded[target]
        sensors = [task.position[link.cause] for link in links]
        has_labels = len(search.response.rows) >= _FEWEST_LABELS
        few = list(search.found) or sensors[:1]
        if trial and has_labels and trial.prefers_all(task.targets.index(target), sensors, few):
            continue
        if search.found:
            unused.update(link for link in links if task.position[link.cause] not in search.found)
        elif has_labels:
            unused.update(links[1:])  # a target needs an edge
        else:
            unused.update(links[_MOST_SOFT_CAUSES:])  # it had too few labels to choose by
    return task.without(unused)


def _search(
    task: Task, series: Series, origins: Tensor, rows: np.ndarray, crowded: dict[str, list[Link]]
) -> dict[str, Search]:
    """Return each crowded target's search among its causes, finished if it has enough labels.

    What is explained is the change up to the farthest horizon.
    """
    affordable = BUDGETS.kept_cells // 2 // (len(task.nodes) * series.span)
    samples = int(np.clip(affordable, _ENOUGH_SAMPLES, _MOST_SAMPLES))
    origins = origins[:: len(origins) // samples + 1]
    changes = series.labels(origins, rows)[:, -1] - series.last(origins)[:, series.own].T

    channels = range(len(task.channels))
    readings = (series.arrived(torch.tensor([channel]))[:, 0] for channel in channels)
    first = series.first.numpy()
    longest = max(2, series.span)
    columns = LaggedColumns.of(readings, len(channels), rows, first, len(rows), longest)

    # A search reads the rows before its response's own. So a forecast's response is placed a row
    # after the origin, and an estimate of the present may read its own row as well.
    is_estimate = task.horizon == 0
    response_rows = origins if is_estimate else origins + 1
    searches = {}
    for at, target in enumerate(task.targets):
        if target in crowded:
            known = ~changes[at].isnan()
            response = Response(
                column=int(task.own_channels[at]),
                rows=response_rows[known].numpy(),
                present=channels if is_estimate else (),
                change=changes[at, known].numpy(),
            )
            offered = np.isin(channels, [task.position[link.cause] for link in crowded[target]])
            searches[target] = Search(response, offered, always_prune=bool(task.hidden))
    possible = [s for s in searches.values() if len(s.response.rows) >= _FEWEST_LABELS]
    search_inputs(columns, possible, present=is_estimate)
    return searches
