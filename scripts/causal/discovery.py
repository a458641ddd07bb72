"""How well `discover` ranks and chooses edges, beside its peers, and how long it takes."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score

import dualflow
from dualflow.causal.discovery.engine import discover_graph
from dualflow.causal.discovery.result import Discovery
from dualflow.config import load_config
from dualflow.data.plant import Plant
from dualflow.io.reading import read_series
from scripts.causal.discovery_peers import PEERS, cached
from scripts.causal.discovery_sets import LAGS, Known, independent, load, same_row

CACHE = Path(tempfile.gettempdir()) / "dualflow_discovery_peers"
SEEDS = 3
DEVELOPED = ("it_web", "tep", "rivers_flood", "dream3_ecoli1")
# PCMCI+ was stopped after 6 CPU minutes on rivers_flood. The held-out sets have the quick peers.
SKIPPED = {("rivers_flood", "PCMCI+")}
SKIPPED |= {(name, peer) for name in LAGS if name not in DEVELOPED for peer in ("PCMCI", "PCMCI+")}

Row = tuple[str, str, object]


def run(folder: Path | None) -> pd.DataFrame:
    """Every figure; those on public data only if `folder` is given."""
    rows = [*(public(folder) if folder else ()), *simulated(), *forecasts(), *sizes()]
    return pd.DataFrame(rows, columns=["measure", "data", "result"])


def discover(series: pd.DataFrame) -> tuple[Discovery, float]:
    """What is found on the defaults, and the CPU seconds, without those for reading."""
    config = load_config({"data": {"episode": "run"} if "run" in series else {}})
    table, start = read_series(config.data, series), time.process_time()
    found = discover_graph(table, np.ones(len(table.frame), bool), config)
    return found, time.process_time() - start


def public(folder: Path) -> Iterator[Row]:
    ratios = {}
    for name in LAGS:
        known = load(name, folder)
        found, seconds = discover(known.table)
        ours = found.scores.pivot(index="cause", columns="effect", values="score")
        auroc, ap = _ranking(known, ours.reindex_like(known.truth).fillna(0).to_numpy())
        yield "AUROC / AP, discover", name, f"{auroc:.3f} / {ap:.3f}, {seconds:.2f} s"
        best = 0.0
        for peer in (peer for peer in PEERS if (name, peer) not in SKIPPED):
            variants, seconds = cached(peer, known, CACHE)
            figures = np.max([_ranking(known, scores) for scores in variants], 0)
            best, text = max(best, figures[1]), f"{figures[0]:.3f} / {figures[1]:.3f}"
            yield f"AUROC / AP, {peer}", name, f"{text}, {seconds:.1f} s"
        ratios[name] = ap / best
        yield "AP ÷ the best peer's", name, ratios[name]
        yield "edges: precision / recall", name, _choice(found, known.truth)
        if name == "tep":
            pairs = set(map(frozenset, found.graph.edges))
            loops = set(map(frozenset, pd.read_csv(folder / "tep" / "loops.csv").to_numpy()))
            yield "loops / tied pairs", name, f"{len(loops & pairs)} / {len(pairs)}"
    mean = np.exp(np.mean([np.log(ratios[name]) for name in DEVELOPED]))
    yield "AP ÷ the best peer's", "geometric mean of the first four", mean
    known = load("light_tunnel", folder)
    choice = _choice(discover(known.table)[0], known.truth)
    yield "edges: precision / recall", known.name, choice
    yield "edges: precision / recall, GES as published", known.name, "0.57 / 0.59"


def simulated() -> Iterator[Row]:
    for seed in range(SEEDS):
        count = len(discover(independent(seed))[0].edges)
        yield "edges", f"50 independent series, seed {seed}", count
    for name, memory in {"same-row system": 0.9, "the same, independent rows": 0}.items():
        counts = np.zeros(4, int)
        for seed in range(100, 110):
            known = same_row(seed, memory)
            edges = discover(known.series)[0].edges
            true = np.array([known.truth.at[e.cause, e.effect] > 0 for e in edges.itertuples()])
            directed = edges["directed"].to_numpy()
            counts += true.sum(), known.truth.sum(axis=None), sum(directed & true), sum(directed)
        yield "true edges found; directed ones right", name, "{}/{}; {}/{}".format(*counts)


def forecasts() -> Iterator[Row]:
    """Plants that played no part in development, with the graph found on their training rows."""
    for seed in range(1, SEEDS + 1):
        plant = Plant(seed)
        series, data = plant.simulate(3600, seed), {"targets": plant.targets}
        found, true = (dualflow.fit(series, graph, data=data) for graph in (None, plant.graph))
        edges = set(found.model.task.graph.edges)
        f1 = 2 * len(edges.intersection(plant.edges)) / (len(edges) + len(plant.edges))
        ratios = found.evaluate()["rmse"] / true.evaluate()["rmse"]
        yield "F1", f"plant {seed}", f1
        yield "RMSE ÷ the true graph's", f"plant {seed}", np.exp(np.log(ratios).mean())


def sizes() -> Iterator[Row]:
    yield "CPU seconds", "145 × 20,000", discover(Plant().simulate(20_000))[1]
    plants = [Plant(seed).simulate(3600, seed).add_suffix(f"_{seed}") for seed in range(7)]
    wide = pd.concat(plants, axis=1).iloc[:, :1000]
    yield "CPU seconds", "1,000 × 3,600", discover(wide)[1]


def _ranking(known: Known, scores: np.ndarray) -> tuple[float, float]:
    pairs = ~np.eye(len(scores), dtype=bool)
    true = known.truth.to_numpy()[pairs]
    return roc_auc_score(true, scores[pairs]), average_precision_score(true, scores[pairs])


def _choice(found: Discovery, truth: pd.DataFrame) -> str:
    right, count = sum(truth.at[edge] for edge in found.graph.edges), len(found.graph.edges)
    return f"{right / max(1, count):.2f} / {right / truth.sum(axis=None):.2f}, of {count}"
