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
from dualflow.stats.multiple_testing import benjamini_hochberg, require_rate
from dualflow.stats.search.score_tests import LEAST_GAIN, Evidence

VERDICTS = ("supported", "unsupported", "untested", "missing")
_CLEAR = 1e-4  # a p-value that chance gives no edge of a large graph, so its lag can be trusted
_MANY_MISSING = 10  # edges, from which their number itself tells something
_NAMED = 3  # edges in a sentence


def check_graph(model: Model, subset: Subset, fdr: float = 0.05) -> pd.DataFrame:
    """Return a row for each edge of the graph, and for each that it seems to lack.

    `score` pools the linear flow's test and the nonlinear one into an F statistic: about 1 where
    there is no tie. `lag` counts the rows from cause to effect. Of the edges called supported, and
    of those called missing, a share `fdr` is expected to be there by chance.
    """
    require_rate(fdr)
    task, edges = model.task, model.task.graph.edges
    rows, notes_on_rows = _rows_to_test(model, subset)
    size = len(task.nodes) + len(edges)
    sample = Sample.of(subset.table, rows, model.config.data, task.lags.window, size)
    evidence, searched = gather_evidence(task, sample)

    table = _verdicts(edges, evidence, searched, fdr)
    table.attrs["notes"] = [
        *_notes_on_counts(table, fdr),
        *_notes_on_direction(edges, evidence),
        *_notes_on_lags(model, table),
        *notes_on_rows,
        assumes(model),
    ]
    return table


def revised_graph(model: Model, checked: pd.DataFrame) -> pd.DataFrame:
    """Return the 0/1 matrix (row = cause) without the unsupported edges and with the missing ones.

    A missing edge that opposes a supported one is left out: an effect often helps to forecast a
    cause that is measured with noise, and only the user can tell that from feedback.
    """
    pairs = pd.MultiIndex.from_frame(checked[["cause", "effect"]])
    verdict = checked["verdict"]
    is_opposed = (verdict == "missing") & pairs.swaplevel().isin(pairs[verdict == "supported"])
    kept = checked[(verdict != "unsupported") & ~is_opposed]

    task = model.task
    names = pd.Index(list(dict.fromkeys((*task.graph.nodes, *task.targets, *kept["cause"]))))
    causes, effects = (names.get_indexer(pd.Index(kept[end])) for end in ("cause", "effect"))
    matrix = np.zeros((len(names), len(names)), np.int8)
    matrix[causes, effects] = 1
    return pd.DataFrame(matrix, names, names)


def _verdicts(
    edges: Collection[Pair], evidence: dict[Pair, Evidence], searched: int, fdr: float
) -> pd.DataFrame:
    """Return the table of `check_graph`. The missing edges were sought among `searched` pairs."""
    no_evidence = (np.nan,) * len(Evidence._fields)
    table = pd.DataFrame(
        [(*pair, *evidence.get(pair, no_evidence)) for pair in dict.fromkeys((*edges, *evidence))],
        columns=["cause", "effect", *Evidence._fields],
    ).astype({"score": float, "p_value": float, "gain": float, "lag": "Int64"})

    p_values = table["p_value"]
    is_given = table.index < len(edges)
    is_tested = is_given & p_values.notna()
    support_limit = benjamini_hochberg(p_values[is_tested].to_numpy(), is_tested.sum(), fdr)
    missing_limit = benjamini_hochberg(p_values[~is_given].to_numpy(), searched, fdr)
    is_supported = is_tested & (p_values <= support_limit)
    is_missing = ~is_given & (p_values <= missing_limit) & (table["gain"] >= LEAST_GAIN)

    table["verdict"] = np.select([is_supported, is_tested, is_given, is_missing], VERDICTS, "")
    table["lag"] = table["lag"].mask(table["verdict"] == "unsupported")
    table = table[is_given | is_missing].sort_values(["effect", "cause"], ignore_index=True)
    return table[["cause", "effect", "verdict", "score", "p_value", "lag"]]


