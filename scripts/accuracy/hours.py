"""The tables for forecasts hours ahead: DualFlow and its peers on each task."""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

import dualflow
from scripts.accuracy.cache import cached, forecast_path
from scripts.accuracy.hours_peers import PEERS, TRAINED
from scripts.accuracy.panel import Forecast, Panel
from scripts.accuracy.scores import Scores, conformal, geometric_ratio, score
from scripts.accuracy.tasks import SIMULATED, Task
from scripts.tables import markdown

PRODUCT, LINEAR, CHRONOS = "DualFlow", "linear flow", "Chronos-2"


@dataclass(frozen=True)
class Result:
    """Each method's scores on one task: on every test label, and on Chronos-2's sample of them."""

    task: Task
    full: dict[str, Scores]
    sampled: dict[str, Scores]

    def of(self, method: str, sampled: bool = False) -> Scores:
        return (self.sampled if sampled else self.full).get(method, Scores())


def measure(task: Task, cache: Path, methods: Collection[str], device: str = "cpu") -> Result:
    """Run ``methods``, and score them together with every peer that the cache holds."""
    panel, forecasts, full = Panel(task), {}, {}
    for name, peer in PEERS.items():
        path = forecast_path(cache, task.name, name)
        if name in methods or path.exists():
            forecast = cached(path, peer, panel)
            forecasts[name] = conformal(panel, forecast) if name in TRAINED else forecast
    if PRODUCT in methods:
        start = time.process_time()
        run = dualflow.fit(task.series, task.graph, data=task.data, train={"device": device})
        seconds = time.process_time() - start
        forecasts[PRODUCT] = as_forecast(panel, run.predict(task.series), seconds)
        full[LINEAR] = Scores(rmse=rmse_share(run.evaluate(), "rmse_linear"))
    sample = forecasts.pop(CHRONOS, None)
    full |= {name: score(panel, forecast) for name, forecast in forecasts.items()}
    compared = {} if sample is None else {CHRONOS: sample, **forecasts}
    return Result(
        task, full, {name: score(panel, f, sample=sample) for name, f in compared.items()}
    )


def as_forecast(panel: Panel, table: pd.DataFrame, seconds: float = 0.0) -> Forecast:
    """The result of ``Run.predict`` in the peers' form, with NaN for whatever it lacks."""
    origins = panel.held_out
    table = table[table["origin"].between(*panel.times[origins[[0, -1]]])]
    cells = (
        panel.times[origins].get_indexer(table["origin"]),
        pd.Index(panel.task.targets).get_indexer(table["target"]),
        table["horizon"].to_numpy() - 1,
    )
    values = np.full((len(origins), len(panel.targets), len(panel.steps), 3), np.nan)
    values[cells] = table[["prediction", "lower", "upper"]]
    mean, std = (moment.to_numpy()[panel.targets, None] for moment in (panel.mean, panel.std))
    last = panel.last[origins][:, panel.targets, None]
    change, lower, upper = (np.moveaxis(values, 3, 0) - mean) / std - last
    return Forecast(origins, change, seconds, lower, upper)


def rmse_share(metrics: pd.DataFrame, column: str) -> float:
    """An RMSE column of ``Run.evaluate``, summed up as ``Scores.rmse`` is."""
    squares = (metrics[[column, "rmse_last"]] ** 2).mul(metrics["n"], axis=0)
    return geometric_ratio(*squares.groupby(metrics["target"]).sum().to_numpy().T) ** 0.5


def _best(values: list[float]) -> float:
    return float(np.min(values))  # NaN unless every trained peer was scored


def _errors(result: Result) -> dict[str, float]:
    row = {name: result.of(name).rmse for name in ("seasonal naive", *TRAINED, LINEAR, PRODUCT)}
    ours, theirs = (result.of(name, sampled=True).rmse for name in (PRODUCT, CHRONOS))
    return row | {
        "÷ best trained peer": row[PRODUCT] / _best([row[name] for name in TRAINED]),
        "Chronos-2, on its sample": theirs,
        "÷ Chronos-2, on that sample": ours / theirs,
    }


def _intervals(result: Result) -> dict[str, float]:
    best = _best([result.of(name).interval for name in TRAINED])
    ours, theirs = (result.of(name, sampled=True).interval for name in (PRODUCT, CHRONOS))
    return {
        "best trained peer": best,
        PRODUCT: result.of(PRODUCT).interval,
        "÷ best trained peer": result.of(PRODUCT).interval / best,
        "Chronos-2, on its sample": theirs,
        "÷ Chronos-2, on that sample": ours / theirs,
        "coverage": result.of(PRODUCT).coverage,
        "in the most volatile tenth": result.of(PRODUCT).volatile_coverage,
    }


def _seconds(result: Result) -> dict[str, float]:
    row = {name: result.of(name).seconds for name in (*TRAINED, PRODUCT)}
    return row | {"LightGBM ÷ DualFlow": row["LightGBM"] / row[PRODUCT]}


def _table(results: list[Result], row: Callable[[Result], dict[str, float]], form: str) -> str:
    """Real tasks, their geometric mean, and then the simulated ones."""
    frame = pd.DataFrame([row(r) for r in results])
    frame.index = pd.Index([f"`{r.task.name}` ({r.task.horizon})" for r in results])
    simulated = np.array([r.task.name in SIMULATED for r in results])
    real = frame[~simulated]
    if len(real) > 1:
        real.loc["geometric mean, real data"] = np.exp(np.log(real).mean(skipna=False))
    frame = pd.concat([real, frame[simulated].rename("{}, simulated".format)])
    cells = frame.map(form.format, na_action="ignore")
    return markdown(cells.rename_axis("task (steps)").reset_index())


def tables(tasks: list[Task], cache: Path, methods: Collection[str], device: str = "cpu") -> str:
    """Errors, intervals and training times, as Markdown."""
    if PRODUCT in methods:  # load the compiled kernels before anything is timed
        first = tasks[0]
        dualflow.fit(first.series[:500], first.graph, train={"device": device, "epochs": 1})
    results = [measure(task, cache, methods, device) for task in tqdm(tasks, disable=None)]
    parts = [
        "Test RMSE over all steps, as a share of the last value's:",
        _table(results, _errors, "{:.3f}"),
        "The 90% interval score, over the last value's MAE:",
        _table(results, _intervals, "{:.3f}"),
        "CPU seconds to train:",
        _table(results, _seconds, "{:.1f}"),
    ]
    for result in results:
        if result.task.name == "etth1":
            mse = [f"{name} {s.mse:.3f}" for name, s in result.full.items() if name != LINEAR]
            parts.append(f"`etth1`, MSE on standardised columns: {', '.join(mse)}.")
    return "\n\n".join(parts)
