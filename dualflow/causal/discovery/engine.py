"""A sparse causal graph from a table alone.

Each column's lagged causes are screened and tested, effects within one row are added and directed
where the data allows, and every pair gets a score by which it can be ranked.
"""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from dualflow.causal.discovery.granger import SHORT_WINDOW, PairTests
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
from dualflow.stats.multiple_testing import require_rate
from dualflow.stats.search.score_tests import DISMISSED
from dualflow.stats.search.screening import ROUNDS, Search, search_inputs
from dualflow.stats.search.spline_fit import Response

_USUAL_WINDOW = 8  # the lags that are also tested as a whole: the forecaster's shortest window
_EDGE_COLUMNS: dict[str, Any] = {
    "cause": "str",
    "effect": "str",
    "lag": "Int64",
    "score": float,
    "p_value": float,
    "directed": bool,
    "given": bool,
}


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
    """Return the graph that the mask `rows` of a table supports. No other row is read.

    `given` (cause, effect) pairs are kept whatever the data says, and `forbidden` ones never
    appear. Names are spelled as in the table. With `progress`, long work shows a bar.
    """
    require_rate(fdr)
    within_limit(table.frame.shape[1], "nodes", table.source)
    _require_agreement(given, forbidden, config.data.known)
    window = config.model.nfeat if isinstance(config.model.nfeat, int) else _USUAL_WINDOW
    sample = Sample.of(table, rows, config.data, window, table.frame.shape[1] + len(given))

    # Each of these masks has a row per cause and a column per effect.
    is_given = sample.mask(given)
    allowed = ~sample.mask(forbidden) & sample.columns.usable[:, None]
    allowed &= ~np.isin(np.array(sample.names, object), list(config.data.known))
    np.fill_diagonal(allowed, False)
    allowed_within_row = allowed & (is_given | ~is_given.T)  # never against a given arrow

    searches = {}
    for effect, its_rows in sample.rows.items():
        given_causes = np.flatnonzero(is_given[:, effect] & allowed[:, effect]).tolist()
        searches[effect] = Search(Response(effect, its_rows), allowed[:, effect], given_causes)

    steps = (ROUNDS + 3) * len(searches)  # screening's, then one to test and one to rank
    style = "{l_bar}{bar}| {elapsed}<{remaining}"
    with progress_bar("Discovering", progress, total=steps, bar_format=style, delay=2) as bar:
        search_inputs(sample.columns, list(searches.values()), False, bar.update)
        structure = Structure(sample, searches, allowed, allowed_within_row, fdr, bar.update)
        pair_tests = PairTests(sample.columns)
        strengths = np.zeros(allowed.shape, np.float32)
        for effect, search in searches.items():
            strengths[:, effect] = _strengths(structure, search, pair_tests) * allowed[:, effect]
            bar.update()

    # Edges score above 1 and all other pairs below, each in the order of their strengths.
    is_edge = is_given.copy()
    for pair in structure.edges:
        is_edge[pair] = True
    scores = np.where(is_edge, 1 + strengths, strengths / (1 + strengths))

    edges = _edge_list(structure, is_edge, is_given, scores)
    notes = summarise(edges, sample, fdr)
    edges.attrs["notes"] = list(notes)
    pairs = sorted(zip(edges["cause"], edges["effect"], strict=True))
    graph = CausalGraph(tuple(table.frame.columns), tuple(pairs))
    return Discovery(edges, _every_pair(sample.names, scores), notes, graph)


def _require_agreement(
    given: Collection[Pair], forbidden: Collection[Pair], known: Collection[str]
) -> None:
    """Refuse a given edge that is also forbidden, or that ends at a column known ahead."""
    if both := sorted(set(given).intersection(forbidden)):
        arrows = listing(f"{cause} → {effect}" for cause, effect in both)
        raise DualFlowError(f"Both given and forbidden: {arrows}. Take each off one of the lists.")
    for cause, effect in sorted(given):
        if effect in known:
            raise DualFlowError(
                f"The graph has {cause} → {effect}, but a column in data.known has no "
                "causes. Take the edge out of the graph, or the column out of data.known."
            )


def _strengths(structure: Structure, search: Search, pair_tests: PairTests) -> np.ndarray:
    """Return how strongly each column seems to cause the search's effect, for ranking all pairs.

    It is the geometric mean of three linear tests and the nonlinear one, since a direct cause
    stands out whatever else is held fixed. An effect that seems to follow everything is discounted
    by its mean over all columns, as in CLR (Faith and others, 2007).
    """
    effect, count = search.response.column, len(search.offered)
    same_row = {*structure.present[effect], *(a for a, b in structure.undirected if b == effect)}
    linear = pair_tests.likelihood_ratios(search, sorted(same_row))
    nonlinear = np.zeros(count)
    for cause in {*structure.tests[effect], *same_row}:
        if evidence := structure.evidence.get((cause, effect)):
            nonlinear[cause] = -2 * np.log(evidence.p_value + 1e-300) / SHORT_WINDOW

    ratios = np.vstack([linear, nonlinear])
    usual = 1 + linear[1].sum() / max(1, count - 1)
    return ((1 + ratios).prod(0) / usual) ** (1 / len(ratios))


def _edge_list(
    structure: Structure, is_edge: np.ndarray, is_given: np.ndarray, scores: np.ndarray
) -> pd.DataFrame:
    """Return `Discovery.edges`. The three matrices have a row per cause."""
    names, rows = structure.sample.names, []
    for cause, effect in np.argwhere(is_edge).tolist():
        pair = cause, effect
        lag, p_value = None, np.nan
        if evidence := structure.evidence.get(pair):
            p_value = evidence.p_value
            if pair in structure.edges or p_value <= DISMISSED:
                lag = evidence.lag
        given = is_given[pair]
        directed = given or pair not in structure.undirected
        rows.append((names[cause], names[effect], lag, scores[pair], p_value, directed, given))
    edges = pd.DataFrame(rows, columns=list(_EDGE_COLUMNS)).astype(_EDGE_COLUMNS)
    return edges.sort_values("score", ascending=False, kind="stable", ignore_index=True)


def _every_pair(names: list[str], scores: np.ndarray) -> pd.DataFrame:
    """Return `Discovery.scores`: a row for each entry of the matrix but the diagonal."""
    is_pair = ~np.eye(len(names), dtype=bool)
    labels = pd.Index(names)
    causes, effects = (pd.Categorical.from_codes(ends, labels) for ends in np.nonzero(is_pair))
    return pd.DataFrame({"cause": causes, "effect": effects, "score": scores[is_pair]})
