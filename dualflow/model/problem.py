"""From a table and a graph to the samples that a model is fitted on."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dualflow.config import Config
from dualflow.data.conditioning import Conditioning, blanked, recognise
from dualflow.data.graph import CausalGraph
from dualflow.data.inferred import InferredOptions
from dualflow.data.scaling import Scaling, dial_start
from dualflow.data.splits import Part, SeenRows, split_rows
from dualflow.data.table import Table
from dualflow.data.task import Task, build_task
from dualflow.data.time.clock import local_seconds
from dualflow.data.time.durations import duration
from dualflow.data.windows.build import standardise
from dualflow.data.windows.samples import Samples
from dualflow.data.windows.series import Series
from dualflow.errors import DualFlowError, listing
from dualflow.model.core import build_network, wiring_of
from dualflow.model.intervals.conformal import Intervals
from dualflow.model.linear.terms import typical_change
from dualflow.model.model import Model, Provenance, TrainingReadings
from dualflow.model.normal.fit import NormalRows
from dualflow.model.selection.lags import choose_lags, decoding_pays, with_lags
from dualflow.model.selection.screening import screen
from dualflow.model.structural.training_sample import TrainingSample
from dualflow.model.summary import summarise
from dualflow.model.training.healthy import healthy_labels, with_healthy_validation

FEWEST_TRAIN, FEWEST_VAL = 10, 2  # samples
MOST_WEIGHTS = 8192  # per target in the linear flow


@dataclass(frozen=True)
class Problem:
    """An untrained model and its data.

    Attributes:
        series: the whole table. The samples' own series lacks the known columns' test rows.
        val: the samples that pick lags, strengths and the best epoch, and size the intervals.
        change: (channels,) each channel's typical step, 0 if it is flat.
        digest: changes if the data does.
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
        """The test samples, or the validation samples if there are none, and which they are."""
        test = Samples.within(self.series, self.parts == Part.TEST)
        if len(test.origins):
            return "test", test
        return "val", Samples.within(self.series, self.parts == Part.VAL)


def split(table: Table, config: Config) -> np.ndarray:
    """The `Part` of each row, with some for training and some for validation."""
    parts = split_rows(table, config.data)
    if not ((parts == Part.TRAIN).any() and (parts == Part.VAL).any()):
        raise _too_few(table, parts, config)
    return parts


def build_problem(
    config: Config, table: Table, graph: CausalGraph, discovered: bool = False
) -> Problem:
    """Split and scale the table, which is used up, and choose what the model reads.

    The config spells names as the table does.
    """
    parts = split(table, config)
    conditioning = recognise(table, parts == Part.TRAIN, parts == Part.VAL, config.data)
    upsets = conditioning.upsets_in_hindsight(conditioning.apply(table), parts <= Part.VAL)
    if len(config.data.split) == 3:
        parts = with_healthy_validation(parts, upsets)
    training, validation = ((parts == part) & ~upsets.rows for part in (Part.TRAIN, Part.VAL))
    healthy, columns = blanked(conditioning.apply(table), upsets.cells), table.frame.columns
    names = sorted(columns)
    scaling = Scaling.fit(healthy, names, training, conditioning.angles)
    empty = [name for name, mean in zip(names, scaling.mean, strict=True) if np.isnan(mean)]
    flat = [name for name, spread in zip(names, scaling.spread, strict=True) if spread == 0]
    task, notes = build_task(graph, empty, config)
    task = _on_the_clock(replace(task, angles=conditioning.angles), table, config, conditioning)
    for kind, unused in {"Flat": flat, "Empty": empty}.items():
        if unused:
            notes.append(f"{kind} in the training rows, so not used as a cause: {listing(unused)}.")
    notes += conditioning.notes

    seen, landmarks = SeenRows.remember(table, task.inputs, parts)
    normal = NormalRows.of(table, training | validation, upsets.cells, conditioning)
    del healthy  # or its columns would stay in memory
    sample = TrainingSample.of(table, parts <= Part.VAL, task, scaling, conditioning, upsets)
    whole = standardise(
        table, task, scaling, conditioning, kept=parts != Part.EXCLUDED, consume=True
    )
    whole = replace(whole, times=local_seconds(table.frame.index, task.lags.zone))
    unseen = torch.from_numpy(parts == Part.TEST)[:, None]
    labels, future = healthy_labels(whole.readings, upsets, columns, task), whole.future
    series = replace(
        whole, readings=labels, future=future.masked_fill(unseen, torch.nan), end=len(parts)
    )
    train, val = Samples.within(series, training), Samples.within(series, validation)
    if len(train.origins) < FEWEST_TRAIN or len(val.origins) < FEWEST_VAL:
        raise _too_few(table, parts, config)

    task, screened = screen(task, series, train.origins, training)
    notes += screened
    _check_size(task)
    change = typical_change(train) * torch.from_numpy(scaling.spread[task.channel_nodes] > 0)
    lags = choose_lags(
        wiring_of(task), train, val, change, config, _clock_step(table), table.calendar
    )
    decoded = decoding_pays(task, lags, config)
    task = replace(task, lags=lags, decoded=decoded)
    series = with_lags(replace(train, series=replace(series, decoded=decoded)), lags)
    train, val = (replace(part, series=series) for part in (train, val))
    whole = (
        replace(whole, lags=lags, backcast=series.backcast, decoded=decoded)
        if task.known or labels is not whole.readings
        else series
    )

    summary, notes = summarise(table, task, parts, config, discovered), [*graph.notes, *notes]
    provenance = Provenance(
        seen,
        table.step_seconds,
        table.units,
        _inferred_options(table, config, scaling, names, conditioning),
        summary,
        table.notes + notes,
        discovered,
    )
    unknown = Intervals.fit(torch.full((len(task.targets), len(task.steps), 2), torch.nan))
    network = build_network(task, config)
    model = Model(
        config=config,
        task=task,
        scaling=scaling,
        provenance=provenance,
        network=network,
        intervals=unknown,
        backcast=series.backcast,
    )
    model.conditioning = conditioning
    model.readings = TrainingReadings(sample, landmarks)
    digest = hashlib.sha256(repr((task.nodes, task.links, graph.edges)).encode())
    for array in (series.values, series.readings, series.first, parts, *scaling):
        digest.update(np.asarray(array).data)
    return Problem(model, whole, parts, train, val, change, digest.hexdigest(), normal)


