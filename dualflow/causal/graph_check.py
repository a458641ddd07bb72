"""Does the data support the graph? A verdict on each edge, and the edges that seem to be missing.

Test rows are never read, so a graph that is revised by these verdicts can be judged on them.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd

from dualflow.causal.attention import ASSUMES
from dualflow.causal.probes import Columns
from dualflow.causal.refit import Evidence, Refit
from dualflow.data.layout import neighbours, reach
from dualflow.data.splits import Part
from dualflow.errors import DualFlowError, listing
from dualflow.training.model import Model
from dualflow.training.subset import Subset

VERDICTS = ("supported", "unsupported", "untested", "missing")
FEWEST_ROWS, MOST_ROWS = 30, 8192  # per effect
SEARCHES, SHORTLIST = 2, 4  # rounds of looking for missing causes, and how many each may bring
ECHO = 5.0  # what `Columns.echoes` must reach for a column to be tried
LEAST_GAIN = 0.01  # the share of the squared error that a missing cause must remove

Pair = tuple[str, str]


def check_graph(model: Model, subset: Subset, fdr: float = 0.05) -> pd.DataFrame:
    """A row for each edge of the graph, and for each that it seems to lack.

    `score` is −log10 of `p_value`, and `lag` counts the rows from cause to effect. Of the edges
    called supported, and of those called missing, a share `fdr` is expected to be there by chance.
    """
    if not 0 < fdr < 1:
        raise DualFlowError(f"The false-discovery rate is {fdr}. Give one between 0 and 1.")
    edges = model.layout.graph.edges
    found, searched = _gather(model, subset)
    table = pd.DataFrame(
        [(*pair, *found.get(pair, (np.nan,) * 3)) for pair in dict.fromkeys((*edges, *found))],
        columns=["cause", "effect", *Evidence._fields],
    ).astype({"p_value": float, "gain": float, "lag": "Int64"})
    given, p_values = table.index < len(edges), table["p_value"]
    tested = given & p_values.notna()
    supported = p_values <= _threshold(p_values[tested], tested.sum(), fdr)
    missing = ~given & (p_values <= _threshold(p_values[~given], searched, fdr))
    missing &= table["gain"] >= LEAST_GAIN
    table["verdict"] = np.select([tested & supported, tested, given, missing], VERDICTS, "")
    table["score"] = np.log10(1 / p_values)
    table = table[given | missing].sort_values(["effect", "cause"], ignore_index=True)
    table = table[["cause", "effect", "verdict", "score", "p_value", "lag"]]
    table.attrs["notes"] = [
        *_counts(table, fdr),
        *_reversal(edges, found),
        *_long_lags(model, table),
        ASSUMES,
    ]
    return table


def revised_graph(model: Model, checked: pd.DataFrame) -> pd.DataFrame:
    """The 0/1 matrix (row = cause) without the unsupported edges and with the missing ones."""
    kept, layout = checked[checked["verdict"] != "unsupported"], model.layout
    names = pd.Index(list(dict.fromkeys((*layout.graph.nodes, *layout.targets, *kept["cause"]))))
    matrix = np.zeros((len(names),) * 2, np.int8)
    matrix[
        names.get_indexer(pd.Index(kept["cause"])), names.get_indexer(pd.Index(kept["effect"]))
    ] = 1
    return pd.DataFrame(matrix, names, names)


def _gather(model: Model, subset: Subset) -> tuple[dict[Pair, Evidence], int]:
    """Evidence on the edges and on the likeliest other pairs, and how many pairs were searched."""
    config, layout, first = model.config, model.layout, subset.samples.series.first.numpy()
    names = sorted(subset.table.frame.columns)
    used = subset.samples.rows if subset.parts is None else subset.parts <= Part.VAL
    longest = min(max(32, 2 * config.model.nfeat), max(2, used.sum() // 10))
    lags = np.arange(min(1, config.data.horizon), longest + 1)
    columns = Columns.of(subset.table.frame[names], used, first, config.data.max_gap, lags)
    place = {name: at for at, name in enumerate(names)}
    usable = columns.moves & columns.dense
    offered = usable & ~np.isin(names, layout.targets if layout.soft else ())
    effects = neighbours(layout.graph.edges)
    causes = neighbours((effect, cause) for cause, effect in layout.graph.edges)

    def among(chosen: Collection[str], mask: np.ndarray) -> list[int]:
        return sorted(place[name] for name in chosen if name in place and mask[place[name]])

    history = min(4, config.model.nfeat - (layout.soft and config.data.horizon == 0))
    order = np.random.default_rng(0).permutation(np.flatnonzero(used))
    order = order[order - first[order] >= history]
    rows = {at: _rows(columns, at, order) for at in among(layout.nodes, columns.moves)}
    rows = {at: chosen for at, chosen in rows.items() if len(chosen) >= FEWEST_ROWS}
    given = {at: among(causes[names[at]], usable) for at in rows}
    # An effect's own effects are always tried, which shows whether the graph is the wrong way round.
    extra = {at: among(effects[names[at]] - causes[names[at]], offered) for at in rows}

    found: dict[int, dict[int, Evidence]] = {}
    tried = {at: {at, *given[at], *extra[at]} for at in rows}
    waiting = list(rows)
    for search in range(SEARCHES + 1):
        left = []
        for at in waiting:
            downstream = set(among(reach([names[at]], effects) - causes[names[at]], usable))
            fit = Refit(columns, at, given[at] + extra[at], rows[at], downstream)
            ranked = fit.used()[::-1]
            extra[at] = [cause for cause in ranked if cause in extra[at]]
            idle = [cause for cause in given[at] if cause not in ranked]
            found[at] = fit.test([*extra[at], *idle, *(c for c in ranked if c in given[at])])
            left.append((rows[at], fit.errors()))
        if search == SEARCHES or not waiting:
            break
        again = []
        for at, echo in zip(waiting, columns.echoes(np.flatnonzero(offered), left), strict=True):
            echo[list(tried[at])] = 0
            best = np.argsort(-echo, kind="stable")[:SHORTLIST]
            if new := best[echo[best] > ECHO].tolist():
                extra[at] += new
                tried[at].update(new)
                again.append(at)
        waiting = again
    evidence = {(names[c], names[e]): found[e][c] for e in found for c in found[e]}
    return evidence, sum(offered.sum() - offered[[at, *given[at]]].sum() for at in rows)


def _rows(columns: Columns, effect: int, order: np.ndarray) -> np.ndarray:
    """The rows to test an effect on: the first in `order`, and all those where it seldom moves."""
    read, values = columns.read[effect], columns.values[effect]
    rows = order[read[order]]
    if (unbroken := read[rows - 1]).mean() > 0.7 if len(rows) else False:
        rows = rows[unbroken]
    moved = rows[values[rows] != values[rows - 1]]
    return np.union1d(rows[:MOST_ROWS], moved if len(moved) < MOST_ROWS / 2 else moved[:0])


def _threshold(p_values: pd.Series, tests: int, fdr: float) -> float:
    """The Benjamini-Hochberg limit for the smallest `p_values` of so many `tests`."""
    ordered = np.sort(p_values)
    return ordered[ordered * tests <= fdr * np.arange(1, len(ordered) + 1)].max(initial=0)


def _counts(table: pd.DataFrame, fdr: float) -> list[str]:
    supported, unsupported, untested, missing = (sum(table["verdict"] == v) for v in VERDICTS)
    notes = [
        f"The data supports {supported:,} of {len(table) - missing:,} edges and does not support "
        f"{unsupported:,}, at a false-discovery rate of {100 * fdr:g}%."
    ]
    if untested:
        notes.append(f"Untested, as a column is flat, sparse or absent: {untested:,}.")
    if missing:
        best = table[table["verdict"] == "missing"].sort_values("score", ascending=False)
        notes.append(f"Likely missing ({missing:,}): {listing(_arrows(best), 3)}.")
    return notes


def _reversal(edges: Collection[Pair], found: dict[Pair, Evidence]) -> list[str]:
    """A warning if most of the one-way edges that show a direction show the opposite one."""
    forward = backward = 0
    for cause, effect in set(edges) - {edge[::-1] for edge in edges}:
        there, back = (
            found[p].p_value if p in found else 1 for p in [(cause, effect), (effect, cause)]
        )
        forward += there < min(1e-3, back)
        backward += back < min(1e-3, there)
    if backward <= 2 * forward + 1:
        return []
    return [
        f"The reversed graph fits better: {backward:,} edges act against their arrow and "
        f"{forward:,} along it. If the file is transposed, change data.graph_rows and train again."
    ]


def _long_lags(model: Model, table: pd.DataFrame) -> list[str]:
    nfeat, present = model.config.model.nfeat, model.config.data.horizon == 0
    late = table[(table["verdict"] == "supported") & (table["lag"] + present > nfeat)]
    if late.empty:
        return []
    late = late.sort_values("lag", ascending=False, kind="stable")
    named = (f"{arrow} ({lag} rows)" for arrow, lag in zip(_arrows(late), late["lag"], strict=True))
    return [
        f"Acting at a longer lag than model.nfeat = {nfeat} covers: {listing(named, 3)}. "
        f"Set model.nfeat to {late['lag'].max() + present} or more."
    ]


def _arrows(table: pd.DataFrame) -> list[str]:
    return [f"{row.cause} → {row.effect}" for row in table.itertuples()]
