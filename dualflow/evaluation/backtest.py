"""Evaluation on a rolling origin (Tashman, 2000): refit, score the period that follows, move on."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import torch

from dualflow.data.splits import kept_rows
from dualflow.data.table import Table
from dualflow.data.windows.samples import Samples
from dualflow.errors import DualFlowError, listing, option
from dualflow.evaluation.baselines import BEST
from dualflow.evaluation.metrics import TIE, Verdict, relative_errors, scores
from dualflow.evaluation.periods import head
from dualflow.model.model import Model
from dualflow.progress import progress_bar

DECAY = 0.05  # the share of extra error from which a model counts as decayed


@dataclass(frozen=True)
class Period:
    """One fold, counted from 1, with its first and last scored times.

    Attributes:
        metrics: `eval`'s table, of the model that was fitted just before the period.
        stale: the same, of the first fold's model.
    """

    fold: int
    start: Any
    end: Any
    metrics: pd.DataFrame
    stale: pd.DataFrame
    verdict: Verdict

    @property
    def ratios(self) -> "pd.Series[float]":
        """Each target's RMSE as a share of the baseline's; NaN if it cannot be scored."""
        return relative_errors(self.metrics)["simple"]

    @property
    def decay(self) -> float:
        """The first model's RMSE over the refitted one's, as a geometric mean over targets."""
        # Not by way of `ratios`: a soft sensor's baseline, the training mean, is refitted too.
        stale, refitted = (
            (m["rmse"] ** 2).groupby(m["target"]).mean() ** 0.5 for m in (self.stale, self.metrics)
        )
        ratios = (stale / refitted).where(self.ratios.notna()).dropna().clip(1e-3, 1e3)
        return float(np.exp(np.log(ratios).mean())) if len(ratios) else 1.0


@dataclass(frozen=True)
class Backtest:
    """The `periods` that could be scored, in order, of the table named `source`."""

    periods: tuple[Period, ...]
    source: str
    units: Mapping[str, str]

    def table(self) -> pd.DataFrame:
        """Return `fold`, `start`, `end`, and then `eval`'s columns."""
        parts = [p.metrics.assign(fold=p.fold, start=p.start, end=p.end) for p in self.periods]
        whole = pd.concat(parts, ignore_index=True)
        return whole[[*whole.columns[-3:], *whole.columns[:-3]]]

    @property
    def baseline(self) -> str:
        """The best simple forecast, by name if it is the same one throughout."""
        name, *others = {period.verdict.simple for period in self.periods}
        return BEST if others else name

    def sentences(self) -> list[str]:
        """Return sentences on the wins in each period, on decay, and on the intervals."""
        ratios = {p.fold: r for p in self.periods if (r := p.verdict.vs_simple) is not None}
        if not ratios:
            return ["No target moves in any period, so there is nothing to compare."]
        return [self._wins(ratios), *self._decay(), *self._coverage(), *self._errors()]

    def _wins(self, ratios: dict[int, float]) -> str:
        """Return a sentence on the periods in which the model beats the best simple forecast."""
        baseline = self.baseline
        gains = [1 - ratio for ratio in ratios.values() if ratio < 1 - TIE]
        size = f", by {_span(gains)}" if gains else ""
        if len(gains) == len(ratios):
            return f"The model beats {baseline} in every period{size}."
        others = (
            f"{fold} ({'a tie' if ratio < 1 + TIE else f'{ratio - 1:.0%} worse'})"
            for fold, ratio in ratios.items()
            if ratio >= 1 - TIE
        )
        return (
            f"The model beats {baseline} in {len(gains)} of {len(ratios)} periods{size}, but not "
            f"in period {listing(others)}."
        )

    def _decay(self) -> list[str]:
        """Return a sentence on whether the first model falls behind the refitted ones later on."""
        if not (later := self.periods[max(1, len(self.periods) // 2) :]):
            return []
        extra = np.exp(np.log([period.decay for period in later]).mean()) - 1
        verdict = "It decays, so refit it" if extra >= DECAY else "It does not decay"
        size = f"{abs(extra):.0%} {'more' if extra >= 0 else 'less'} error than"
        return [
            f"{verdict}: from {later[0].start} on, the first period's model has "
            f"{size if abs(extra) >= TIE else 'the same error as'} the refitted ones."
        ]

    def _coverage(self) -> list[str]:
        held = [p.verdict.coverage for p in self.periods if p.verdict.coverage is not None]
        level = self.periods[0].verdict.level
        return [f"The {level:.0%} intervals hold {_span(held)} of the readings."] if held else []

    def _errors(self) -> list[str]:
        rows = self.table().query("n > 0")
        if len(targets := rows["target"].unique()) > 1:
            return []
        square, mae = np.average([rows["rmse"] ** 2, rows["mae"]], 1, rows["n"])
        return [f"Over all periods, {targets[0]} has RMSE {square**0.5:.4g} and MAE {mae:.4g}."]


def by_period(table: pd.DataFrame) -> pd.DataFrame:
    """Return `Backtest.table` in brief: a row for each period."""
    rows = []
    for (fold, start, end), metrics in table.groupby(["fold", "start", "end"]):
        verdict = Verdict.of(metrics, "test")
        rows.append((fold, start, end, verdict.vs_simple, verdict.vs_linear, verdict.coverage))
    columns = ["fold", "start", "end", "best simple", "linear flow", "coverage"]
    return pd.DataFrame(rows, columns=columns)


def _span(shares: Iterable[float]) -> str:
    """Return the range of some shares as text, such as "3% to 9%"."""
    return " to ".join(dict.fromkeys(f"{share:.0%}" for share in np.quantile([*shares], [0, 1])))


def backtest(
    table: Table,
    fit: Callable[[int], Model],
    starts: np.ndarray,
    origins: np.ndarray | None = None,
    level: float = 0.9,
    show: bool = False,
) -> Backtest:
    """Score the periods that begin at the rows `starts`, from these `origins` or from all.

    `fit` gives the model that could have been fitted before a row.
    """
    periods: list[Period] = []
    spans = list(pairwise([*starts.tolist(), len(table.frame)]))
    first = None
    folds = progress_bar("Refitting", show, iterable=spans, unit="fold")
    for fold, (start, stop) in enumerate(folds):
        model = fit(start)
        first = first or model
        samples = _samples(model, table, start, stop, origins)
        if not len(samples.origins):
            continue
        metrics = stale = scores(model, samples, level)
        if model is not first:
            older = _samples(first, table, start, stop, origins)
            stale = scores(first, older, level) if len(older.origins) else metrics
        ends = samples.origins[[0, -1]]
        rows = samples.series.ahead(ends)[0][~samples.series.labels(ends).isnan().all(0)]
        times = table.frame.index[[int(rows.min()), int(rows[rows < stop].max())]]
        verdict = Verdict.of(metrics, "test", level)
        periods.append(Period(fold + 1, times[0], times[1], metrics, stale, verdict))
    if not periods:
        picked = (
            f", at the times that {option('every')} picks. Leave that out, or begin at a reading."
        )
        raise DualFlowError(
            f"{table.source} has no reading of a target to score from "
            f"{table.frame.index[starts[0]]} on{'. Begin earlier.' if origins is None else picked}"
        )
    return Backtest(tuple(periods), table.source, table.units)


def _samples(
    model: Model, table: Table, start: int, stop: int, origins: np.ndarray | None
) -> Samples:
    """Return the samples with labels from row `start` to `stop`, and origins after the refit."""
    known = head(table, stop + model.task.horizon + 1)
    kept = kept_rows(known, model.config.data)
    row = np.arange(len(known.frame))
    samples = Samples.within(model.series(known, kept), kept & (row >= start) & (row < stop))
    chosen = samples.origins >= start - model.task.steps[0]
    if origins is not None:
        chosen &= torch.isin(samples.origins, torch.from_numpy(origins))
    return replace(samples, origins=samples.origins[chosen])
