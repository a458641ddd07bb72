"""How well `check-graph` tells true edges from decoys, and finds the edges that were removed."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from dualflow.api.inputs import read_for
from dualflow.api.training import read_problem
from dualflow.causal.discovery.graph_check import check_graph
from dualflow.config import load_config
from dualflow.data.plant import Plant
from dualflow.model.subset import select
from scripts.accuracy.cases import Case, cases
from scripts.causal.granger import Granger

SEEDS, PUBLIC_DRAWS = 3, {"rivers_flood": 3, "it_web": 10}  # for each way to draw decoys
REMOVED = 0.2  # of the true edges


def run(folder: Path | None) -> pd.DataFrame:
    """Every figure; those on public data only if `folder` is given."""
    rows = []
    for name, group in pd.DataFrame(_simulated()).groupby("data", sort=False):
        total = group.sum(numeric_only=True)
        rows += [
            ("true edges supported", name, total["kept"] / total["true"]),
            ("decoys supported", name, total["fooled"] / total["decoys"]),
            ("removed edges found", name, total["found"] / total["removed"]),
            ("suggestions right", name, total["found"] / total["suggested"]),
            ("AUROC", name, group["auroc"].mean()),
            ("false 'reversed' alarms", name, group["alarm"].mean()),
            ("transposed graphs noticed", name, group["noticed"].mean()),
        ]
    for name in PUBLIC_DRAWS if folder else ():
        rows += public(cases(folder)[name])
    return pd.DataFrame(rows, columns=["measure", "data", "result"])


def public(case: Case) -> list[tuple]:
    """AUROC beside that of the best Granger variant, for each way to draw decoys and for both."""
    peer, figures = Granger(case), []
    for way, draw in (("per effect", with_decoys), ("anywhere", with_decoys_anywhere)):
        for seed in range(PUBLIC_DRAWS[case.name]):
            graph = draw(case.graph, seed)
            scores = peer.scores(graph)
            true = _true(case, scores.index.to_frame())
            figures.append(
                {"decoys": way, "ours": _auroc(case, check(replace(case, graph=graph)))}
                | {variant: roc_auc_score(true, scores[variant]) for variant in scores}
            )
    means = pd.DataFrame(figures).groupby("decoys", sort=False).mean()
    means.loc["both ways"], rows = means.mean(), []
    for way, mean in means.iterrows():
        peers = mean.drop("ours")
        rows.append((f"AUROC, decoys {way}", case.name, mean["ours"]))
        rows.append((f"AUROC, decoys {way}: Granger, {peers.idxmax()}", case.name, peers.max()))
    transposed = replace(case, graph=case.graph.T)
    return [
        *rows,
        ("false 'reversed' alarms", case.name, float(_alarm(check(case)))),
        ("transposed graphs noticed", case.name, float(_alarm(check(transposed)))),
    ]


def check(case: Case) -> pd.DataFrame:
    """`check_graph` reads a run's settings and not its weights, so nothing needs training."""
    config = load_config({"data": {"horizon": case.horizon}, "model": {"nfeat": case.nfeat}})
    model = read_problem(config, case.series, case.graph)[0].model
    return check_graph(model, select(model, read_for(model, case.series, others=True), "all", True))


