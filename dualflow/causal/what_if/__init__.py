"""Had these tags been held at these values from this time on, what would have happened?

The one-step model f is rolled forward with each observed residual kept:

    counterfactual[t] = actual[t] + f(counterfactual[< t]) − f(actual[< t])

Where a cause acts within one row, f also has a linear term in that cause at t.
"""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dualflow.data.names import match_name
from dualflow.data.table import Table
from dualflow.data.task import neighbours, reach
from dualflow.errors import DualFlowError, listing
from dualflow.model.model import Model
from dualflow.model.same_row import obstacles_to_rolling

ASSUMES = (
    "This assumes that the graph is right, that there is no hidden common cause, and that each "
    "tag would have met the same disturbances."
)
SPARSE = 0.6  # share of missing training readings from which a tag cannot pass an effect on


def what_if(
    model: Model, table: Table, hold: Mapping[str, float], at: object, steps: int, retrain: str
) -> pd.DataFrame:
    """`time`, `node`, `actual` and `counterfactual` for `steps` rows, the first of them `at`.

    The nodes are those held and those downstream of them; with nothing held, all that are
    modelled. `retrain` is the command that a refusal adds its settings to.
    """
    held = _held(model, hold)
    moving, unmodelled = _downstream(model, held, retrain)
    rows, notes = _period(table, at, steps)
    names = [*held, *moving]
    columns = [model.task.position[name] for name in names]
    actual = table.frame.iloc[rows].reindex(columns=names)
    change = _roll(model, table, rows, held, moving)[:, columns] * model.scaling.scale[columns]
    other = actual + change
    other[list(held)] = list(held.values())
    if not np.isfinite(change).all():
        raise DualFlowError(
            "The model's answer grows without bound. Hold values nearer the training range, or "
            "ask for fewer --steps."
        )

    result = pd.DataFrame(
        {
            "time": actual.index.repeat(len(names)),
            "node": names * len(actual),
            "actual": actual.to_numpy().ravel(),
            "counterfactual": other.to_numpy().ravel(),
        }
    )
    spread = pd.Series(model.scaling.spread, model.task.nodes)[names]
    size = (((other - actual) ** 2).mean() ** 0.5 / spread).drop(list(held)).fillna(0)
    size = size.sort_values(ascending=False, kind="stable")
    notes = [*_findings(model, actual, other, held, list(size.index[size > 0])), *notes]
    if unmodelled:
        notes.append(f"Also downstream, but not modelled and so left out: {listing(unmodelled)}.")
    result.attrs.update(notes=[*notes, ASSUMES], held=held, by_effect=list(size.index))
    return result


def _held(model: Model, hold: Mapping[str, float]) -> dict[str, float]:
    """The held values by the model's own names."""
    held: dict[str, float] = {}
    for typed, value in hold.items():
        name = match_name(typed, model.task.nodes, "--hold")
        if name in held:
            raise DualFlowError(f"--hold names {name} twice. Give it one value.")
        try:
            held[name] = float(value)
        except (TypeError, ValueError):
            held[name] = math.nan
        if not math.isfinite(held[name]):
            raise DualFlowError(f"--hold: {name} needs a finite number, not '{value}'.")
        if not model.scaling.spread[model.task.position[name]] > 0:
            raise DualFlowError(
                f"--hold: {name} never varied in the training rows, so the model cannot know what "
                "it does. Train on a period in which it moves."
            )
    return dict(sorted(held.items()))


def _downstream(model: Model, held: dict[str, float], retrain: str) -> tuple[list[str], list[str]]:
    """The modelled and the other nodes that can change; a refusal if this run cannot tell how."""
    config, targets = model.config, set(model.task.targets)
    edges = [(cause, effect) for cause, effect in model.task.graph.edges if effect not in held]
    reached = reach(held, neighbours(edges)) if held else targets
    upstream = reach(reached & targets, neighbours(edge[::-1] for edge in edges))
    unmodelled = reached - targets
    blocking = sorted(unmodelled & upstream if reached & targets else unmodelled)
    if empty := [n for n in blocking if np.isnan(model.scaling.mean[model.task.position[n]])]:
        raise DualFlowError(
            f"The effect passes through {listing(empty)}, of which the training rows hold no "
            "readings. Hold a tag further downstream, or train on a period with these readings."
        )
    found = obstacles_to_rolling(config)
    if blocking:
        found["data.targets=all"] = f"does not model {listing(blocking)}, on the way"
    if found:
        if blocking and config.model.noutput:
            found["model.noutput=null"] = ""
        raise DualFlowError(
            f"what-if rolls a one-hop edge forecaster forward, but this run "
            f"{'; it '.join(filter(None, found.values()))}. Train one with: {retrain} "
            + " ".join(f"--set {setting}" for setting in found)
        )
    missing = model.normal.missing[:, 0]
    passing = sorted(upstream & reached) if held else []
    if sparse := [name for name in passing if missing[model.task.position[name]] > SPARSE]:
        raise DualFlowError(
            f"The effect passes through {listing(sparse)}, missing in most training rows, so the "
            "model cannot follow it row by row. Hold a tag further downstream, or train at a "
            f"step that has a reading in most rows: {retrain} --set data.resample=STEP"
        )
    return sorted(reached & targets), sorted(unmodelled)


