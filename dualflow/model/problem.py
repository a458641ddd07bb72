"""From a config to the samples that a model is fitted on."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from dualflow.config import Config
from dualflow.data.glitches import blank_glitches
from dualflow.data.layout import Layout, lay_out
from dualflow.data.series import Scaling, Series, standardise
from dualflow.data.splits import Part, SeenRows, split_rows
from dualflow.data.table import Table, describe_step
from dualflow.errors import DualFlowError, listing
from dualflow.io.formats import Source
from dualflow.io.reading import Sources, read_inputs
from dualflow.model.model import Model, Provenance, build_network, input_columns
from dualflow.model.normal import describe_nodes
from dualflow.model.screening import screen

FEWEST_TRAIN, FEWEST_VAL = 10, 2  # samples
ENOUGH_TO_SPARE = 600  # validation labels per target, from which half are kept for intervals
MOST_WEIGHTS = 8192  # per target in the linear flow


@dataclass(frozen=True)
class Samples:
    """The origins that have a label among the mask `rows`."""

    series: Series
    rows: np.ndarray
    origins: Tensor

    @classmethod
    def within(cls, series: Series, rows: np.ndarray) -> "Samples":
        return cls(series, rows, series.origins(rows))

    def labels(self) -> Tensor:
        """(targets, horizons, samples), NaN where unknown or outside `rows`."""
        return self.series.labels(self.origins, self.rows)

    def thinned(self, most: int) -> "Samples":
        """At most `most` of the samples, spread over the whole period but in no fixed rhythm."""
        if len(self.origins) <= most:
            return self
        chosen = torch.randperm(len(self.origins), generator=torch.Generator().manual_seed(0))
        return replace(self, origins=self.origins[chosen[:most].sort().values])


@dataclass(frozen=True)
class Problem:
    """An untrained model and its data.

    Attributes:
        choose: the validation samples that pick strengths and the best epoch.
        calibrate: those that size the intervals; the same ones, unless there are enough to spare.
        digest: changes if the data does.
    """

    model: Model
    series: Series
    parts: np.ndarray
    train: Samples
    choose: Samples
    calibrate: Samples
    digest: str


def build_problem(
    config: Config, series: Sources | None = None, graph: Source | None = None
) -> Problem:
    """Read, split and scale the data. `series` and `graph` stand in for the config's files."""
    table, causal, listed = read_inputs(config.data, series, graph)
    if causal is None:
        raise DualFlowError("No graph was given. Name its file in data.graph.")
    parts = split_rows(table, config.data)
    training, validation = parts == Part.TRAIN, parts == Part.VAL
    if not (training.any() and validation.any()):
        raise _too_few(table, parts, config)
    names = sorted(table.frame.columns)
    original = replace(table, frame=table.frame.copy(deep=False))
    glitches = blank_glitches(table, training, validation)
    scaling = Scaling.fit(table, names, training)
    empty = [name for name, mean in zip(names, scaling.mean, strict=True) if np.isnan(mean)]
    flat = [name for name, spread in zip(names, scaling.spread, strict=True) if spread == 0]
    layout, notes = lay_out(causal, listed, empty, config)
    if glitches:
        notes.append(f"Lone absurd readings, left out of training: {listing(glitches)}.")
    for kind, columns in {"Flat": flat, "Empty": empty}.items():
        if columns:
            notes.append(
                f"{kind} in the training rows, so not used as a cause: {listing(columns)}."
            )

    seen = SeenRows.remember(original, input_columns(layout, config), parts)
    del original  # or its columns would stay in memory
    normal = describe_nodes(table, scaling, training | validation)
    data = standardise(table, layout, scaling, config, parts != Part.EXCLUDED, consume=True)
    train, choose = Samples.within(data, training), Samples.within(data, validation)
    if len(train.origins) < FEWEST_TRAIN or len(choose.origins) < FEWEST_VAL:
        raise _too_few(table, parts, config)
    calibrate = choose
    known = (~data.readings[validation].isnan()).numpy()
    if known.sum(0)[known.any(0)].min() >= ENOUGH_TO_SPARE:
        early, place = validation.copy(), known.any(1).cumsum()
        early[validation] = (place - 1) * 8 // place[-1] % 2 == 0  # every other eighth
        choose, calibrate = (Samples.within(data, validation & half) for half in (early, ~early))

    layout = screen(layout, data, train.origins, training)
    if layout.unused:
        notes.append(
            f"Of {len(layout.unused) + len(layout.links):,} edges, {len(layout.unused):,} into "
            "targets with very many causes added nothing on the training rows and are set aside."
        )
    _check_size(layout, config)
    summary = _summary(table, layout, parts, config)
    notes = [*table.notes, *causal.notes, *notes]
    provenance = Provenance(seen, table.step_seconds, table.units, table.settled, summary, notes)
    model = Model(config, layout, scaling, provenance, build_network(layout, config), normal)
    digest = hashlib.sha256(repr((layout.nodes, layout.links, causal.edges)).encode())
    for array in (data.inputs, data.readings.T, data.first, parts, *scaling):
        digest.update(np.asarray(array).data)
    return Problem(model, data, parts, train, choose, calibrate, digest.hexdigest())


