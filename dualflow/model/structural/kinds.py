"""Angles and counters as numbers that an equation can follow."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dualflow.data.readings import Readings
from dualflow.data.scaling import Scaling
from dualflow.data.table import Table
from dualflow.model.model import Model
from dualflow.model.structural.training_sample import TrainingSample


def centred(model: Model, frame: pd.DataFrame) -> pd.DataFrame:
    """Return the frame with each angle moved by whole turns to within half a turn of its mean."""
    readings = Readings.taken_as_is(Table(frame), model.conditioning)
    return readings.centred(model.task.nodes, model.scaling).table.frame


def as_plain(model: Model, sample: TrainingSample) -> tuple[Model, TrainingSample]:
    """Return the sample with centred angles and with rates for counters, and a model to match.

    The model differs only in its scaling, which is that of the new columns.
    """
    task = model.task
    names = [name for name in task.nodes if name in {*task.angles, *model.conditioning.counts}]
    if not names:
        return model, sample
    nodes = [task.position[name] for name in names]
    old = model.scaling.of(nodes)
    in_units = pd.DataFrame(sample.values[nodes].T * old.scale + old.mean, columns=names)
    readings = Readings.taken_as_is(Table(in_units, np.unique(sample.first)), model.conditioning)
    readings = readings.centred(names, old).with_rates(model.conditioning.counts)

    new = Scaling.fit(readings.table, names, np.ones(len(readings), bool))
    new = new._replace(mean=np.where(np.isin(names, task.angles), old.mean, new.mean))
    statistics = np.array(model.scaling)
    statistics[:, nodes] = new
    values = sample.values.copy()
    values[nodes] = readings.standardised(names, new)
    return replace(model, scaling=Scaling(*statistics)), replace(sample, values=values)
