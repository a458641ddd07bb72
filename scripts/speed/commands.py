"""Whole commands on the simulated plant, each as its own process, beside LightGBM and pandas."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from functools import partial
from itertools import pairwise
from pathlib import Path

import pandas as pd
import torch
from lightgbm import LGBMRegressor

import dualflow
from dualflow.api.training import read_problem
from dualflow.config import DataConfig, load_config
from dualflow.data.plant import Plant
from dualflow.io.reading import read_table
from dualflow.io.writing import write_table
from dualflow.model.training.learner import TRIAL_SHARE
from dualflow.model.training.loop import Progress, fit
from dualflow.runs.checkpoint import Checkpoint, save_checkpoint
from scripts.accuracy.cases import Case
from scripts.accuracy.peers import lightgbm, score
from scripts.speed.timing import median_ms

Row = tuple[str, float, str]
# Run from a small process, because a child's peak memory starts at that of its parent.
_MEASURE = (
    "import resource, subprocess, sys, time; start = time.perf_counter();"
    "subprocess.run(sys.argv[1:], check=True, capture_output=True);"
    "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def process(*args: str, repeats: int = 3, **environment: str) -> tuple[float, float]:
    """The median seconds, and the peak memory in GB, of `python ARGS`."""
    command = [sys.executable, "-c", _MEASURE, sys.executable, *args]
    runs = [
        subprocess.check_output(command, env=os.environ | environment).split()
        for _ in range(repeats)
    ]
    unit = 1 if sys.platform == "darwin" else 1024
    return statistics.median(float(r[0]) for r in runs), int(runs[-1][1]) * unit / 1e9


def command(line: str, repeats: int = 3, **environment: str) -> tuple[float, float]:
    return process("-m", "dualflow", *line.split(), repeats=repeats, **environment)


def plants(rows: int, copies: int = 1) -> Case:
    """So many simulated plants side by side."""
    plant = Plant()
    parts = [plant.simulate(rows, seed).add_suffix(f"_{seed}") for seed in range(copies)]
    series = pd.concat(parts, axis=1).round(4)
    edges = [(f"{a}_{n}", f"{b}_{n}") for n in range(copies) for a, b in plant.edges]
    graph = pd.crosstab(*pd.DataFrame(edges).to_numpy().T).reindex(
        index=series.columns, columns=series.columns, fill_value=0
    )
    return Case("plant", series, graph, 8, 1)


def write_plant(rows: int) -> Case:
    case = plants(rows)
    write_table(case.series, "series.csv", index=True)
    write_table(case.graph, "graph.csv", index=True)
    return case


def main_job(device: str) -> list[Row]:
    case, train = write_plant(20_000), f"train --set train.device={device}"
    command(train, 1)  # compiles the kernels if need be
    seconds, _ = command(train)
    error = json.loads((dualflow.load().folder / "metrics.json").read_bytes())["vs_baseline"]
    rows = [("`train`, 20,000 rows", seconds, f"error {error:.3f}")]
    for setting, quick in {"quick": True, "best": False}.items():
        start = time.perf_counter()
        forecasts = lightgbm(case, quick=quick)
        took = time.perf_counter() - start
        outcome = f"error {score(case, forecasts):.3f}; {took / seconds:.1f}× as long"
        rows.append((f"one LightGBM per target, {setting}, fitting only", took, outcome))
    imports, _ = process("-c", "import torch, pandas", repeats=5)
    rows.append(("`import torch, pandas`", imports, ""))
    for line in ("eval", "predict --series series.csv --out out.csv", "export-attention", "report"):
        took, _ = command(line)
        rows.append((f"`{line.split()[0]}`", took, f"{took / imports:.2f}× the imports"))
    first, _ = command(train, 1, NUMBA_CACHE_DIR="empty")
    rows.append(("first `train`, compiling kernels", first, f"{first - seconds:.1f} s more"))
    return [*rows, ("`--help`", command("--help", 9)[0], "")]


def questions() -> list[Row]:
    """The example as `init` writes it."""
    dualflow.init("example")
    with chdir("example"):
        series = "--series data/plant.csv"
        lines = [
            "train --set data.horizon=24",
            f"train {series}",
            "train",
            "report",
            f"predict {series} --latest --json",
            "explain --target clearwell_level --at 2025-03-14",
            "check-graph --out a.csv",
            f"discover {series} --out a.csv",
            "what-if --hold river_level=3 --steps 30 --out a.csv",
            f"monitor {series} --out a.csv",
            f"root-cause {series} --from 2025-03-15 --out a.csv",
            "backtest --config config.yaml --out a.csv",
        ]
        rows = [(f"`{line}` on the example", command(line, 1)[0], "") for line in lines]
        return rows + latest(
            dualflow.load(), pd.read_csv("data/plant.csv", index_col=0, parse_dates=True)
        )


def latest(run: dualflow.Run, frame: pd.DataFrame) -> list[Row]:
    """One forecast from a DataFrame, beside a quick LightGBM per target on one prepared row."""
    x, y = frame.iloc[:, :80].to_numpy(), frame.iloc[:, -1].to_numpy()
    peer = LGBMRegressor(n_estimators=200, num_leaves=15, max_bin=31, verbose=-1).fit(x, y)
    work = {
        rows: partial(run.predict, frame.tail(rows), latest=True) for rows in (50, 500, len(frame))
    }
    took = median_ms(work | {"peer": lambda: [peer.predict(x[-1:]) for _ in run.targets]}, budget=3)
    theirs = took.pop("peer")
    return [
        (f"`run.predict(latest=True)`, {rows:,} rows", ms / 1000, f"{ms / theirs:.2f}× LightGBM's")
        for rows, ms in took.items()
    ]


def epoch_seconds(device: str, epochs: int, batch: int, processes: int) -> float:
    """The time that so many further epochs add to a whole run, per epoch."""
    launcher = f"-m torch.distributed.run --nproc-per-node={processes} --master-addr=127.0.0.1"
    line = f"{launcher if processes > 1 else ''} -m dualflow train --set train.device={device}"
    line += f" --set train.batch_size={batch} --set train.patience=99 --set train.epochs="
    few, more = (process(*f"{line}{n}".split(), repeats=1)[0] for n in (1, 1 + epochs))
    return (more - few) / (epochs + int(TRIAL_SHARE * (1 + epochs)))


def growth(device: str) -> list[Row]:
    """Epochs with their validation and checkpoints. Sizes take turns, as `median_ms` explains."""
    config = load_config({"train": {"epochs": 5}})
    sizes = {
        "20,000 rows × 145": (20_000, 1),
        "10× the rows": (200_000, 1),
        "10× the nodes": (20_000, 10),
    }
    cases = {name: plants(*size) for name, size in sizes.items()}
    times: dict[str, list[float]] = {name: [] for name in sizes}
    ends: list[float] = []

    def save(progress: Progress) -> None:
        save_checkpoint(Checkpoint(problem.model, progress), Path("epoch.safetensors"))
        ends.append(time.perf_counter())

    for name, case in list(cases.items()) * 5:
        ends.clear()
        problem, _ = read_problem(config, case.series, case.graph)
        fit(problem, torch.device(device), save)
        times[name] += [end - start for start, end in pairwise(ends)]
    medians = {name: statistics.median(values) for name, values in times.items()}
    base = medians["20,000 rows × 145"]
    return [(f"one epoch, {name}", took, f"{took / base:.1f}×") for name, took in medians.items()]


def scaling(device: str) -> list[Row]:
    write_plant(20_000)
    shared = []
    for batch in (64, 2048):
        one, two = (epoch_seconds(device, 40, batch, processes) for processes in (1, 2))
        shared.append((f"one epoch, two processes, batch {batch}", two, f"{two / one:.2f}× one"))
    names = list(write_plant(200_000).series)
    reading = median_ms(
        {
            "pandas": lambda: pd.read_csv("series.csv"),
            "ours": lambda: read_table("series.csv", DataConfig(), names),
        },
        budget=6,
    )
    write_plant(1_000_000)
    seconds, peak = command(f"train --set train.device={device}", 1)
    return [
        *growth(device),
        *shared,
        (
            "reading 200,000 × 145",
            reading["ours"] / 1000,
            f"{reading['ours'] / reading['pandas']:.2f}× `pandas.read_csv`",
        ),
        ("`train` on 1,000,000 rows × 145", seconds, f"{peak:.2f} GB peak"),
    ]


def run(quick: bool, device: str) -> pd.DataFrame:
    """One row per piece of work; `quick` leaves out the large tables."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("config.yaml").write_text("data: {series: series.csv, graph: graph.csv}\n")
        rows = main_job(device) + questions() + ([] if quick else scaling(device))
    return pd.DataFrame(rows, columns=["work", "seconds", "comparison"])
