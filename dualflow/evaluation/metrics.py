"""Errors beside two baselines, and what they amount to."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from dualflow.errors import listing
from dualflow.model.calibration import interval
from dualflow.model.model import Model
from dualflow.model.problem import Samples

TIE = 0.01  # errors within this share of each other count as equal
_CHUNK = 16_384


def evaluate(model: Model, samples: Samples, level: float = 0.9) -> pd.DataFrame:
    """RMSE, MAE and R² per target and horizon in the target's units, and interval coverage.

    `_linear` columns are the linear flow alone. `_last` columns are the last value or, for soft
    sensors, `_mean` columns are the training mean.
    """
    lower, upper = interval(model, level)
    sums = torch.zeros(10, *lower.shape[:2], dtype=torch.float64)
    gapped = _last_readings(model, samples)
    for at, origins in enumerate(samples.origins.split(_CHUNK)):
        actual = samples.series.labels(origins, samples.rows).contiguous()
        forecast = model.forecast(samples.series, origins)
        for target, last in gapped.items():
            forecast.last[target] = last.split(_CHUNK)[at]
        errors = [actual - values for values in forecast]
        inside = (errors[0] >= lower) & (errors[0] <= upper)
        terms = [~actual.isnan(), inside, actual, actual.double().square()]
        terms += [term for error in errors for term in (error.square(), error.abs())]
        sums += torch.stack([term.double().nansum(2) for term in terms])
    count = sums[0].numpy()
    covered, mean, square, *losses = (sums[1:] / sums[0]).numpy()
    variance = np.where(square - mean**2 > 1e-12 * square, square - mean**2, np.nan)
    scale = model.target_scale[:, None]
    columns = {"n": count.astype(int)}
    for suffix, squared, absolute in zip(
        ("", "_linear", f"_{_baseline(model.layout.soft)}"), losses[::2], losses[1::2], strict=True
    ):
        columns[f"rmse{suffix}"] = np.sqrt(squared) * scale
        columns[f"mae{suffix}"] = absolute * scale
        columns[f"r2{suffix}"] = 1 - squared / variance
    columns["coverage"] = np.where(lower[..., 0].isnan(), np.nan, covered)
    keys = [list(model.layout.targets), samples.series.steps.tolist()]
    index = pd.MultiIndex.from_product(keys, names=["target", "horizon"])
    return pd.DataFrame({name: v.ravel() for name, v in columns.items()}, index).reset_index()


def _last_readings(model: Model, samples: Samples) -> dict[int, torch.Tensor]:
    """For targets with gaps, the last reading before each sample in its stretch, however old."""
    series, found = samples.series, {}
    rows = samples.origins - int(model.config.data.reads_present)
    for target, values in enumerate(() if model.layout.soft else series.readings.T):
        if (missing := values.isnan()).any():
            latest = torch.arange(len(values)).masked_fill_(missing, -1).cummax(0).values[rows]
            found[target] = torch.where(latest >= series.first[rows], values[latest], 0)
    return found


def _baseline(soft: bool) -> str:
    return "mean" if soft else "last"


def relative_errors(metrics: pd.DataFrame) -> pd.DataFrame:
    """Per target, its RMSE over all horizons as a share of each baseline's: `naive` and `linear`.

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
        """The verdict first, then what qualifies it."""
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
                found.append(f"{what} {len(names)} of {self.targets} targets: {listing(names, 4)}.")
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


def judged(model: Model, samples: Samples, split: str, level: float = 0.9) -> pd.DataFrame:
    """`evaluate`, with the verdict's figures and sentences in the result's `attrs`."""
    metrics = evaluate(model, samples, level)
    verdict = Verdict.of(metrics, split, level)
    metrics.attrs.update(verdict=asdict(verdict), notes=verdict.sentences())
    return metrics


def as_json(metrics: pd.DataFrame) -> dict[str, Any]:
    """The contents of `metrics.json`, with null for every number that is not defined."""
    finite = metrics.replace([np.inf, -np.inf], np.nan)
    records = finite.astype(object).where(finite.notna(), None).to_dict("records")
    return metrics.attrs["verdict"] | {"verdict": metrics.attrs["notes"], "metrics": records}