def _inferred_options(
    table: Table, config: Config, scaling: Scaling, names: list[str], conditioning: Conditioning
) -> InferredOptions:
    """Return what reading settled, and the kinds of column in case a later file is resampled."""
    if config.data.resample:
        return table.inferred
    lows = dict(zip(names, scaling.low, strict=True))
    dials = {name: dial_start(lows[name]) for name in conditioning.angles}
    return table.inferred | InferredOptions(angles=dials, counters=conditioning.counters)


def _clock_step(table: Table) -> float | None:
    """The step in seconds, if the table has dates."""
    return table.step_seconds if isinstance(table.frame.index, pd.DatetimeIndex) else None


def delays_of(table: Table, config: Config) -> dict[str, int]:
    """`data.delay` in whole rows."""
    delays = {
        name: int(np.ceil(duration(text, _clock_step(table), f"data.delay, {name}")[0] - 1e-9))
        for name, text in sorted(config.data.delay.items())
    }
    for name, rows in delays.items():
        if rows >= len(table.frame):
            raise DualFlowError(
                f"data.delay, {name}: {config.data.delay[name]} is {rows:,} rows, so no reading in "
                f"{table.source} would ever arrive. Check the unit."
            )
    return delays


def _on_the_clock(task: Task, table: Table, config: Config, conditioning: Conditioning) -> Task:
    """The task with what depends on the table's times: delays in rows, and the time zone."""
    delays = delays_of(table, config)
    for name in conditioning.interpolated:  # the row after a stored point shows that it is one
        if name in delays or name not in task.hidden:
            delays[name] = max(1, delays.get(name, 0))
    zone = getattr(table.frame.index, "tz", None)
    return replace(task, delays=delays, lags=replace(task.lags, zone=zone and str(zone)))


def _too_few(table: Table, parts: np.ndarray, config: Config) -> DualFlowError:
    train, val, _, _ = np.bincount(parts, minlength=len(Part))
    return DualFlowError(
        f"{table.source} has too few rows: {train:,} for training and {val:,} for validation. "
        f"At least {FEWEST_TRAIN} and {FEWEST_VAL} of them need a reading of a target and "
        f"{config.model.least} unbroken rows before it. Give more rows, lower model.nfeat, or "
        "change data.split or data.exclude."
    )


def _check_size(task: Task) -> None:
    widest, window = np.bincount(task.link_ends[1]).max(), task.lags.window
    if widest * window > MOST_WEIGHTS:
        raise DualFlowError(
            f"model.nfeat is {window} and one target reads {widest} columns: more than "
            f"the limit of {MOST_WEIGHTS:,} readings per target. Lower it, or use data.resample."
        )
