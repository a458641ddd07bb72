"""How abnormal each node is in each row, and how much of that is its own doing."""

from typing import NamedTuple

import numpy as np
import torch

from dualflow.data.table import Table
from dualflow.training import normal
from dualflow.training.model import Model

KAPPA, ECHO, LEV, CTX = 1.0, 32, 1.0, 0.5
CONTEXT = 256


class Abnormality(NamedTuple):
    """Both are (nodes, rows), and 1 is the edge of normal behaviour.

    Attributes:
        total: of the node's readings, whatever moved them.
        own: what is left once its causes are allowed for.
    """

    total: np.ndarray
    own: np.ndarray


def abnormality(model: Model, table: Table, rows: np.ndarray) -> Abnormality:
    """For consecutive `rows` of one unbroken stretch. The rows before them are the context."""
    layout, scaling = model.layout, model.scaling
    known = {name: values.numpy() for name, values in model.statistics.items()}
    series = model.series(table)
    first = int(series.first[rows[0]])
    read = np.arange(max(first, rows[0] - CONTEXT), rows[-1] + 1)
    z = normal.standard(table, list(layout.nodes), scaling, read)
    low, high = (((end - scaling.mean) / scaling.scale)[:, None] for end in scaling[2:])
    level = np.nan_to_num(
        np.fmax(z / np.maximum(high, normal.SMALLEST), z / np.minimum(low, -normal.SMALLEST))
    )
    change = z - known["normal_memory"][:, None] * normal.previous(z, read == read[0])
    total = np.maximum(level, (normal.signs(change) / known["normal_change"]).max(0))

    targets = [layout.position[name] for name in layout.targets]
    origins = (torch.from_numpy(read) - series.steps[0]).clamp(min=first)
    errors = z[targets] - model.forecast(series, origins).model[:, 0].numpy()
    errors[:, read == first] = np.nan
    surprise = (normal.signs(errors) / known["normal_error"]).max(0)
    own = total.copy()
    own[targets] = np.maximum(level[targets], surprise)
    own = np.where(read - first < series.span, np.minimum(own, total), own)

    cause, effect = np.array([[layout.position[n] for n in e] for e in layout.graph.edges]).T
    excuse = np.ones_like(own)
    np.maximum.at(excuse, effect, normal.trailing(total, ECHO, np.maximum)[cause])
    own = own / excuse**KAPPA
    if context := rows[0] - read[0]:
        own /= np.maximum(1, np.median(own[:, :context], 1, keepdims=True)) ** CTX
    return Abnormality(total[:, context:], own[:, context:])
