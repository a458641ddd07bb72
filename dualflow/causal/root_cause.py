"""Whose own mechanism broke, and when?

A node's score is the peak of its own abnormality in the period. Once that is abnormal, it is
raised for every node downstream, the more if that one is disturbed too: a cause always has more
of the graph below it than its followers do.
"""

import numpy as np
import pandas as pd

from dualflow.causal.abnormality import abnormality
from dualflow.data.names import match_name
from dualflow.data.table import Table
from dualflow.data.task import neighbours, reach
from dualflow.errors import DualFlowError, listing
from dualflow.model.model import Model

ASSUMES = (
    "This assumes that the graph is right, that there is no hidden common cause, and that the "
    "training rows were normal."
)
ABNORMAL = 2.0  # times the edge of normal behaviour
STIRRING = 1.5  # where the rise that leads to an abnormal value begins
BRIEF, GROWTH = 64, 0.08  # beyond this many rows, chance peaks grow like this power of the length
CONTEXT = 256  # rows before the period, which show what was already unusual
QUIET_FOLLOWER = 0.5  # what a node downstream counts for, before the log of its abnormality
CHARTED = 5


def root_cause(
    model: Model, table: Table, start: object = None, end: object = None, symptom: str | None = None
) -> pd.DataFrame:
    """`rank`, `node`, `score` and `onset` of every candidate, the likeliest first.

    A score above `ABNORMAL` marks a suspect, and only suspects have an onset. `attrs["evidence"]`
    holds the own abnormality of the first few nodes in each row of the period.
    """
    names, edges = list(model.task.nodes), model.task.graph.edges
    causes, effects = neighbours(edge[::-1] for edge in edges), neighbours(edges)
    candidates = names
    if symptom is not None:
        symptom = match_name(symptom, names, "--symptom")
        candidates = sorted({symptom} | reach([symptom], causes))
    rows, unseen = _period(model, table, start, end)
    total, own = _evidence(model, table, rows, unseen)

    below = {name: sorted(reach([name], effects) - {name}) for name in candidates}
    peak, weight = own.max()[candidates], np.log(total.max().clip(lower=1)) + QUIET_FOLLOWER
    score = peak.copy()
    for name in peak.index[peak > ABNORMAL]:
        score[name] *= 1 + weight[below[name]].clip(upper=np.log(peak[name] / ABNORMAL)).sum()
    order = sorted(candidates, key=lambda name: (-score[name], -len(below[name])))
    onsets = own.index[[_onset(own[name].to_numpy()) for name in order]]
    ranking = pd.DataFrame({"node": order, "score": score[order].to_numpy(), "onset": onsets})
    if pd.api.types.is_integer_dtype(onsets):
        ranking["onset"] = ranking["onset"].astype("Int64")
    ranking["onset"] = ranking["onset"].where(ranking["score"] > ABNORMAL)
    ranking.insert(0, "rank", range(1, len(order) + 1))

    notes = [_verdict(ranking, own.index, symptom)]
    if unchecked := [name for name in order if name in unseen]:
        notes.append(
            "Without readings here or in training, so not checked; a fault in one shows in its "
            f"effects: {listing(unchecked)}."
        )
    if len(table.frame) <= 2 * model.task.lags.window:
        notes.append(
            "The file is short, so only large faults show. Include "
            f"{2 * model.task.lags.window} rows from before the incident if you can."
        )
    ranking.attrs.update(notes=[*notes, ASSUMES], evidence=own[order[:CHARTED]])
    return ranking


def _period(model: Model, table: Table, start: object, end: object) -> tuple[np.ndarray, set[str]]:
    """The rows asked about, and the nodes that cannot be judged in them."""
    index, nodes = table.frame.index, model.task.nodes
    rows = np.flatnonzero(table.rows_between(start, end, "--from and --to"))
    read = table.frame.notna().iloc[rows].any()
    trained = ~np.isnan(model.scaling.mean)
    unseen = {name for name, ok in zip(nodes, trained, strict=True) if not (ok and read.get(name))}
    if len(unseen) == len(nodes):
        raise DualFlowError(
            f"{table.source} runs from {index.min()} to {index.max()}, and has no readings of the "
            f"run's tags ({listing(nodes, 3)}) in the period asked about. Change --from and --to, "
            "or give another file with --series."
        )
    return rows, unseen


def _evidence(model: Model, table: Table, rows: np.ndarray, unseen: set[str]) -> list[pd.DataFrame]:
    """Total and own abnormality by time and node, toned down where it was there beforehand."""
    span = range(max(0, rows[0] - CONTEXT), rows[-1] + 1)
    values = abnormality(model, table, span, unseen)
    if context := rows[0] - span.start:
        before = np.median(values[..., :context], 2, keepdims=True)
    else:  # what is abnormal throughout stays so, but yields to what changes
        before = np.quantile(values, 0.1, 2, keepdims=True) / ABNORMAL
    values /= np.sqrt(before.clip(1)) * max(1, len(rows) / BRIEF) ** GROWTH
    index, names = table.frame.index[rows], list(model.task.nodes)
    return [pd.DataFrame(part[:, rows - span.start].T, index, names, float) for part in values]


def _onset(own: np.ndarray) -> int:
    """Where the first rise begins that comes anywhere near the peak."""
    reached = int((own >= max(ABNORMAL, own.max() / 4)).argmax())
    return int(np.flatnonzero(own[:reached] < STIRRING).max(initial=-1)) + 1


def _verdict(ranking: pd.DataFrame, times: pd.Index, symptom: str | None) -> str:
    where = f"from {times.min()} to {times.max()}"
    if symptom is not None:
        where = f"at or upstream of {symptom} {where}"
    suspects = [
        f"{row.node} (score {row.score:,.1f}, since {row.onset})"
        for row in ranking.dropna(subset="onset").itertuples()
    ]
    if not suspects:
        return (
            f"Nothing is abnormal beyond doubt {where}: no score exceeds {ABNORMAL:g}. The highest "
            f"is that of {ranking['node'].iloc[0]} ({ranking['score'].iloc[0]:.1f})."
        )
    others = f" Also abnormal: {listing(suspects[1:], 3)}." if suspects[1:] else ""
    return f"The likeliest root cause {where} is {suspects[0]}.{others}"
