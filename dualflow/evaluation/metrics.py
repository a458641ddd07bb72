"""Errors beside two baselines, and what they amount to."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from dualflow.data.windows.samples import Samples
from dualflow.data.windows.series import Series
from dualflow.errors import listing
from dualflow.evaluation.baselines import BEST, LAST, MEAN, Baselines, error_with_causes
from dualflow.model.forecast import bounded
from dualflow.model.model import Model

TIE = 0.01  # errors within this share of each other count as equal
_SPLIT_NAMES = {"train": "the training", "val": "the validation", "test": "the test"}


def scores(model: Model, samples: Samples, level: float = 0.9) -> pd.DataFrame:
    """Return RMSE, MAE, R² and the intervals' figures, per target and horizon, in its units.

    `_linear` columns are the linear flow alone. `_last` columns are the last value or, for soft
    sensors, `_mean` columns are the training mean. `interval_score` is the mean of the width plus 2
    / (1 − level) times the miss (Gneiting and Raftery, 2007). Upset rows count in all of these;
    `n_upset` says how many there are, and `rmse_healthy` is the RMSE of the others.
    `rmse_simple` is that of each target's best simple forecast, which `attrs["simple"]` names.
    """
    series = samples.series
    sums = torch.zeros(13, *model.network.scale.shape[:2], dtype=torch.float64)
    baselines = Baselines(model, series)
    simple_sums = torch.zeros(1 + len(baselines.names), *sums.shape[1:], dtype=torch.float64)
    for origins, forecast, lower, upper in bounded(model, series, samples.origins, level):
        actual = series.labels(origins, samples.rows).contiguous()
        errors = [series.errors(actual, values) for values in forecast]
        miss = torch.maximum(lower - forecast.model - errors[0], errors[0] - upper + forecast.model)
        score = upper - lower + 2 / (1 - level) * miss.clamp(min=0)
        healthy = errors[0].masked_fill(_upset(model, series, origins), torch.nan).square()
        terms = [
            ~actual.isnan(),
            ~healthy.isnan(),
            healthy,
            miss <= 0,
            score,
            actual,
            actual.double().square(),
        ]
        terms += [term for error in errors for term in (error.square(), error.abs())]
        sums += torch.stack([term.nansum(2, dtype=torch.float64) for term in terms])
        for total, simple in zip(
            simple_sums, [forecast.last, *baselines.forecasts(origins, forecast.last)], strict=True
        ):
            total += series.errors(actual, simple).square_().nansum(2)
    count, healthy_count = sums[:2].numpy()
    covered, score, mean, square, *losses = (sums[3:] / sums[0]).numpy()
    variance = np.where(square - mean**2 > 1e-12 * square, square - mean**2, np.nan)
    scale = model.target_scale[:, None]
    columns = {"n": count.astype(int)}
    for suffix, squared, absolute in zip(
        ("", "_linear", f"_{_baseline(bool(model.task.hidden))}"),
        losses[::2],
        losses[1::2],
        strict=True,
    ):
        columns[f"rmse{suffix}"] = np.sqrt(squared) * scale
        columns[f"mae{suffix}"] = absolute * scale
        columns[f"r2{suffix}"] = 1 - squared / variance
    unbounded = model.intervals.offsets(level)[0][..., 0].isnan()
    columns["coverage"] = np.where(unbounded, np.nan, covered)
    columns["interval_score"] = np.where(unbounded, np.nan, score * scale)
    columns["n_upset"] = (count - healthy_count).astype(int)
    columns["rmse_healthy"] = (sums[2] / sums[1]).sqrt().numpy() * scale
    best = simple_sums.sum(2).argmin(0)
    best_squares = simple_sums[best, torch.arange(len(best))] / sums[0]
    columns["rmse_simple"] = best_squares.sqrt().numpy() * scale
    keys = [list(model.task.targets), samples.series.steps.tolist()]
    index = pd.MultiIndex.from_product(keys, names=["target", "horizon"])
    metrics = pd.DataFrame({name: v.ravel() for name, v in columns.items()}, index).reset_index()
    names = [MEAN if model.task.hidden else LAST, *baselines.names]
    metrics.attrs["simple"] = dict(zip(model.task.targets, [names[at] for at in best], strict=True))
    return metrics


def _upset(model: Model, series: Series, origins: torch.Tensor) -> torch.Tensor:
    """Return a mask of the forecasts whose label or input is upset: (targets, horizons, batch)."""
    if series.upsets is None:
        return torch.tensor(False)
    cause, effect = map(torch.from_numpy, model.task.link_ends)
    inputs = (~series.upsets[origins].isnan()).T[cause].float()
    inputs = torch.zeros(len(series.own), len(origins)).index_add_(0, effect, inputs) > 0
    label_rows = series.ahead(origins)[0][..., None]
    own = series.upsets[label_rows, torch.from_numpy(model.task.target_nodes)]
    return inputs[:, None] | ~own.isnan().permute(2, 0, 1)


def _baseline(soft: bool) -> str:
    return "mean" if soft else "last"


def relative_errors(metrics: pd.DataFrame) -> pd.DataFrame:
    """Return each target's RMSE over all horizons as a share of each baseline's.

    The columns are `naive`, `linear` and `simple`. They are NaN where a baseline makes no error,
    or there are no labels.
    """
    naive = f"rmse_{_baseline('rmse_mean' in metrics)}"
    columns = ["rmse", naive, "rmse_linear", "rmse_simple"]
    squares = (metrics[columns] ** 2).groupby(metrics["target"]).mean()
    baselines = squares.iloc[:, 1:].set_axis(["naive", "linear", "simple"], axis=1)
    return np.sqrt(baselines.where(baselines > 0).rdiv(squares["rmse"], axis=0))  # type: ignore[return-value]


@dataclass(frozen=True)
class Verdict:
    """The metrics of one split in brief.

    Attributes:
        baseline: the last value or, for soft sensors, the training mean.
        simple: the best simple forecast, by name if that is the same one for all targets.
        vs_baseline, vs_linear, vs_simple: RMSE as a share of the baseline's, the linear flow's and
            the best simple forecast's. Each is a geometric mean over targets, or None for none.
        loses_to_baseline, loses_to_linear, loses_to_simple: the targets that are more than 1%
            worse, worst first.
        unscored: the targets without labels, or on which the baseline makes no error.
    """

    split: str
    baseline: str
    simple: str
    targets: int
    vs_baseline: float | None
    vs_linear: float | None
    vs_simple: float | None
    loses_to_baseline: list[str]
    loses_to_linear: list[str]
    loses_to_simple: list[str]
    unscored: list[str]
    level: float
    coverage: float | None

    @classmethod
    def of(cls, metrics: pd.DataFrame, split: str, level: float = 0.9) -> "Verdict":
        """Return the verdict on a table of `scores`."""
        ratios = relative_errors(metrics)
        scored = ratios.dropna(subset="naive")
        simple, *others = set(metrics.attrs.get("simple", {}).values()) or {BEST}
        covered = metrics.dropna(subset="coverage")
        coverage = None
        if len(covered):
            coverage = float(np.average(covered["coverage"], weights=covered["n"]))
        return cls(
            split=split,
            baseline=MEAN if "rmse_mean" in metrics else LAST,
            simple=BEST if others else simple,
            targets=len(ratios),
            vs_baseline=_geometric_mean(scored["naive"]),
            vs_linear=_geometric_mean(scored["linear"]),
            vs_simple=_geometric_mean(scored["simple"]),
            loses_to_baseline=_losers(scored["naive"]),
            loses_to_linear=_losers(scored["linear"]),
            loses_to_simple=_losers(scored["simple"]),
            unscored=ratios.index.difference(scored.index).tolist(),
            level=level,
            coverage=coverage,
        )

    def sentences(self) -> list[str]:
        """Return the verdict first, then what qualifies it."""
        rows = _SPLIT_NAMES.get(self.split, "all")
        if self.vs_baseline is None:
            return [f"On {rows} rows no target moves, so there is nothing to compare."]
        vs_linear = self.vs_linear or 1
        against_simple = f"cannot beat {self.simple}, which makes no error,"
        if self.vs_simple is not None:
            against_simple = _compare(self.vs_simple, self.simple)
        found = [
            f"On {rows} rows the model {against_simple} and "
            f"{_compare(vs_linear, 'the linear flow alone')}"
            + (": the network adds nothing." if vs_linear > 1 - TIE else ".")
        ]
        if self.simple != self.baseline:
            found.append(f"It {_compare(self.vs_baseline, self.baseline)}.")
        for names, what in [
            (self.loses_to_simple, f"It loses to {self.simple} on"),
            (self.loses_to_linear, "It loses to the linear flow on"),
            (self.unscored, "No readings or no movement to score on"),
        ]:
            if names:
                found.append(f"{what} {self.some_targets(names)}.")
        if self.coverage is None:
            found.append("There were too few validation labels for intervals.")
        else:
            found.append(
                f"The {self.level:.0%} intervals hold {self.coverage:.1%} of the readings."
            )
        if self.split != "test":
            found.append("The run may have seen these rows, so it may do worse on new ones.")
        return found

    def some_targets(self, names: list[str]) -> str:
        """Return a phrase that counts these targets, and names the first few."""
        share = f"{len(names)} of {self.targets} targets: " if self.targets > 1 else ""
        return share + listing(names, 4)


def _geometric_mean(ratios: pd.Series) -> float | None:
    mean = np.exp(np.log(ratios.clip(1e-3, 1e3)).mean())
    return None if np.isnan(mean) else float(mean)


def _losers(ratios: pd.Series) -> list[str]:
    return ratios[ratios > 1 + TIE].sort_values(ascending=False).index.tolist()


def _compare(ratio: float, other: str) -> str:
    if abs(ratio - 1) < TIE:
        return f"ties with {other}"
    if ratio < 1:
        return f"beats {other} by {1 - ratio:.0%}"
    return f"loses to {other} by {ratio - 1:.0%}"


def evaluate(model: Model, samples: Samples, split: str, level: float = 0.9) -> pd.DataFrame:
    """Return `scores`, with the verdict's figures and sentences in the result's `attrs`."""
    metrics = scores(model, samples, level)
    verdict = Verdict.of(metrics, split, level)
    notes = verdict.sentences()
    is_unaided = error_with_causes(model, samples) > 1 - TIE
    unaided = np.array(model.task.targets)[is_unaided].tolist()
    if unaided:
        notes.append(f"The causes add nothing to the forecast of {verdict.some_targets(unaided)}.")
    if model.drift.note:
        notes.append(model.drift.note)
    if upset := metrics["n_upset"].sum():
        ratios = (metrics["rmse_healthy"] / metrics["rmse"]).clip(1e-3, 1e3)
        notes.append(
            f"These figures include {upset:,} forecasts of {metrics['n'].sum():,} in shutdowns and "
            f"other upsets. Without them the RMSE is {np.exp(np.log(ratios).mean()):.0%} as large."
        )
    metrics.attrs.update(verdict=asdict(verdict) | {"causes_add_nothing": unaided}, notes=notes)
    return metrics


def as_json(metrics: pd.DataFrame) -> dict[str, Any]:
    """Return the contents of `metrics.json`, with null for every number that is not defined."""
    finite = metrics.replace([np.inf, -np.inf], np.nan)
    records = finite.astype(object).where(finite.notna(), None).to_dict("records")
    details = {"simple_by_target": metrics.attrs["simple"], "metrics": records}
    return metrics.attrs["verdict"] | {"verdict": metrics.attrs["notes"]} | details
