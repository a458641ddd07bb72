"""The accuracy benchmark: `python -m scripts.accuracy [DATA]` prints its tables as Markdown."""

import argparse
import json
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

import dualflow
from scripts.accuracy.cases import Case, cases, soft_sensors
from scripts.accuracy.peers import PEERS, score
from scripts.tables import markdown

BARE = {"kind": "gat", "linear": False, "nfeat": 1, "nhid": 64, "nheads": 4, "dropout": 0.3}
PRODUCT = {"bare GAT": BARE, "DualFlow": {}}
DETERMINISTIC = ("last value", "ridge")


def train(series: pd.DataFrame, graph: pd.DataFrame, config: dict[str, Any]) -> dualflow.Run:
    with tempfile.TemporaryDirectory() as folder:
        return dualflow.train(config, series=series, graph=graph, out=folder, verbose=False)


def product(case: Case, model: dict[str, Any], seed: int, device: str) -> dualflow.Run:
    config = {
        "data": {"horizon": case.horizon},
        "model": {"nfeat": case.nfeat} | model,
        "train": {"seed": seed, "device": device},
    }
    return train(case.series, case.graph, config)


def relative_error(case: Case, method: str, seed: int, device: str) -> float:
    """One cell of the main table."""
    if method in PEERS:
        return score(case, PEERS[method](case, seed, device))
    return run_score(case, product(case, PRODUCT[method], seed, device))


def run_score(case: Case, run: dualflow.Run) -> float:
    """The product's forecasts, scored exactly as the peers' are."""
    forecasts = run.predict()
    wide = forecasts[forecasts["horizon"] == case.horizon].pivot(
        index="time", columns="target", values="prediction"
    )
    wide = wide.reindex(case.series.index).reset_index(drop=True)
    return score(case, wide.set_axis(wide.columns.astype(str), axis=1))


def further_figures(found: dict[str, Case], seed: int, device: str) -> dict[str, float]:
    """Interval coverage, two hops, the published losloop task, and soft sensors."""
    plant = product(found["plant"], {}, seed, device).evaluate()
    figures = {"plant: coverage of 90% intervals": plant.attrs["verdict"]["coverage"]}
    if rivers := found.get("rivers_flood"):
        far = product(rivers, {"hops": 2}, seed, device)
        figures["rivers_flood with two hops: relative RMSE"] = run_score(rivers, far)
    if roads := found.get("losloop"):
        three = Case(roads.name, roads.series, roads.graph, 12, 3)
        metrics = product(three, {}, seed, device).evaluate()
        pooled = np.average(metrics["rmse"] ** 2, weights=metrics["n"]) ** 0.5
        figures["losloop, 12 in and 3 out: pooled RMSE"] = pooled
        figures["losloop: coverage of 90% intervals"] = metrics.attrs["verdict"]["coverage"]
    series, graph, labs, _ = soft_sensors(seed=seed)
    data, start = {"targets": labs, "soft_sensor": True}, time.perf_counter()
    run = train(series, graph, {"data": data, "train": {"seed": seed, "device": device}})
    figures["soft sensors: seconds to train"] = time.perf_counter() - start
    figures["soft sensors: mean R²"] = run.evaluate()["r2"].mean()
    return figures


def spread(values: list[float]) -> str:
    mean = f"{np.mean(values):.3f}"
    return f"{mean} ± {np.std(values, ddof=1):.3f}" if len(values) > 1 else mean


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="the folder of the public data sets")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument(
        "--jobs", type=int, default=1, help="processes; set OMP_NUM_THREADS to suit"
    )
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--log", type=Path, help="keep results here, and skip those it holds")
    args = parser.parse_args()
    found, seeds = cases(args.data), range(args.seeds)
    lines = args.log.read_text().splitlines() if args.log and args.log.exists() else []
    known = {tuple(entry[:3]): entry[3] for entry in map(json.loads, lines)}
    keys = [
        (name, method, seed)
        for name in found
        for method in [*PEERS, *PRODUCT]
        for seed in ([0] if method in DETERMINISTIC else seeds)
    ]
    with ProcessPoolExecutor(args.jobs, get_context("spawn")) as pool:
        further = [pool.submit(further_figures, found, seed, args.device) for seed in seeds]
        jobs = {
            pool.submit(relative_error, found[key[0]], *key[1:], args.device): key
            for key in keys
            if key not in known
        }
        for job in tqdm(as_completed(jobs), total=len(jobs)):
            known[jobs[job]] = job.result()
            lines.append(json.dumps([*jobs[job], job.result()]))
            if args.log:
                args.log.write_text("\n".join(lines))
        figures = pd.DataFrame([job.result() for job in further])

    errors = defaultdict(list)
    for key in keys:
        errors[key[:2]].append(known[key])
    cells = pd.Series(errors)
    means, table = (cells.map(f).unstack(sort=False) for f in (np.mean, spread))
    ratio = means["DualFlow"] / means[[*PEERS, "bare GAT"]].min(axis=1)
    table["DualFlow ÷ best peer"] = ratio.map("{:.3f}".format)
    print(markdown(table.drop(columns="last value").rename_axis("data").reset_index()))
    print(f"\nGeometric mean of the last column: {np.exp(np.log(ratio).mean()):.3f}\n")
    rows = [(name, spread(list(values))) for name, values in figures.items()]
    print(markdown(pd.DataFrame(rows, columns=["measure", "result"])))


if __name__ == "__main__":
    main()
