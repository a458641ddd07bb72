"""How abnormal each node is in each row, and how much of that is its own doing.

Everything is a multiple of the edge of normal behaviour, so normal rows stay near or below 1.

    total = the larger of the level's and the change's departure
    own   = the larger of the level's and the model error's departure, or `total` without a model,
            divided by the largest recent `total` of its causes, where that is above 1

The members of a loop would all excuse each other, so the one with the largest model error stays a
suspect unless something upstream of the loop is disturbed.
"""

from collections.abc import Iterable

import numpy as np
import torch

from dualflow.data.series import Series
from dualflow.data.table import Table
from dualflow.data.task import neighbours, reach
from dualflow.model import normal
from dualflow.model.model import Model

USUAL_RANGE = 0.8  # the edge of a level: this share of the way from its mean to its extreme
ECHO = 32  # rows for which a disturbed cause excuses its effects
PADDED = 1 / 3  # of a node's largest normal change: its model's further error on a padded window
MOST = 100  # beyond this, size says no more about who is at fault
IN_LOOP = 3  # the most that a loop's worst member keeps for being so
CHUNK = 4096  # rows at a time


def abnormality(model: Model, table: Table, rows: range, unseen: set[str]) -> np.ndarray:
    """(2, nodes, rows): `total` and `own`. A disturbance passes through the `unseen` nodes."""
    task, series = model.task, model.series(table)
    causes = neighbours(edge[::-1] for edge in task.graph.edges)
    pairs = [(c, name) for name in task.nodes for c in reach([name], causes, unseen) - {name}]
    found, loops = [], _loops(model, causes)
    for start in rows[::CHUNK]:
        read = np.arange(max(0, start - ECHO - 2 * normal.LONG), min(start + CHUNK, rows.stop))
        total, own, broken = _departures(model, table, series, read)
        recent = normal.trailing(total, ECHO, np.maximum)
        own /= _largest(model, pairs, recent).clip(1)
        for members, feeding in loops:
            at = members[broken[members].argmax(0)], np.arange(len(read))
            excuse = recent[feeding].max(0, initial=1)
            own[at] = np.maximum(own[at], (broken[at].clip(max=MOST) / excuse).clip(max=IN_LOOP))
        found.append(np.stack([total, own])[..., start - read[0] :])
    return np.concatenate(found, 2)


def _loops(model: Model, causes: dict[str, set[str]]) -> list[tuple[np.ndarray, ...]]:
    """The positions of each set of nodes that drive one another, and of all that lie upstream."""
    above = {name: reach([name], causes) for name in causes}
    position, loops = model.task.position, []
    for name, upstream in above.items():
        loop = {other for other in upstream if name in above.get(other, ())}
        if loop and name == min(loop):  # once for each loop
            parts = [sorted(position[node] for node in part) for part in (loop, upstream - loop)]
            loops.append(tuple(np.array(part, int) for part in parts))
    return loops


def _departures(
    model: Model, table: Table, series: Series, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(nodes, rows) thrice: `total`, `own` before any excuse, and the model error's departure."""
    task, scaling = model.task, model.scaling
    targets = [task.position[name] for name in task.targets]
    memory, doubt, change_edges, error_edges = (
        getattr(model.normal, name).numpy() for name in ("memory", "doubt", "change", "error")
    )
    z = normal.standard(table, task.nodes, scaling, rows)
    ends = abs(np.stack([scaling.low, scaling.high]) - scaling.mean) / scaling.scale
    below, above = (USUAL_RANGE * ends[..., None]).clip(normal.SMALLEST).astype(np.float32)
    level = np.nan_to_num(np.maximum(-z / below, z / above)) / doubt
    first = series.first[rows]
    age = rows - first.numpy()
    before = normal.previous(z, (age == 0) | (rows == rows[0]))
    total = np.maximum(level, _beyond(z - memory * before, change_edges))

    forecast = model.run_network(series, (torch.from_numpy(rows) - series.steps[0]).maximum(first))
    # Without the linear flow a model may do worse than the errors that set the edges.
    expected = forecast.model if model.network.uses_linear else forecast.linear
    padded = age < series.span - 1 + int(series.steps[0])
    blind = _blind(model, z)[targets] | (age == 0)
    errors = np.where(blind, np.nan, z[targets] - expected[:, 0].numpy())
    errors[:, padded] /= 1 + PADDED * change_edges[0, targets] / error_edges[0]
    own, broken = total.copy(), np.zeros_like(total)
    broken[targets] = _beyond(errors, error_edges)
    own[targets] = np.maximum(
        broken[targets], np.where(blind | padded, total[targets], level[targets])
    )
    return total.clip(max=MOST), own.clip(max=MOST), broken


def _beyond(errors: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return (np.stack(normal.signs(errors)) / edges).max(0)


def _blind(model: Model, z: np.ndarray) -> np.ndarray:
    """(nodes, rows) where a node's model lacks more of an input than it did in training."""
    window = 1 << model.task.lags.window.bit_length()
    present = normal.trailing(np.ones_like(z[:1]), window)
    missing = normal.trailing(np.isnan(z).astype(np.float32), window) / present
    lost = missing > model.normal.missing.sqrt().numpy()
    if model.config.model.kind == "gat":
        lost |= _largest(model, model.task.graph.edges, lost)
    return _largest(model, (link[:2] for link in model.task.links), lost)


def _largest(model: Model, pairs: Iterable[tuple[str, str]], values: np.ndarray) -> np.ndarray:
    """(nodes, rows) the largest of the `values` of each node's causes; zero without any."""
    found, position = np.zeros_like(values), model.task.position
    for effect, causes in neighbours(pair[::-1] for pair in pairs).items():
        found[position[effect]] = values[[position[name] for name in causes]].max(0)
    return found
