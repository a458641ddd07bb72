"""The accuracy benchmark: `python -m scripts.accuracy [DATA]` prints its tables as Markdown."""

import argparse
import json
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from scripts.accuracy.cases import cases
from scripts.accuracy.measures import PRODUCT, further_figures, relative_error
from scripts.accuracy.peers import PEERS
from scripts.tables import markdown

DETERMINISTIC = ("last value", "ridge")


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