def _too_few(table: Table, parts: np.ndarray, config: Config) -> DualFlowError:
    train, val, _, _ = np.bincount(parts, minlength=len(Part))
    return DualFlowError(
        f"{table.source} has too few rows: {train:,} for training and {val:,} for validation. "
        f"At least {FEWEST_TRAIN} and {FEWEST_VAL} of them need a reading of a target and "
        f"{config.model.nfeat} unbroken rows before it. Give more rows, lower model.nfeat, or "
        "change data.split or data.exclude."
    )


def _check_size(layout: Layout, config: Config) -> None:
    widest = max(np.unique([link.effect for link in layout.links], return_counts=True)[1])
    if widest * config.model.nfeat > MOST_WEIGHTS:
        raise DualFlowError(
            f"model.nfeat is {config.model.nfeat} and one target reads {widest} columns: more than "
            f"the limit of {MOST_WEIGHTS:,} readings per target. Lower it, or use data.resample."
        )


def _summary(table: Table, layout: Layout, parts: np.ndarray, config: Config) -> dict[str, str]:
    """What was understood, for the user to check before training."""
    index, data = table.frame.index, config.data
    step = "no time column" if table.step is None else f"a row every {describe_step(table.step)}"
    if len(table.starts) > 1:
        step += f", in {len(table.starts):,} unbroken stretches"
    counts = np.bincount(parts, minlength=len(Part))
    shares = [
        f"{part.name.lower()} {counts[part]:,} rows from {index[(parts == part).argmax()]}"
        for part in Part
        if counts[part]
    ]
    edges = [f"{cause} → {effect}" for cause, effect in layout.graph.edges]
    ahead = {0: "the present", 1: "1 step ahead"}.get(
        data.horizon, f"1 to {data.horizon} steps ahead"
    )
    return {
        "Data": f"{table.source}: {len(index):,} rows × {len(layout.nodes)} columns",
        "Span": f"{index.min()} to {index.max()}, {step}",
        "Split": "; ".join(shares),
        "Graph": f"{len(edges):,} edges, such as {', '.join(edges[:: len(edges) // 3 + 1])}"
        if edges
        else "no edges",
        "Targets": f"{len(layout.targets)}: {listing(layout.targets, 3)}",
        "Task": f"{'soft sensors: ' * data.soft_sensor}{ahead}, "
        f"from a window of {config.model.nfeat} on "
        f"each of {len(input_columns(layout, config))} columns ({config.model.kind} model)",
    }


def typical_change(train: Samples) -> Tensor:
    """(nodes,) the RMS step from one training row to the next; 1 if every row stands alone."""
    series, rows = train.series, torch.from_numpy(train.rows).nonzero()[:, 0]
    rows = rows[rows > series.first[rows]]
    steps = (series.inputs[chunk] - series.inputs[chunk - 1] for chunk in rows.split(2048))
    total = torch.stack([step.square_().sum(0) for step in steps]).sum(0)
    return torch.where(total > 0, (total / len(rows)).sqrt(), 1)
