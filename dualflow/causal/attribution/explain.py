"""One forecast, told to an operator: what made it, what changed, and whether it missed."""

from dataclasses import replace
from typing import NamedTuple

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
_UNUSUAL_SHARE = 0.1  # of the readings outside an interval: the farthest are called unusual
_MOST_NAMED = 3  # causes in a sentence
_SLIGHT_SHARE = 0.1  # of the largest contribution, below which a cause is not worth naming
_NO_CORRECTION = 1e-6  # standard deviations


def explain(
    model: Model, table: Table, target: str, at: object, horizon: int | None, level: float
) -> pd.DataFrame:
    """Return the parts of the forecast of `target` for the time `at`, which add up to it.

    The column `before` is each part a row earlier. `attrs` holds the forecast as `predict` gives
    it, and the notes.
    """
    task, series = model.task, model.series(table)
    table = model.labelled(table)
    target = match_name(target, task.targets, option("target"))
    origin, step = _origin_and_step(model, table, series, at, horizon)
    usable = series.origins()
    origins = usable[(usable >= origin - 1) & (usable <= origin)]
    if origin not in origins:
        raise DualFlowError(
            f"{option('at', at)}: a forecast needs {series.span} rows without a gap before it, "
            f"which {table.source} does not have there. Give a later time."
        )
    place = task.targets.index(target), task.steps.index(step)
    parts = _parts(model, table, series, origins, *place)

    now = origins[-1:]
    band = _Band.of(model, series, now, place, level)
    actual = np.nan if np.isnan(band.miss) else table.values([target])[0, origin + step]
    made = table.frame.index[origin]
    time = table.times_after(np.array([origin]), step)[0]
    status = str(statuses(model, series, now)[place[0]])

    if step:
        subject = f"The forecast of {target} for {time}, made at {made},"
    else:
        subject = f"The estimate of {target} at {time}"
    value = f"{band.prediction:.5g} {model.provenance.units.get(target, '')}".rstrip()
    if not np.isnan(band.lower):
        value += f" ({level:.0%} interval {band.lower:.5g} to {band.upper:.5g})"
    notes = [f"{subject} is {value}.", band.comparison(actual), *_notes_on_parts(parts, target)]
    if status != "ok":
        notes.append(f"Its inputs are in doubt ({status}).")
    if model.provenance.discovered:
        notes.append(assumes(model))

    parts.attrs = {"origin": str(made), "time": str(time), "target": target, "horizon": step}
    parts.attrs |= {"prediction": band.prediction, "lower": band.lower, "upper": band.upper}
    parts.attrs |= {"actual": float(actual), "status": status, "notes": notes}
    return parts


class _Band(NamedTuple):
    """One forecast in its own units, with its interval at `level` and a wider one.

    Attributes:
        lowest, highest: the bounds that only the share `rarity` of readings pass.
        miss: the reading less the prediction, for an angle the short way round; NaN without one.
    """

    prediction: float
    lower: float
    upper: float
    lowest: float
    highest: float
    miss: float
    level: float
    rarity: float

    @classmethod
    def of(
        cls,
        model: Model,
        series: Series,
        origin: torch.Tensor,
        place: tuple[int, int],
        level: float,
    ) -> "_Band":
        """Return the band from one `origin`, for the target and the horizon numbered in `place`."""
        rarest_known = 2 / (int(model.intervals.count[place]) + 1)  # by the validation errors
        rarity = max(_UNUSUAL_SHARE * (1 - level), rarest_known)
        usual = next(bounded(model, series, origin, level))
        wide = next(bounded(model, series, origin, max(level, 1 - rarity)))
        prediction, lower, upper, lowest, highest = (
            float(model.in_units(values)[place][0])
            for values in (usual.forecast.model, usual.lower, usual.upper, wide.lower, wide.upper)
        )
        error = series.errors(series.labels(origin), usual.forecast.model)[place][0]
        miss = float(error * model.target_scale[place[0]])
        return cls(prediction, lower, upper, lowest, highest, miss, level, rarity)

    def comparison(self, actual: float) -> str:
        """Return a sentence on how far the `actual` reading lies off, and how usual that is."""
        if np.isnan(self.miss):
            return "There is no reading to compare it with."
        reached = self.prediction + self.miss
        if np.isnan(self.lower):
            verdict = ""
        elif self.lower <= reached <= self.upper:
            verdict = ": a usual miss, inside the interval"
        elif reached < self.lowest or reached > self.highest:
            verdict = f": an unusual miss, as under {self.rarity * 100:.2g}% of readings are"
        else:
            verdict = f": outside the interval, as {(1 - self.level) * 100:.2g}% of readings are"
        side = "below" if self.miss < 0 else "above"
        return f"The reading is {actual:.5g}, {abs(self.miss):.3g} {side} it{verdict}."


