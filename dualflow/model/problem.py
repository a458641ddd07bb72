"""From a table and a graph to an untrained model and the samples that it is fitted on."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dualflow.config import Config
from dualflow.data.angles import dial_start
from dualflow.data.conditioning.recognised import Conditioning
from dualflow.data.conditioning.recognition import recognise
from dualflow.data.graph import CausalGraph
from dualflow.data.inferred import InferredOptions
from dualflow.data.readings import Readings
from dualflow.data.scaling import Scaling
from dualflow.data.splits import Part, SeenRows, split_rows
from dualflow.data.table import Table
from dualflow.data.task import Task, build_task
from dualflow.data.time.durations import duration
from dualflow.data.windows.build import build_series
from dualflow.data.windows.samples import Samples
from dualflow.data.windows.series import Series
from dualflow.errors import DualFlowError, listing
from dualflow.model.core import build_network, wiring_of
from dualflow.model.intervals.conformal import Intervals
from dualflow.model.linear.backcast import with_lags
from dualflow.model.linear.terms import typical_change
from dualflow.model.model import Model, Provenance, TrainingReadings
from dualflow.model.normal.fit import NormalRows
from dualflow.model.selection.lags import choose_lags, decoding_pays
from dualflow.model.selection.screening import screen
from dualflow.model.structural.training_sample import TrainingSample
from dualflow.model.summary import summarise
from dualflow.model.training.healthy import healthy_labels, with_healthy_validation

FEWEST_TRAIN, FEWEST_VAL = 10, 2  # samples, from which every fit and every spread is defined
_MOST_WEIGHTS = 8192  # per target in the linear flow, whose Gram matrix then takes 512 MB


@dataclass(frozen=True)
class Problem:
    """An untrained model and its data.

    Attributes:
        series: the whole table. The samples' own series lacks the known columns' test rows.
        parts: the `Part` of each row.
        val: the samples that pick lags, strengths and the best epoch, and size the intervals.
        change: (channels,) each channel's typical step, 0 if it is flat.
        digest: a hash that changes if the data does.
        normal: the rows from which the monitor learns.
        effort: the share of the default length of training that the attention flow gets.
    """

    model: Model
    series: Series
    parts: np.ndarray
    train: Samples
    val: Samples
    change: Tensor
    digest: str
    normal: NormalRows
    effort: float = 1.0

    def held_out(self) -> tuple[str, Samples]:
        """Return "test" and the test samples or, if there are none, "val" and those."""
        test = Samples.within(self.series, self.parts == Part.TEST)
        if len(test.origins):
            return "test", test
        return "val", Samples.within(self.series, self.parts == Part.VAL)


def split(table: Table, config: Config) -> np.ndarray:
    """Return the `Part` of each row. There must be rows both for training and for validation."""
    parts = split_rows(table, config.data)
    if not ((parts == Part.TRAIN).any() and (parts == Part.VAL).any()):
        raise _too_few_rows(table, parts, config)
    return parts


def build_problem(
    config: Config, table: Table, graph: CausalGraph, discovered: bool = False
) -> Problem:
    """Return the problem of a table, whose columns are used up to save memory.

    The config must spell names as the table does. No test row bears on any choice.
    """
    # Prepare the readings, and find the healthy rows of each part.
    parts = split(table, config)
    conditioning = recognise(table, parts == Part.TRAIN, parts == Part.VAL, config.data)
    readings = Readings.of(table, conditioning)
    upsets = readings.upsets_in_hindsight(parts <= Part.VAL)
    if len(config.data.split) == 3:
        parts = with_healthy_validation(parts, upsets)
    training = (parts == Part.TRAIN) & ~upsets.rows
    validation = (parts == Part.VAL) & ~upsets.rows

    # Decide what is forecast from what.
    columns = table.frame.columns
    names = sorted(columns)
    healthy = readings.as_forecast().without(upsets.cells).table
    scaling = Scaling.fit(healthy, names, training, conditioning.angles)
    del healthy  # it shares the table's columns, which are to be freed
    task, notes = _task(graph, names, scaling, table, conditioning, config)

    # Keep what later questions need, while the table still has its columns.
    seen, landmarks = SeenRows.remember(table, task.inputs, parts)
    normal = NormalRows.of(table, training | validation, upsets.cells, conditioning)
    sample = TrainingSample.of(readings, parts <= Part.VAL, upsets, task, scaling)

    whole = build_series(readings, task, scaling, kept=parts != Part.EXCLUDED, consume=True)
    whole = whole.on_the_clock(table.frame.index)
    labels = healthy_labels(whole.readings, upsets, columns, task)
    series = _for_fitting(whole, labels, parts)
    train = Samples.within(series, training)
    val = Samples.within(series, validation)
    if len(train.origins) < FEWEST_TRAIN or len(val.origins) < FEWEST_VAL:
        raise _too_few_rows(table, parts, config)

    # Choose the inputs, and how far back they are read.
    task, screening_notes = screen(task, train, val)
    _require_manageable_size(task)
    change = typical_change(train) * torch.from_numpy(scaling.spread[task.channel_nodes] > 0)
    step = _clock_step(table)
    lags = choose_lags(wiring_of(task), train, val, change, config, step, table.calendar)
    task = replace(task, lags=lags, decoded=decoding_pays(task, lags, config))
    series = with_lags(replace(train, series=replace(series, decoded=task.decoded)), lags)
    train = replace(train, series=series)
    val = replace(val, series=series)
    if task.known or labels is not whole.readings:
        whole = replace(whole, lags=lags, backcast=series.backcast, decoded=task.decoded)
    else:
        whole = series  # they are the same, and so share their caches

    provenance = Provenance(
        seen=seen,
        step=table.step_seconds,
        units=table.units,
        inferred=_inferred_options(table, config, scaling, names, conditioning),
        summary=summarise(table, task, parts, config, discovered),
        notes=[*table.notes, *graph.notes, *notes, *screening_notes],
        discovered=discovered,
    )
    no_errors_yet = torch.full((len(task.targets), len(task.steps), 2), torch.nan)
    model = Model(
        config=config,
        task=task,
        scaling=scaling,
        conditioning=conditioning,
        network=build_network(task, config),
        backcast=series.backcast,
        provenance=provenance,
        intervals=Intervals.fit(no_errors_yet),
        readings=TrainingReadings(sample, landmarks),
    )
    digest = _digest(task, graph, series, parts, scaling)
    return Problem(model, whole, parts, train, val, change, digest, normal)


def delays_of(table: Table, config: Config) -> dict[str, int]:
    """Return `data.delay` in rows, rounded up."""
    delays = {}
    for name, text in sorted(config.data.delay.items()):
        rows = duration(text, _clock_step(table), f"data.delay, {name}").rows
        delays[name] = int(np.ceil(round(rows, 9)))
        if delays[name] >= len(table.frame):
            raise DualFlowError(
                f"data.delay, {name}: {text} is {delays[name]:,} rows, so no reading in "
                f"{table.source} would ever arrive. Check the unit."
            )
    return delays


def _task(
    graph: CausalGraph,
    names: list[str],
    scaling: Scaling,
    table: Table,
    conditioning: Conditioning,
    config: Config,
) -> tuple[Task, list[str]]:
    """Return the task before its inputs are screened, and notes on the columns that it lacks."""
    empty = [name for name, mean in zip(names, scaling.mean, strict=True) if np.isnan(mean)]
    flat = [name for name, spread in zip(names, scaling.spread, strict=True) if spread == 0]
    task, notes = build_task(graph, empty, config)
    for kind, unused in {"Flat": flat, "Empty": empty}.items():
        if unused:
            notes.append(f"{kind} in the training rows, so not used as a cause: {listing(unused)}.")

    delays = delays_of(table, config)
    for name in conditioning.interpolated:  # only the next row shows that a point was stored
        if name in delays or name not in task.hidden:
            delays[name] = max(1, delays.get(name, 0))
    zone = getattr(table.frame.index, "tz", None)
    lags = replace(task.lags, zone=zone and str(zone))
    task = replace(task, angles=conditioning.angles, delays=delays, lags=lags)
    return task, [*notes, *conditioning.notes]


def _for_fitting(whole: Series, labels: Tensor, parts: np.ndarray) -> Series:
    """Return the series with these labels, and without the known columns' test rows.

    The last validation origins would otherwise read those rows as their future.
    """
    is_test = torch.from_numpy(parts == Part.TEST)[:, None]
    future = whole.future.masked_fill(is_test, torch.nan)
    return replace(whole, readings=labels, future=future, end=len(parts))


def _inferred_options(
    table: Table, config: Config, scaling: Scaling, names: list[str], conditioning: Conditioning
) -> InferredOptions:
    """Return what reading inferred, and the kinds of column in case a later file is resampled."""
    if config.data.resample:
        return table.inferred
    lows = dict(zip(names, scaling.low, strict=True))
    dials = {name: dial_start(lows[name]) for name in conditioning.angles}
    return table.inferred | InferredOptions(angles=dials, counters=conditioning.counters)


def _digest(
    task: Task, graph: CausalGraph, series: Series, parts: np.ndarray, scaling: Scaling
) -> str:
    """Return a hash of all that training reads, by which a resumed run knows its data."""
    digest = hashlib.sha256(repr((task.nodes, task.links, graph.edges)).encode())
    for array in (series.values, series.readings, series.first, parts, *scaling):
        digest.update(np.asarray(array).data)
    return digest.hexdigest()


def _clock_step(table: Table) -> float | None:
    """Return the step in seconds, or None if the table has no dates."""
    return table.step_seconds if isinstance(table.frame.index, pd.DatetimeIndex) else None


def _too_few_rows(table: Table, parts: np.ndarray, config: Config) -> DualFlowError:
    train, val, _, _ = np.bincount(parts, minlength=len(Part))
    return DualFlowError(
        f"{table.source} has too few rows: {train:,} for training and {val:,} for validation. "
        f"At least {FEWEST_TRAIN} and {FEWEST_VAL} of them need a reading of a target and "
        f"{config.model.least} unbroken rows before it. Give more rows, lower model.nfeat, or "
        "change data.split or data.exclude."
    )


def _require_manageable_size(task: Task) -> None:
    """Refuse a task in which one target's linear fit would not fit in memory."""
    most_inputs = np.bincount(task.link_ends[1]).max()
    window = task.lags.window
    if most_inputs * window > _MOST_WEIGHTS:
        raise DualFlowError(
            f"model.nfeat is {window} and one target reads {most_inputs} columns: more than "
            f"the limit of {_MOST_WEIGHTS:,} readings per target. Lower it, or use data.resample."
        )