def _rows_to_test(model: Model, subset: Subset) -> tuple[np.ndarray, list[str]]:
    """Return a mask of the rows to test on, and notes on them.

    A file that holds most of the rows that the run learned from is the run's own, and only those
    rows are read. Any other file is read whole.
    """
    if subset.parts is None:
        return subset.samples.rows, []
    seen = subset.parts <= Part.VAL
    starts, parts = np.array(model.provenance.seen.runs).T
    learned_from = np.diff(starts)[parts[:-1] <= Part.VAL].sum()
    if seen.sum() < learned_from / 2:
        note = "This is not the run's own data, so all of it was read."
        return subset.parts != Part.EXCLUDED, [note]

    notes = []
    if model.provenance.discovered and model.task.graph.edges:
        notes.append(
            "The graph was discovered on most of these rows, so their support is no fresh "
            "evidence. Check it on a later file."
        )
    if len(seen) > starts[-1]:
        notes.append(
            "Rows added since training were not read. To test them, give them as a new file."
        )
    return seen, notes


def _notes_on_counts(table: pd.DataFrame, fdr: float) -> list[str]:
    """Return sentences on how many edges got each verdict."""
    if table.empty:
        return ["The graph has no edges, and none seems missing."]
    supported, unsupported, untested, missing = (table[table["verdict"] == v] for v in VERDICTS)
    notes = []
    if tested := len(supported) + len(unsupported):
        edge = "tested edge" if len(untested) else "edge"
        if tested == 1:
            finding = f"{'supports' if len(supported) else 'does not support'} the one {edge}"
        elif len(unsupported):
            finding = f"supports {len(supported):,} of {tested:,} {edge}s"
        else:
            finding = f"supports all {tested:,} {edge}s"
        notes.append(f"The data {finding}, at a false-discovery rate of {100 * fdr:g}%.")
    if len(untested):
        named = listing(arrows(untested), _NAMED)
        notes.append(f"Untested, for too few readings or changes ({len(untested):,}): {named}.")
    if len(missing):
        named = listing(arrows(missing.sort_values("score", ascending=False)), _NAMED)
        notes.append(f"Likely missing ({len(missing):,}): {named}.")
    if len(missing) > max(len(supported), _MANY_MISSING):
        notes.append(
            "More edges seem missing than are supported. Unless the graph is transposed or only a "
            "sketch, that points to a common cause that is not in the table, such as a control "
            "program or the weather: such edges help a forecast, but need not be causes."
        )
    return notes


def _notes_on_direction(edges: Collection[Pair], evidence: dict[Pair, Evidence]) -> list[str]:
    """Return a warning if most edges act against their arrow, as in a transposed matrix."""
    clear_scores = {pair: test.score for pair, test in evidence.items() if test.p_value < _CLEAR}
    one_way = set(edges) - {edge[::-1] for edge in edges}
    along = against = 0
    for edge in one_way:
        if edge in clear_scores and evidence[edge].lag == 0:
            continue  # a tie within one row shows no direction
        lead = clear_scores.get(edge, 0) - clear_scores.get(edge[::-1], 0)
        along += bool(lead > 0)
        against += bool(lead < 0)
    if against <= 2 * along + 1:  # a few such edges are usual, where a cause's sensor is noisy
        return []
    return [
        f"The reversed graph fits better: {against:,} edges act against their arrow and "
        f"{along:,} along it. If the file is transposed, change data.graph_rows and train again."
    ]


def _notes_on_lags(model: Model, table: pd.DataFrame) -> list[str]:
    """Return notes on edges that are too slow for the model's window, or too fast to direct."""
    clear = table[(table["verdict"] == "supported") & (table["p_value"] < _CLEAR)]
    clear = clear.sort_values(["lag", "score"], ascending=False)
    window = model.task.lags.window
    window_needed = clear["lag"] + (model.task.horizon == 0)  # there, lag 0 takes a row too

    notes = []
    if len(slow := clear[window_needed > window]):
        named = (
            f"{edge} ({lag} rows)" for edge, lag in zip(arrows(slow), slow["lag"], strict=True)
        )
        notes.append(
            f"Acting at a longer lag than model.nfeat = {window} covers: {listing(named, _NAMED)}. "
            f"Set model.nfeat to {window_needed.max()} or more."
        )
    if len(instant := clear[clear["lag"] == 0]):
        notes.append(
            "Acting within one row, so the data shows the tie but not its direction: "
            f"{listing(arrows(instant), _NAMED)}."
        )
    return notes