def _origin_and_step(
    model: Model, table: Table, series: Series, at: object, horizon: int | None
) -> tuple[int, int]:
    """Return the origin's row and the steps ahead of the forecast for the time `at`.

    Without a `horizon` it is the latest such forecast. The origin is −1 if a break lies between.
    """
    steps, count = model.task.steps, len(table.frame)
    if horizon is not None and horizon not in steps:
        allowed = f"{steps[0]} to {steps[-1]}" if len(steps) > 1 else f"{steps[0]}, the only one"
        raise DualFlowError(f"{option('horizon', horizon)}: give {allowed}.")
    future_times = table.times_after(np.full(steps[-1], count - 1), np.arange(1, steps[-1] + 1))
    with_future = replace(table, frame=pd.DataFrame(index=table.frame.index.append(future_times)))
    last_row = series.end - 1
    row = last_row if at is None else with_future.locate(at, option("at"))
    step = max(steps[0], row - last_row) if horizon is None else horizon
    origin = row - step
    if step not in steps or origin > last_row:
        raise DualFlowError(
            f"{option('at', at)} lies beyond what can be forecast from the last readings of "
            f"{table.source}, at {table.frame.index[last_row]}. Give an earlier time."
        )
    if row < count and origin < series.first[row]:
        return -1, step
    return origin, step


def _parts(
    model: Model, table: Table, series: Series, origins: torch.Tensor, target: int, horizon: int
) -> pd.DataFrame:
    """Return a row per cause with what it adds to one forecast, the largest change first.

    The forecast is from the last of one or two `origins`. `target` and `horizon` are positions.
    """
    task, scale = model.task, model.target_scale[target]
    links = np.flatnonzero(task.link_ends[1] == target)
    [split] = explained(model, series, origins)
    of_causes = split.contributions[links, horizon].double().numpy() * scale
    correction = split.rest[target, horizon].double().numpy() * scale
    constant = model.in_units(model.network.constant)[target, horizon].repeat(len(origins))
    added = np.vstack([of_causes, correction, constant])
    before = added[:, 0] if len(origins) > 1 else np.nan

    readings = _latest_readings(model, table, series, links, int(origins[-1]))
    parts = pd.DataFrame(
        {
            "cause": [*(task.links[link].cause for link in links), CORRECTION, CONSTANT],
            "reading": [*readings, np.nan, np.nan],
            "contribution": added[:, -1],
            "before": before,
            "change": added[:, -1] - before,
        }
    )
    if abs(correction).max() < _NO_CORRECTION * scale:
        parts = parts.drop(index=len(links))
    contribution = parts["contribution"].where(parts["cause"] != CONSTANT)
    size = parts["change"].fillna(contribution).abs()
    return parts.loc[size.sort_values(ascending=False, kind="stable").index].reset_index(drop=True)


def _latest_readings(
    model: Model, table: Table, series: Series, links: np.ndarray, origin: int
) -> np.ndarray:
    """Return the last reading of each link's cause that had arrived by the `origin`, or NaN."""
    channels = [model.task.channels[channel] for channel in model.task.link_ends[0][links]]
    values = table.values([channel.column for channel in channels])
    newest_rows = origin - np.array([[channel.delay] for channel in channels])
    has_arrived = ~np.isnan(values) & (np.arange(values.shape[1]) <= newest_rows)
    rows = last_read(has_arrived, series.first.numpy())[:, origin]
    return np.where(rows < 0, np.nan, values[range(len(rows)), rows])


def _notes_on_parts(parts: pd.DataFrame, target: str) -> list[str]:
    """Return sentences on what holds the forecast off its constant, and what has just moved it."""
    causes = parts[parts["cause"] != CONSTANT].set_index("cause")
    causes = causes.rename(index={target: "its own past", CORRECTION: "the correction"})

    def largest(column: str) -> str:
        sizes = causes[column].abs().nlargest(_MOST_NAMED)
        named = sizes.index[sizes > _SLIGHT_SHARE * sizes.max()]
        return ", ".join(f"{name} ({causes[column][name]:+.3g})" for name in named)

    notes = []
    if most := largest("contribution"):
        notes.append(f"Most of its distance from the usual level comes from {most}.")
    if most := largest("change"):
        notes.append(f"It has moved by {causes['change'].sum():+.3g} in one row, most by {most}.")
    return notes
