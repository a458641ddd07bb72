"""Does the data support the graph? A verdict on each edge, and the edges that seem to be missing.

A run's test rows are never read, so a graph revised by these verdicts can be judged on them.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd

from dualflow.causal.assumptions import assumes
from dualflow.causal.discovery.edge_tests import gather_evidence
from dualflow.causal.discovery.sample import Pair, Sample
from dualflow.causal.discovery.summary import arrows
from dualflow.data.splits import Part
from dualflow.errors import listing
from dualflow.model.model import Model
from dualflow.model.subset import Subset
from dualflow.stats.search.score_tests import (
    LEAST_GAIN,
    Evidence,
    benjamini_hochberg,
    require_rate,
)

VERDICTS = ("supported", "unsupported", "untested", "missing")
CLEAR = 1e-4  # the p-value below which an edge's direction and lag are trusted
MANY = 10  # missing edges, from which their number itself tells something


def check_graph(model: Model, subset: Subset, fdr: float = 0.05) -> pd.DataFrame:
    """A row for each edge of the graph, and for each that it seems to lack.

    `score` pools the linear flow's test and the nonlinear one into an F statistic: about 1 where
    there is no tie. `lag` counts the rows from cause to effect. Of the edges called supported, and
    of those called missing, a share `fdr` is expected to be there by chance.
    """
    require_rate(fdr)
    edges = model.task.graph.edges
    rows, which = _rows(model, subset)
    size = len(model.task.nodes) + len(edges)
    sample = Sample.of(subset.table, rows, model.config.data, model.task.lags.window, size)
    found, searched = gather_evidence(model, sample)
    table = pd.DataFrame(
        [(*pair, *found.get(pair, (np.nan,) * 4)) for pair in dict.fromkeys((*edges, *found))],
        columns=["cause", "effect", *Evidence._fields],
    ).astype({"score": float, "p_value": float, "gain": float, "lag": "Int64"})
    given, p_values = table.index < len(edges), table["p_value"]
    tested = given & p_values.notna()
    supported = p_values <= benjamini_hochberg(p_values[tested].to_numpy(), tested.sum(), fdr)
    missing = ~given & (p_values <= benjamini_hochberg(p_values[~given].to_numpy(), searched, fdr))
    missing &= table["gain"] >= LEAST_GAIN
    table["verdict"] = np.select([tested & supported, tested, given, missing], VERDICTS, "")
    table["lag"] = table["lag"].mask(table["verdict"] == "unsupported")
    table = table[given | missing].sort_values(["effect", "cause"], ignore_index=True)
    table = table[["cause", "effect", "verdict", "score", "p_value", "lag"]]
    table.attrs["notes"] = [
        *_counts(table, fdr),
        *_reversal(edges, found),
        *_lags(model, table),
        *which,
        assumes(model),
    ]
    return table


def revised_graph(model: Model, checked: pd.DataFrame) -> pd.DataFrame:
    """The 0/1 matrix (row = cause) without the unsupported edges and with the missing ones.

    A missing edge that opposes a supported one is left out: an effect often helps to forecast a
    cause that is measured with noise, and only the user can tell that from feedback.
    """
    pairs, verdict = pd.MultiIndex.from_frame(checked[["cause", "effect"]]), checked["verdict"]
    opposed = (verdict == "missing") & pairs.swaplevel().isin(pairs[verdict == "supported"])
    kept, task = checked[(verdict != "unsupported") & ~opposed], model.task
    names = pd.Index(list(dict.fromkeys((*task.graph.nodes, *task.targets, *kept["cause"]))))
    matrix = np.zeros((len(names),) * 2, np.int8)
    matrix[tuple(names.get_indexer(pd.Index(kept[end])) for end in ("cause", "effect"))] = 1
    return pd.DataFrame(matrix, names, names)


def _rows(model: Model, subset: Subset) -> tuple[np.ndarray, list[str]]:
    """A mask of the rows to test on, and a note on them.

    A file that holds most of the rows that the run learned from is its own, with its test rows.
    """
    if subset.parts is None:
        return subset.samples.rows, []
    seen = subset.parts <= Part.VAL
    starts, parts = np.array(model.provenance.seen.runs).T
    if 2 * seen.sum() < np.diff(starts)[parts[:-1] <= Part.VAL].sum():
        return subset.parts != Part.EXCLUDED, [
            "This is not the run's own data, so all of it was read."
        ]
    notes = {
        "The graph was discovered on most of these rows, so their support is no fresh evidence. "
        "Check it on a later file.": model.provenance.discovered and bool(model.task.graph.edges),
        "Rows added since training were not read. To test them, give them as a new file.": (
            len(seen) > starts[-1]
        ),
    }
    return seen, [note for note, holds in notes.items() if holds]


def _counts(table: pd.DataFrame, fdr: float) -> list[str]:
    supported, unsupported, untested, missing = (sum(table["verdict"] == v) for v in VERDICTS)
    tested, notes = supported + unsupported, []
    if tested:
        share = f"{supported:,} of {tested:,}" if unsupported else f"all {tested:,}"
        edges = f"{'tested ' if untested else ''}edge"
        share = f"{share} {edges}s" if tested > 1 else f"the one {edges}"
        verb = "supports" if supported or tested > 1 else "does not support"
        notes.append(f"The data {verb} {share}, at a false-discovery rate of {100 * fdr:g}%.")
    if table.empty:
        notes.append("The graph has no edges, and none seems missing.")
    if untested:
        named = listing(arrows(table[table["verdict"] == "untested"]), 3)
        notes.append(f"Untested, for too few readings or changes ({untested:,}): {named}.")
    if missing:
        best = table[table["verdict"] == "missing"].sort_values("score", ascending=False)
        notes.append(f"Likely missing ({missing:,}): {listing(arrows(best), 3)}.")
    if missing > max(supported, MANY):
        notes.append(
            "More edges seem missing than are supported. Unless the graph is transposed or only a "
            "sketch, that points to a common cause that is not in the table, such as a control "
            "program or the weather: such edges help a forecast, but need not be causes."
        )
    return notes


def _reversal(edges: Collection[Pair], found: dict[Pair, Evidence]) -> list[str]:
    """A warning if most of the one-way edges that show a direction show the opposite one."""
    clear = {pair: e.score for pair, e in found.items() if e.p_value < CLEAR}
    one_way = set(edges) - {edge[::-1] for edge in edges}
    delayed = [edge for edge in one_way if edge not in clear or found[edge].lag]
    lead = np.array([clear.get(edge, 0) - clear.get(edge[::-1], 0) for edge in delayed])
    along, against = np.sum(lead > 0), np.sum(lead < 0)
    if against <= 2 * along + 1:
        return []
    return [
        f"The reversed graph fits better: {against:,} edges act against their arrow and "
        f"{along:,} along it. If the file is transposed, change data.graph_rows and train again."
    ]


def _lags(model: Model, table: pd.DataFrame) -> list[str]:
    """Notes on the edges that act too slowly for the model's window, or too fast for the data."""
    nfeat, present = model.task.lags.window, model.config.data.horizon == 0
    real = table[(table["verdict"] == "supported") & (table["p_value"] < CLEAR)]
    real, notes = real.sort_values(["lag", "score"], ascending=False), []
    if len(late := real[real["lag"] + present > nfeat]):
        named = (
            f"{edge} ({lag} rows)" for edge, lag in zip(arrows(late), late["lag"], strict=True)
        )
        notes.append(
            f"Acting at a longer lag than model.nfeat = {nfeat} covers: {listing(named, 3)}. "
            f"Set model.nfeat to {late['lag'].max() + present} or more."
        )
    if len(instant := real[real["lag"] == 0]):
        notes.append(
            "Acting within one row, so the data shows the tie but not its direction: "
            f"{listing(arrows(instant), 3)}."
        )
    return notes
