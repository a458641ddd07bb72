"""A sparse causal graph from a table alone."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from dualflow.causal.discovery.granger import SHORT, PairTests
from dualflow.causal.discovery.result import Discovery
from dualflow.causal.discovery.sample import Pair, Sample
from dualflow.causal.discovery.structure import Structure
from dualflow.causal.discovery.summary import summarise
from dualflow.config import Config
from dualflow.data.graph import CausalGraph
from dualflow.data.size_limits import within_limit
from dualflow.data.table import Table
from dualflow.errors import DualFlowError, listing
from dualflow.progress import progress_bar
from dualflow.stats.search.score_tests import DISMISSED, require_rate
from dualflow.stats.search.screening import ROUNDS, Search, search_inputs
from dualflow.stats.search.spline_fit import Response

WINDOW = 8  # the lags that are also tested as a whole, unless the model's window is given


def discover_graph(
    table: Table,
    rows: np.ndarray,
    config: Config,
    *,
    given: Collection[Pair] = (),
    forbidden: Collection[Pair] = (),
    fdr: float = 0.05,
    progress: bool = False,
) -> Discovery:
    """The graph that the mask `rows` of a table, as it was read, supports. No other row is read.

    `given` (cause, effect) pairs are kept whatever the data says, and `forbidden` ones never
    appear. Names are spelled as in the table. With `progress`, long work shows a bar.
    """
    require_rate(fdr)
    within_limit(table.frame.shape[1], "nodes", table.source)
    known = config.data.known
    _require_agreement(given, forbidden, known)
    window = config.model.nfeat if isinstance(config.model.nfeat, int) else WINDOW
    sample = Sample.of(table, rows, config.data, window, table.frame.shape[1] + len(given))
    names, columns = np.array(sample.names, object), sample.columns
    kept, allowed = sample.mask(given), ~sample.mask(forbidden)
    allowed &= columns.usable[:, None] & ~np.isin(names, list(known))
    np.fill_diagonal(allowed, False)
    searches = {
        at: Search(
            Response(at, where),
            allowed[:, at],
            np.flatnonzero(kept[:, at] & allowed[:, at]).tolist(),
        )
        for at, where in sample.rows.items()
    }
    steps = (ROUNDS + 3) * len(searches)
    style = "{l_bar}{bar}| {elapsed}<{remaining}"
    with progress_bar("Discovering", progress, total=steps, bar_format=style, delay=2) as bar:
        search_inputs(columns, list(searches.values()), False, bar.update)
        instant = allowed & (kept | ~kept.T)
        structure = Structure(sample, searches, allowed, instant, fdr, bar.update)
        chosen = kept.copy()
        for pair in structure.edges:
            chosen[pair] = True
        scores, tests = np.zeros(chosen.shape, np.float32), PairTests(columns)
        for effect, search in searches.items():
            scores[:, effect] = _strengths(structure, search, tests) * allowed[:, effect]
            bar.update()
    scores = np.where(chosen, 1 + scores, scores / (1 + scores))

    edges = _edge_list(names, structure, chosen, kept, scores)
    others, labels = ~np.eye(len(names), dtype=bool), pd.Index(sample.names)
    causes, effects = (pd.Categorical.from_codes(ends, labels) for ends in np.nonzero(others))
    ranking = {"cause": causes, "effect": effects, "score": scores[others]}
    pairs = sorted(zip(edges["cause"], edges["effect"], strict=True))
    notes = summarise(edges, sample, fdr)
    edges.attrs["notes"] = list(notes)
    graph = CausalGraph(tuple(table.frame.columns), tuple(pairs))
    return Discovery(edges, pd.DataFrame(ranking), notes, graph)


def _require_agreement(
    given: Collection[Pair], forbidden: Collection[Pair], known: Collection[str]
) -> None:
    if both := sorted(set(given).intersection(forbidden)):
        arrows = listing(f"{cause} → {effect}" for cause, effect in both)
        raise DualFlowError(f"Both given and forbidden: {arrows}. Take each off one of the lists.")
    if caused := sorted(pair for pair in given if pair[1] in known):
        raise DualFlowError(
            f"The graph has {caused[0][0]} → {caused[0][1]}, but a column in data.known has no "
            "causes. Take the edge out of the graph, or the column out of data.known."
        )


def _strengths(structure: Structure, search: Search, tests: PairTests) -> np.ndarray:
    """(columns,) the geometric mean of four tests of each as a cause, against the effect's usual.

    A direct cause stands out whatever else is held fixed. Dividing by the effect's mean (as in
    CLR; Faith and others, 2007) discounts an effect that seems to follow everything.
    """
    effect = search.response.column
    tied = [*structure.present[effect], *(a for a, b in structure.undirected if b == effect)]
    ratios = np.vstack([tests(search, sorted(set(tied))), np.zeros(len(search.untried))])
    for cause in {*structure.tests[effect], *tied}:
        if found := structure.evidence.get((cause, effect)):
            ratios[-1, cause] = -2 * np.log(found.p_value + 1e-300) / SHORT
    usual = 1 + ratios[1].sum() / max(1, len(search.untried) - 1)
    return ((1 + ratios).prod(0) / usual) ** (1 / len(ratios))


def _edge_list(
    names: np.ndarray,
    structure: Structure,
    chosen: np.ndarray,
    kept: np.ndarray,
    scores: np.ndarray,
) -> pd.DataFrame:
    lines = []
    for cause, effect in np.argwhere(chosen).tolist():
        found = structure.evidence.get(pair := (cause, effect))
        p_value = found.p_value if found else np.nan
        lag = found.lag if found and (pair in structure.edges or p_value <= DISMISSED) else None
        directed = kept[pair] or pair not in structure.undirected
        lines.append((*names[list(pair)], lag, scores[pair], p_value, directed, kept[pair]))
    kinds: dict[str, Any] = {
        "cause": "str",
        "effect": "str",
        "lag": "Int64",
        "score": float,
        "p_value": float,
    }
    kinds |= {"directed": bool, "given": bool}
    edges = pd.DataFrame(lines, columns=list(kinds)).astype(kinds)
    return edges.sort_values("score", ascending=False, kind="stable", ignore_index=True)
