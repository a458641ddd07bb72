"""At horizon 0, a column that is computed from a target would hand it its own reading."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dualflow.data.task import Link, Task
from dualflow.data.windows.series import Series
from dualflow.errors import listing
from dualflow.stats.least_squares import coefficients, residuals
from dualflow.stats.stepwise import ROUNDING

_PAST_ROWS = 2  # that a formula may also read, as a PID controller does
_MOST_CAUSES, _MOST_ROWS = 16, 1000  # bound the time; an exact formula shows in few rows
_ROWS_PER_TERM = 4  # the fewest with which an exact fit is no accident
_COPY = 1e-9  # of a soft target's variance: no second instrument agrees so closely


def without_leaks(task: Task, series: Series, origins: np.ndarray) -> tuple[Task, list[str]]:
    """Return the task without the links that leak in the training rows `origins`, and a note."""
    if task.horizon:
        return task, []
    find_leaks = _links_from_copies if task.hidden else _links_from_formulas
    leaks = find_leaks(task, series, origins)
    if not leaks:
        return task, []
    named = listing(f"{link.effect} from {link.cause}" for link in sorted(leaks))
    kept = tuple(link for link in task.links if link not in leaks)
    return replace(task, links=kept), [
        f"Not estimated from a column that holds its own reading, as a copy or a sum does: {named}."
    ]


def _links_from_formulas(task: Task, series: Series, origins: np.ndarray) -> set[Link]:
    """Return the links whose cause is computed from their effect, as a total is from its parts.

    The cause then depends on the effect too, so only nodes on a loop of the graph are examined.
    """
    import networkx as nx

    graph = nx.DiGraph(task.graph.edges)
    formulas = nx.DiGraph()  # from each term to the column that is computed from it
    loops = (nodes for nodes in nx.strongly_connected_components(graph) if len(nodes) > 1)
    for name in set().union(*loops):
        causes = sorted(task.position[cause] for cause in graph.pred[name])
        terms = _formula_terms(series, origins, task.position[name], causes)
        formulas.add_edges_from((task.nodes[term], name) for term in terms)
    computed_from = {
        name: nx.descendants(formulas, name) for name in task.targets if name in formulas
    }
    return {link for link in task.links if link.cause in computed_from.get(link.effect, ())}


def _formula_terms(
    series: Series, origins: np.ndarray, channel: int, causes: Sequence[int]
) -> list[int]:
    """Return the `causes` of which a `channel` is an exact linear formula; none if it is not.

    It is if their present gives, but for rounding, all of it that the last rows leave open.
    """
    values = series.values.numpy()
    rows = origins[origins >= _PAST_ROWS]
    rows = _thinned(rows[_were_read(series, rows, [channel])[:, 0]])
    channels = np.array([channel, *causes])
    channels = channels[_were_read(series, rows, channels).sum(0) > len(rows) / 2]
    if len(channels) < 2:
        return []

    # Keep the causes whose steps go best with the channel's.
    steps = values[rows[:, None], channels] - values[rows[:, None] - 1, channels]
    agreement = np.abs(steps[:, 0] @ steps[:, 1:]) / (np.linalg.norm(steps[:, 1:], axis=0) + 1e-9)
    terms_per_channel = _PAST_ROWS + 1
    most = min(_MOST_CAUSES, len(rows) // (_ROWS_PER_TERM * terms_per_channel))
    channels = np.append(channel, channels[1:][np.argsort(-agreement, kind="stable")[:most]])
    rows = rows[_were_read(series, rows, channels).all(1)]
    if len(rows) < 2 * terms_per_channel * len(channels) or len(channels) < 2:
        return []

    present, *past = (values[rows - lag, channels[:, None]] for lag in range(terms_per_channel))
    innovations = residuals(np.vstack([*past, np.ones(len(rows))]), present)
    own, others = innovations[0], innovations[1:]
    parts = coefficients(others, own[None]).T * others
    rounding = ROUNDING * own.var()
    if np.var(own - parts.sum(0)) >= rounding:
        return []
    return channels[1:][parts.var(1) > rounding].tolist()


def _links_from_copies(task: Task, series: Series, origins: np.ndarray) -> set[Link]:
    """Return the links into a soft sensor from its own target under another name or in other units.

    A target that the user placed in the graph is left alone, as is one that would lose every link.
    """
    in_graph = {name for edge in task.graph.edges for name in edge}
    leaks = set[Link]()
    for labels, target in zip(series.readings.numpy().T, task.targets, strict=True):
        if target in in_graph:
            continue
        links = [link for link in task.links if link.effect == target and link.hops]
        channels = [task.position[link.cause] for link in links]
        rows = _thinned(origins[~np.isnan(labels[origins])])
        read = _were_read(series, rows, channels)
        x = _centred(series.values.numpy()[rows[:, None], channels].astype(float), read)
        y = _centred(labels[rows, None], read)

        is_copy = (x * y).sum(0) ** 2 > (1 - _COPY) * (x**2).sum(0) * (y**2).sum(0)
        is_copy &= read.sum(0) >= 2 * _ROWS_PER_TERM  # a slope and an offset
        if not is_copy.all():
            leaks.update(link for link, copied in zip(links, is_copy, strict=True) if copied)
    return leaks


def _thinned(rows: np.ndarray) -> np.ndarray:
    return rows[:: len(rows) // _MOST_ROWS + 1]


def _centred(values: np.ndarray, read: np.ndarray) -> np.ndarray:
    """Return `values` less each column's mean where the mask `read` holds, and 0 elsewhere."""
    mean = (values * read).sum(0) / read.sum(0).clip(1)
    return (values - mean) * read


def _were_read(
    series: Series, rows: np.ndarray, channels: Sequence[int] | np.ndarray
) -> np.ndarray:
    """Return a mask of the readings that were taken, and not filled in. Shape (rows, channels)."""
    if series.age is None:
        return np.ones((len(rows), len(channels)), bool)
    return series.age.numpy()[rows[:, None], channels] == 0
