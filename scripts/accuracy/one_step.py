"""The tables for forecasts one or a few steps ahead, over several seeds."""

import json
from collections import defaultdict
from collections.abc import Collection
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from scripts.accuracy.cases import Case
from scripts.accuracy.measures import further_figures, relative_error
from scripts.tables import markdown

PEERS = ["ridge", "LightGBM", "PyG GATv2", "bare GAT"]
PRODUCT = "DualFlow"


def spread(values: list[float]) -> str:
    mean = f"{np.mean(values):.3f}"
    return f"{mean} ± {np.std(values, ddof=1):.3f}" if len(values) > 1 else mean


def main_table(
    found: dict[str, Case],
    cache: Path,
    methods: Collection[str],
    seeds: int,
    jobs: int,
    device: str,
) -> str:
    """Run ``methods``, and show them with every peer whose scores the cache holds."""
    log = cache / "one_step.jsonl"
    log.touch()
    entries = map(json.loads, log.read_text().splitlines())
    known = {tuple(entry[:3]): entry[3] for entry in entries}
    keys = [
        (name, method, seed)
        for name in found
        for method in [*PEERS, PRODUCT]
        for seed in range(1 if method == "ridge" else seeds)
    ]
    with ProcessPoolExecutor(jobs, get_context("spawn")) as pool, log.open("a", 1) as kept:
        running = {
            pool.submit(relative_error, found[key[0]], *key[1:], device): key
            for key in keys
            if key not in known and key[1] in methods
        }
        for job in tqdm(as_completed(running), total=len(running), disable=None):
            known[running[job]] = job.result()
            if running[job][1] != PRODUCT:
                print(json.dumps([*running[job], job.result()]), file=kept)

    errors = defaultdict(list)
    for key in filter(known.__contains__, keys):
        errors[key[:2]].append(known[key])
    means = pd.DataFrame(np.nan, list(found), [*PEERS, PRODUCT])
    table = means.astype(object)
    for cell, values in errors.items():
        means.loc[cell], table.loc[cell] = np.mean(values), spread(values)
    ratio = means[PRODUCT] / means[PEERS].min(axis=1, skipna=False)
    ratio["geometric mean"] = np.exp(np.log(ratio).mean(skipna=False))
    table = table.reindex(ratio.index)
    table["÷ best peer"] = ratio.map("{:.3f}".format, na_action="ignore")
    return markdown(table.rename_axis("set").reset_index())


def further_table(found: dict[str, Case], seeds: int, device: str) -> str:
    """DualFlow's figures that have no peer's beside them."""
    figures = pd.DataFrame([further_figures(found, seed, device) for seed in range(seeds)])
    rows = [(name, spread(list(values))) for name, values in figures.items()]
    return markdown(pd.DataFrame(rows, columns=["measure", "result"]))