def with_decoys(graph: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Two more causes, drawn at random, for each cause that a node has."""
    rng, matrix = np.random.default_rng([seed, 20]), (graph.to_numpy() != 0).astype(int)
    for effect, column in enumerate(matrix.T):
        others = np.setdiff1d(np.flatnonzero(column == 0), effect)
        column[rng.permutation(others)[: 2 * column.sum()]] = 1
    return pd.DataFrame(matrix, graph.index, graph.columns)


def with_decoys_anywhere(graph: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Two more edges, between any two nodes, for each edge."""
    rng, matrix = np.random.default_rng([seed, 20]), (graph.to_numpy() != 0).astype(int)
    free = np.flatnonzero((matrix == 0) & ~np.eye(len(matrix), dtype=bool))
    matrix.flat[rng.permutation(free)[: 2 * matrix.sum()]] = 1
    return pd.DataFrame(matrix, graph.index, graph.columns)


def network(seed: int, nodes: int = 30, rows: int = 2500) -> Case:
    """Unlike the plant: heavy tails, loops, curved ties, pure products, sensor noise and gaps."""
    rng = np.random.default_rng([seed, 21])
    shapes = [lambda u: u, np.tanh, np.abs, lambda u: 1.5 * np.cos(1.5 * u), np.sign]
    matrix, terms = np.zeros((nodes, nodes), int), []
    for effect in range(4, nodes):
        causes = rng.choice(np.delete(np.arange(nodes), effect), rng.integers(1, 4), replace=False)
        matrix[causes, effect] = 1
        parts = [(c, rng.integers(1, 8), shapes[rng.integers(len(shapes))]) for c in causes]
        if len(parts) > 1 and rng.random() < 0.3:
            pair = [(*parts.pop()[:2], np.tanh) for _ in range(2)]
            terms.append((effect, rng.choice([-1, 1]), pair))
        terms += [(effect, rng.uniform(0.25, 0.5) * rng.choice([-1, 1]), [p]) for p in parts]
    memory, x = rng.uniform(0.2, 0.8, nodes), 0.5 * rng.standard_t(4, (rows + 100, nodes))
    for t in range(8, len(x)):
        x[t] += memory * x[t - 1].clip(-6, 6)
        for effect, weight, factors in terms:
            x[t, effect] += weight * np.prod([f(x[t - lag, c]) for c, lag, f in factors])
    x += 0.1 * rng.standard_normal(x.shape)
    x[rng.random(x.shape) < 0.02] = np.nan
    names = [f"node_{i:02}" for i in range(nodes)]
    graph = pd.DataFrame(matrix, names, names)
    return Case("network", pd.DataFrame(x[100:], columns=names), graph, 8, 1)


def _simulated() -> Iterator[dict]:
    for seed in range(SEEDS):
        plant = Plant(seed)
        yield trial(Case("plant", plant.simulate(3600, seed), plant.graph, 8, 1), seed)
        yield trial(network(seed), seed)
        yield trial(cases(None, seed)["linear"], seed)


def trial(case: Case, seed: int) -> dict:
    """Counts from checking the graph with decoys, with edges removed, and transposed."""
    padded = check(replace(case, graph=with_decoys(case.graph, seed)))
    given = padded[padded["verdict"] != "missing"]
    true, supported = _true(case, given), given["verdict"] == "supported"
    removed = case.graph * (np.random.default_rng([seed, 22]).random(case.graph.shape) < REMOVED)
    thinned = check(replace(case, graph=case.graph - removed))
    right = _true(case, thinned[thinned["verdict"] == "missing"])
    return {
        "data": case.name,
        "true": true.sum(),
        "kept": supported[true].sum(),
        "decoys": (~true).sum(),
        "fooled": supported[~true].sum(),
        "removed": removed.to_numpy().sum(),
        "suggested": len(right),
        "found": right.sum(),
        "auroc": _auroc(case, padded),
        "alarm": _alarm(padded) or _alarm(thinned),
        "noticed": _alarm(check(replace(case, graph=case.graph.T))),
    }


def _true(case: Case, edges: pd.DataFrame) -> np.ndarray:
    return np.array([case.graph.at[e.cause, e.effect] != 0 for e in edges.itertuples()], bool)


def _auroc(case: Case, checked: pd.DataFrame) -> float:
    given = checked.query("verdict != 'missing'")
    return roc_auc_score(_true(case, given), given["score"].fillna(0))


def _alarm(checked: pd.DataFrame) -> bool:
    return any("reversed" in note for note in checked.attrs["notes"])
