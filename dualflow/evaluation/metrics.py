"""Errors beside two baselines, and what they amount to."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from dualflow.data.windows.samples import Samples
from dualflow.data.windows.series import Series
from dualflow.errors import listing
from dualflow.model.forecast import bounded
from dualflow.model.model import Model

TIE = 0.01  # errors within this share of each other count as equal


def scores(model: Model, samples: Samples, level: float = 0.9) -> pd.DataFrame:
    """Return RMSE, MAE, R² and the intervals' figures, per target and horizon, in its units.

    `_linear` columns are the linear flow alone. `_last` columns are the last value or, for soft
    sensors, `_mean` columns are the training mean. `interval_score` is the mean of the width plus 2
    / (1 − level) times the miss (Gneiting and Raftery, 2007). Upset rows count in all of these;
    `n_upset` says how many there are, and `rmse_healthy` is the RMSE of the others.
    """
    series = samples.series
    sums = torch.zeros(13, *model.network.scale.shape[:2], dtype=torch.float64)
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
    keys = [list(model.task.targets), samples.series.steps.tolist()]
    index = pd.MultiIndex.from_product(keys, names=["target", "horizon"])
    return pd.DataFrame({name: v.ravel() for name, v in columns.items()}, index).reset_index()


def _upset(model: Model, series: Series, origins: torch.Tensor) -> torch.Tensor:
    """Return a mask of the forecasts whose label or input is upset: (targets, horizons, batch)."""
    if series.upsets is None:
        return torch.tensor(False)
    cause, effect = map(torch.from_numpy, model.task.link_ends)
    inputs = (~series.upsets[origins].isnan()).T[cause].float()
    inputs = torch.zeros(len(series.own), len(origins)).index_add_(0, effect, inputs) > 0
    own = series.upsets.index_select(1, torch.from_numpy(model.task.target_nodes))
    return inputs[:, None] | ~own[series.ahead(origins)[0]].isnan().permute(2, 0, 1)


def _baseline(soft: bool) -> str:
    return "mean" if soft else "last"


def relative_errors(metrics: pd.DataFrame) -> pd.DataFrame:
    """Return each target's RMSE over all horizons as a share of the `naive` and `linear` ones'.

    NaN where a baseline makes no error, or there are no labels.
    """
    naive = f"rmse_{_baseline('rmse_mean' in metrics)}"
    squares = (metrics[["rmse", naive, "rmse_linear"]] ** 2).groupby(metrics["target"]).mean()
    baselines = squares.iloc[:, 1:].set_axis(["naive", "linear"], axis=1)
    return np.sqrt(baselines.where(baselines > 0).rdiv(squares["rmse"], axis=0))  # type: ignore[return-value]


@dataclass(frozen=True)
class Verdict:
    """The metrics of one split in brief.

    Attributes:
        vs_baseline, vs_linear: RMSE as a share of the baseline's and of the linear flow's, as a
            geometric mean over targets; None if no target can be scored.
        loses_to_baseline, loses_to_linear: the targets that are more than 1% worse, worst first.
        unscored: the targets without labels, or on which the baseline makes no error.
    """

    split: str
    baseline: str
    targets: int
    vs_baseline: float | None
    vs_linear: float | None
    loses_to_baseline: list[str]
    loses_to_linear: list[str]
    unscored: list[str]
    level: float
    coverage: float | None

    @classmethod
    def of(cls, metrics: pd.DataFrame, split: str, level: float = 0.9) -> "Verdict":
        """Return the verdict on a table of `scores`."""
        ratios = relative_errors(metrics)
        scored = ratios.dropna(subset="naive")
        means = np.exp(np.log(scored.clip(1e-3, 1e3)).mean())
        naive, linear = (None if np.isnan(mean) else float(mean) for mean in means)
        worse = [
            r[r > 1 + TIE].sort_values(ascending=False).index.tolist() for _, r in scored.items()
        ]
        covered = metrics.dropna(subset="coverage")
        coverage = (
            float(np.average(covered["coverage"], weights=covered["n"])) if len(covered) else None
        )
        baseline = "the training mean" if "rmse_mean" in metrics else "the last value"
        unscored = ratios.index.difference(scored.index).tolist()
        return cls(
            split,
            baseline,
            len(ratios),
            naive,
            linear,
            worse[0],
            worse[1],
            unscored,
            level,
            coverage,
        )

    def sentences(self) -> list[str]:
        """Return the verdict first, then what qualifies it."""
        rows = {"val": "the validation", "train": "the training", "test": "the test"}.get(
            self.split, "all"
        )
        if self.vs_baseline is None:
            return [f"On {rows} rows no target moves, so there is nothing to compare."]
        found = [
            f"On {rows} rows the model {_compare(self.vs_baseline, self.baseline)} and "
            f"{_compare(self.vs_linear or 1, 'the linear flow alone')}"
            + (": the network adds nothing." if (self.vs_linear or 1) > 1 - TIE else ".")
        ]
        for names, what in [
            (self.loses_to_baseline, f"It loses to {self.baseline} on"),
            (self.loses_to_linear, "It loses to the linear flow on"),
            (self.unscored, "No readings or no movement to score on"),
        ]:
            if names:
                share = f"{len(names)} of {self.targets} targets: " * (self.targets > 1)
                found.append(f"{what} {share}{listing(names, 4)}.")
        if self.coverage is None:
            found.append("There were too few validation labels for intervals.")
        else:
            found.append(
                f"The {self.level:.0%} intervals hold {self.coverage:.1%} of the readings."
            )
        if self.split != "test":
            found.append("The run may have seen these rows, so it may do worse on new ones.")
        return found


def _compare(ratio: float, other: str) -> str:
    if abs(ratio - 1) < TIE:
        return f"ties with {other}"
    return (
        f"beats {other} by {1 - ratio:.0%}" if ratio < 1 else f"loses to {other} by {ratio - 1:.0%}"
    )


def evaluate(model: Model, samples: Samples, split: str, level: float = 0.9) -> pd.DataFrame:
    """Return `scores`, with the verdict's figures and sentences in the result's `attrs`."""
    metrics = scores(model, samples, level)
    verdict = Verdict.of(metrics, split, level)
    notes = verdict.sentences() + [model.drift.note] * bool(model.drift.note)
    if upset := metrics["n_upset"].sum():
        ratios = (metrics["rmse_healthy"] / metrics["rmse"]).clip(1e-3, 1e3)
        notes.append(
            f"These figures include {upset:,} forecasts of {metrics['n'].sum():,} in shutdowns and "
            f"other upsets. Without them the RMSE is {np.exp(np.log(ratios).mean()):.0%} as large."
        )
    metrics.attrs.update(verdict=asdict(verdict), notes=notes)
    return metrics


def as_json(metrics: pd.DataFrame) -> dict[str, Any]:
    """Return the contents of `metrics.json`, with null for every number that is not defined."""
    finite = metrics.replace([np.inf, -np.inf], np.nan)
    records = finite.astype(object).where(finite.notna(), None).to_dict("records")
    return metrics.attrs["verdict"] | {"verdict": metrics.attrs["notes"], "metrics": records}
