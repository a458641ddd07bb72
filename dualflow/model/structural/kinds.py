"""Angles and counters as numbers that an equation can follow."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dualflow.data.angles import TURN
from dualflow.data.readings import Readings
from dualflow.data.scaling import Scaling
from dualflow.data.table import Table
from dualflow.model.model import Model
from dualflow.model.structural.training_sample import TrainingSample


def centred(model: Model, frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with each angle moved by whole turns to within half a turn of its mean."""
    frame = frame.copy(deep=False)
    for name in frame.columns.intersection(list(model.task.angles)):
        mean = model.scaling.mean[model.task.position[name]]
        frame[name] = frame[name] - TURN * np.round((frame[name] - mean) / TURN)
    return frame


def as_plain(model: Model, excerpt: TrainingSample) -> tuple[Model, TrainingSample]:
    """Both with centred angles and with rates for counters, each scaled as what it now is."""
    special = {*model.task.angles, *model.conditioning.counters}
    if not (nodes := [at for at, name in enumerate(model.task.nodes) if name in special]):
        return model, excerpt
    names, old = [model.task.nodes[node] for node in nodes], model.scaling.of(nodes)
    frame = pd.DataFrame(excerpt.values[nodes].T * old.scale + old.mean, columns=names)
    table = Table(centred(model, frame), np.unique(excerpt.first))
    table = Readings.taken_as_is(table, model.conditioning).with_rates().table
    new = Scaling.fit(table, names, np.ones(len(frame), bool))
    new = new._replace(mean=np.where(np.isin(names, model.task.angles), old.mean, new.mean))
    parts, values = np.array(model.scaling), excerpt.values.copy()
    parts[:, nodes], values[nodes] = new, new.standardise(table.frame.to_numpy().T)
    return replace(model, scaling=Scaling(*parts)), replace(excerpt, values=values)
