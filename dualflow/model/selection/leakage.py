"""At horizon 0, a column that is computed from a target would hand it its own reading."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dualflow.data.task import Link, Task
from dualflow.data.windows.series import Series
from dualflow.errors import listing
from dualflow.stats.stepwise import ROUNDING

PAST = 2  # rows that a formula may also read, as a PID controller does
MOST_CAUSES, MOST_ROWS, ROWS_PER_TERM = 16, 1000, 4
COPY = 1e-9  # of a soft target's variance: no second instrument agrees so closely


def without_leaks(task: Task, series: Series, origins: np.ndarray) -> tuple[Task, list[str]]:
    """The task without the links that leak in the training rows `origins`, and a note on them."""
    if task.horizon:
        return task, []
    leaks = (_copies if task.hidden else _computed)(task, series, origins)
    if not leaks:
        return task, []
    named = listing(f"{link.effect} from {link.cause}" for link in sorted(leaks))
    kept = tuple(link for link in task.links if link not in leaks)
    return replace(task, links=kept), [
        f"Not estimated from a column that holds its own reading, as a copy or a sum does: {named}."
    ]


def _computed(task: Task, series: Series, origins: np.ndarray) -> set[Link]:
    """The links from a column that is a linear formula of their effect. Only a loop has any."""
    import networkx as nx

    graph, formulas = nx.DiGraph(task.graph.edges), nx.DiGraph()
    for loop in nx.strongly_connected_components(graph):
        for name in loop if len(loop) > 1 else ():
            causes = sorted(task.position[cause] for cause in graph.pred[name])
            terms = _formula(series, origins, task.position[name], causes)
            formulas.add_edges_from((task.nodes[term], name) for term in terms)
    holders = {name: nx.descendants(formulas, name) for name in task.targets if name in formulas}
    return {link for link in task.links if link.cause in holders.get(link.effect, ())}


def _formula(series: Series, origins: np.ndarray, channel: int, causes: Sequence[int]) -> list[int]:
    """The `causes` whose present gives all of a column that the last rows leave open, or none."""
    values, rows = series.values.numpy(), origins[origins >= PAST]
    rows = rows[_read(series, rows, [channel])[:, 0]]
    rows = rows[:: len(rows) // MOST_ROWS + 1, None]
    channels = np.array([channel, *causes])
    channels = channels[2 * _read(series, rows[:, 0], channels).sum(0) > len(rows)]
    if len(channels) < 2:
        return []
    changes = values[rows, channels] - values[rows - 1, channels]
    match = np.abs(changes[:, 0] @ changes[:, 1:]) / (np.linalg.norm(changes[:, 1:], axis=0) + 1e-9)
    room = min(MOST_CAUSES, len(rows) // (ROWS_PER_TERM * (PAST + 1)))
    channels = np.append(channel, channels[1:][np.argsort(-match, kind="stable")[:room]])
    rows = rows[_read(series, rows[:, 0], channels).all(1)]
    if len(rows) < 2 * (PAST + 1) * len(channels):
        return []
    now, *past = (values[rows - lag, channels].astype(float) for lag in range(PAST + 1))
    before = np.hstack([*past, np.ones_like(rows)])
    news = now - before @ np.linalg.lstsq(before, now, rcond=1e-6)[0]
    weights = np.linalg.lstsq(news[:, 1:], news[:, 0], rcond=1e-3)[0]
    least = ROUNDING * news[:, 0].var()
    if np.var(news[:, 0] - news[:, 1:] @ weights) >= least:
        return []
    return channels[1:][np.var(news[:, 1:] * weights, axis=0) > least].tolist()


def _copies(task: Task, series: Series, origins: np.ndarray) -> set[Link]:
    """The links from a soft sensor's own target under another name, unless the graph has them."""
    placed, leaks = {name for edge in task.graph.edges for name in edge}, set[Link]()
    for labels, target in zip(series.readings.numpy().T, task.targets, strict=True):
        if target in placed:
            continue
        links = [link for link in task.links if link.effect == target and link.hops]
        rows = origins[~np.isnan(labels[origins])]
        rows = rows[:: len(rows) // MOST_ROWS + 1]
        channels = [task.position[link.cause] for link in links]
        read = _read(series, rows, channels)
        x, y = series.values.numpy()[rows[:, None], channels].astype(float), labels[rows, None]
        x, y = ((v - (v * read).sum(0) / read.sum(0).clip(1)) * read for v in (x, y))
        copied = (x * y).sum(0) ** 2 > (1 - COPY) * (x**2).sum(0) * (y**2).sum(0)
        copied &= read.sum(0) >= 2 * ROWS_PER_TERM
        if not copied.all():
            leaks.update(link for link, copy in zip(links, copied, strict=True) if copy)
    return leaks


def _read(series: Series, rows: np.ndarray, channels: Sequence[int] | np.ndarray) -> np.ndarray:
    """(rows, channels) marks the readings that were taken, and not filled in."""
    if series.age is None:
        return np.ones((len(rows), len(channels)), bool)
    return series.age.numpy()[rows[:, None], channels] == 0
