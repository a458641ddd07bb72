"""One forecast, told to an operator: what made it, what changed, and whether it missed."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from dualflow.causal.assumptions import assumes
from dualflow.data.names import match_name
from dualflow.data.table import Table
from dualflow.data.windows.series import Series
from dualflow.errors import DualFlowError, option
from dualflow.model.forecast import bounded, explained
from dualflow.model.model import Model
from dualflow.model.status import statuses
from dualflow.stats.gaps import last_read

CONSTANT, CORRECTION = "(constant)", "(correction)"
RARE = 0.1  # of the misses of an interval: the farthest are unusual, if labels are enough
NAMED, SLIGHT = 3, 0.1  # causes in a sentence, and the share of the largest that each must reach


def explain(
    model: Model, table: Table, target: str, at: object, horizon: int | None, level: float
) -> pd.DataFrame:
    """The parts of the forecast of `target` for the time `at`, which add up to it.

    `before` is each part a row earlier. `attrs` holds the forecast as `predict` gives it.
    """
    task, series = model.task, model.series(table)
    target = match_name(target, task.targets, option("target"))
    origin, step = _moment(model, table, series, at, horizon)
    place = task.targets.index(target), task.steps.index(step)
    usable = series.origins()
    origins = usable[(usable >= origin - 1) & (usable <= origin)]
    if origin not in origins:
        raise DualFlowError(
            f"{option('at', at)}: a forecast needs {series.span} rows without a gap before it, "
            f"which {table.source} does not have there. Give a later time."
        )
    parts = _parts(model, table, series, origins, *place)
    now, scale = origins[-1:], model.target_scale[place[0]]
    tail = max(RARE * (1 - level), 2 / (int(model.intervals.count[place]) + 1))
    usual, rare = (next(bounded(model, series, now, p)) for p in (level, max(level, 1 - tail)))
    prediction, lower, upper, lowest, highest = (
        float(model.in_units(values)[place][0])
        for values in (usual.forecast.model, usual.lower, usual.upper, rare.lower, rare.upper)
    )
    miss = float(series.errors(series.labels(now), usual.forecast.model)[place][0] * scale)
    actual = np.nan if np.isnan(miss) else table.values([target])[0, origin + step]
    made, time = table.frame.index[origin], table.times_after(np.array([origin]), step)[0]
    status = str(statuses(model, series, now)[place[0]])
    unit = f" {model.provenance.units.get(target, '')}".rstrip()

    kind = f"The forecast of {target} for {time}, made at {made},"
    kind = kind if step else f"The estimate of {target} at {time}"
    interval = "" if np.isnan(lower) else f" ({level:.0%} interval {lower:.5g} to {upper:.5g})"
    notes = [f"{kind} is {prediction:.5g}{unit}{interval}."]
    if np.isnan(miss):
        notes.append("There is no reading to compare it with.")
    else:
        reached = prediction + miss  # for an angle, the short way round
        verdict = _judgement(reached, (lower, upper), (lowest, highest), level, tail)
        side = "below" if miss < 0 else "above"
        notes.append(f"The reading is {actual:.5g}, {abs(miss):.3g} {side} it{verdict}.")
    notes += _changes(parts, target)
    notes += [] if status == "ok" else [f"Its inputs are in doubt ({status})."]
    notes += [assumes(model)] if model.provenance.discovered else []
    parts.attrs = {"origin": str(made), "time": str(time), "target": target, "horizon": step}
    parts.attrs |= {"prediction": prediction, "lower": lower, "upper": upper}
    parts.attrs |= {"actual": float(actual), "status": status, "notes": notes}
    return parts


def _moment(
    model: Model, table: Table, series: Series, at: object, horizon: int | None
) -> tuple[int, int]:
    """The origin and the step ahead: by default, of the latest forecast for that time."""
    steps, count = model.task.steps, len(table.frame)
    if horizon is not None and horizon not in steps:
        allowed = f"{steps[0]} to {steps[-1]}" if len(steps) > 1 else f"{steps[0]}, the only one"
        raise DualFlowError(f"{option('horizon', horizon)}: give {allowed}.")
    times = table.frame.index.append(
        table.times_after(np.full(steps[-1], count - 1), np.arange(1, steps[-1] + 1))
    )
    extended = replace(table, frame=pd.DataFrame(index=times))
    row = series.end - 1 if at is None else extended.locate(at, option("at"))
    step = max(steps[0], row - series.end + 1) if horizon is None else horizon
    if step not in steps or row - step >= series.end:
        raise DualFlowError(
            f"{option('at', at)} lies beyond what can be forecast from the last readings of "
            f"{table.source}, at {table.frame.index[series.end - 1]}. Give an earlier time."
        )
    broken = row < count and row - step < series.first[row]
    return -1 if broken else row - step, step


def _parts(
    model: Model, table: Table, series: Series, origins: torch.Tensor, target: int, ahead: int
) -> pd.DataFrame:
    """A row per cause, largest change first, at the last of one or two `origins`."""
    task, scale = model.task, model.target_scale[target]
    channels, effect = task.link_ends
    links = np.flatnonzero(effect == target)
    [found] = explained(model, series, origins)
    constant = model.in_units(model.network.constant)[target, ahead].repeat(len(origins))
    added = found.contributions[links, ahead].double().numpy() * scale
    added = np.vstack([added, found.rest[target, ahead].double().numpy() * scale, constant])
    before = added[:, 0] if len(origins) > 1 else np.nan
    causes = [task.links[link].cause for link in links]
    values, latest = table.values(causes), int(origins[-1])
    arrived = latest - np.array([[task.channels[channel].delay] for channel in channels[links]])
    read = ~np.isnan(values) & (np.arange(values.shape[1]) <= arrived)
    rows = last_read(read, series.first.numpy())[:, latest]
    readings = np.where(rows < 0, np.nan, values[range(len(rows)), rows])
    parts = pd.DataFrame(
        {
            "cause": [*causes, CORRECTION, CONSTANT],
            "reading": [*readings, np.nan, np.nan],
            "contribution": added[:, -1],
            "before": before,
            "change": added[:, -1] - before,
        }
    )
    if abs(added[-2]).max() < 1e-6 * scale:
        parts = parts.drop(index=len(causes))
    order = (
        parts["change"].abs().fillna(parts["contribution"].abs().where(parts["cause"] != CONSTANT))
    )
    return parts.loc[order.sort_values(ascending=False, kind="stable").index].reset_index(drop=True)


def _judgement(
    value: float, usual: tuple[float, float], rare: tuple[float, float], level: float, tail: float
) -> str:
    if np.isnan(usual[0]):
        return ""
    if usual[0] <= value <= usual[1]:
        return ": a usual miss, inside the interval"
    if value < rare[0] or value > rare[1]:
        return f": an unusual miss, as under {tail * 100:.2g}% of readings are"
    return f": outside the interval, as {(1 - level) * 100:.2g}% of readings are"


def _changes(parts: pd.DataFrame, target: str) -> list[str]:
    """What holds the forecast away from its constant, and what moved it since the row before."""
    causes = parts[parts["cause"] != CONSTANT].set_index("cause")
    causes = causes.rename(index={target: "its own past", CORRECTION: "the correction"})

    def largest(column: str) -> str:
        sizes = causes[column].abs().nlargest(NAMED)
        named = sizes.index[sizes > SLIGHT * sizes.max()]
        return ", ".join(f"{name} ({causes[column][name]:+.3g})" for name in named)

    found = []
    if most := largest("contribution"):
        found.append(f"Most of its distance from the usual level comes from {most}.")
    if most := largest("change"):
        found.append(f"It has moved by {causes['change'].sum():+.3g} in one row, most by {most}.")
    return found