def _period(table: Table, at: object, steps: int) -> tuple[slice, list[str]]:
    """The rows asked for, as far as they run unbroken, and a note if they stop short."""
    if not isinstance(steps, int | np.integer) or steps < 1:
        raise DualFlowError(f"--steps must be a whole number of at least 1; got {steps}.")
    index, first = table.frame.index, table.locate(at, "--at")
    if first == len(index) or not table.rows_between(None, at, "--at").any():
        raise DualFlowError(
            f"--at: {at} lies outside {table.source}. Give a time from {index.min()} to "
            f"{index.max()}, or other data with --series."
        )
    if (count := (index == index[first]).sum()) > 1:
        raise DualFlowError(
            f"--at: {index[first]} occurs in {count} episodes of {table.source}. Give a file that "
            "holds only one of them with --series."
        )
    end = min([*table.starts[table.starts > first], len(index)])
    if first + steps <= end:
        return slice(first, first + steps), []
    why = "ends" if end == len(index) else "breaks off"
    note = f"The data {why} after {index[end - 1]}, so this covers {end - first} of {steps} steps."
    return slice(first, end), [note]


@torch.no_grad()
def _roll(
    model: Model, table: Table, rows: slice, held: dict[str, float], moving: list[str]
) -> np.ndarray:
    """(rows, nodes) counterfactual minus actual, standardised."""
    series, position, scaling = model.series(table), model.task.position, model.scaling
    span, fixed = series.span, [position[name] for name in held]
    needed = torch.arange(rows.start - span, rows.stop).clamp(min=series.first[rows.start])
    worlds: Tensor = series.last(needed).T[..., None].repeat(1, 1, 2)  # actual, counterfactual
    levels = (np.array(list(held.values())) - scaling.mean[fixed]) / scaling.scale[fixed]
    worlds[fixed, span:, 1] = torch.from_numpy(levels).float()[:, None]
    nodes, outputs = [position[n] for n in moving], [model.task.targets.index(n) for n in moving]
    for row in range(span, len(needed)) if held else ():
        inputs = series.inputs(needed[row - 1].repeat(2))
        inputs.windows[:, -span:, 1] += worlds[:, row - span : row].diff()[..., 0]
        forecast = model.network(inputs).model[outputs, 0]
        worlds[nodes, row, 1] += forecast[:, 1] - forecast[:, 0]
        if model.same_row is not None:
            change = worlds[:, row - span : row + 1].diff()[..., 0]
            worlds[nodes, row, 1] += _same_row(model, change, nodes)
    return worlds[:, span:].diff()[..., 0].T.double().numpy()


def _same_row(model: Model, change: Tensor, nodes: list[int]) -> Tensor:
    """What to add to the `nodes`' last row of `change` (nodes, nfeat + 1), along whole chains."""
    weights, network = model.same_row, model.network
    assert weights is not None
    cause, effect = network.linear.cause, network.own[network.linear.effect]
    sent, added = (weights * change[cause]).sum(1), torch.zeros(len(change))
    for _ in range(int(weights[:, -1].count_nonzero())):
        step = torch.zeros_like(added).index_add(0, effect, sent + weights[:, -1] * added[cause])
        if torch.equal(step[nodes], added[nodes]):
            break
        added[nodes] = step[nodes]
    return added[nodes]


def _findings(
    model: Model,
    actual: pd.DataFrame,
    other: pd.DataFrame,
    held: dict[str, float],
    moved: list[str],
) -> list[str]:
    """The largest effects, and where the model was asked about values that it never saw."""
    if not held:
        return ["Nothing is held, so nothing changes."]
    known = pd.DataFrame(model.scaling._asdict(), list(model.task.nodes)).loc[other.columns]
    change = other - actual
    effects = [
        f"{name} {change[name].mean():+.3g} {model.provenance.units.get(name, '')}".rstrip()
        for name in moved
    ]
    settings = listing(f"{name} at {value:g}" for name, value in held.items())
    outcome = f"changes on average: {listing(effects)}" if effects else "changes no other tag"
    notes = [f"Holding {settings} from {actual.index[0]} to {actual.index[-1]} {outcome}."]

    new = pd.concat([world.where(other != actual) for world in (other, actual)])
    excess = np.maximum(known["low"] - new.min(), new.max() - known["high"]) / known["spread"]
    outside = [
        f"{name} (trained on {known['low'][name]:.4g} to {known['high'][name]:.4g})"
        for name in excess.index[excess > 0]
    ]
    if outside:
        notes.append(f"Outside the training range, where the model guesses: {listing(outside)}.")
    if gaps := actual.columns[actual.isna().any()].tolist():
        notes.append(
            f"Readings of {listing(gaps)} are missing in this period. The model fills them as in "
            "training, and where a tag that is not held has none, its counterfactual is empty."
        )
    return notes
