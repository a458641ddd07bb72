"""Whose own mechanism broke, and when?"""

import networkx as nx
import numpy as np
import pandas as pd

from dualflow.causal.assumptions import assumes
from dualflow.causal.incidents.evidence import FALSE_ALARMS, Evidence
from dualflow.causal.incidents.findings import THRESHOLD, Diagnosis
from dualflow.causal.incidents.suspects import Suspects
from dualflow.data.names import match_name
from dualflow.data.table import Table
from dualflow.errors import DualFlowError, listing, option
from dualflow.model.model import Model
from dualflow.model.normal.relations import LAGS

CHARTED, TOLD = 5, 20  # the nodes that are drawn, and the suspects whose kind of fault is sought
FAULTS = {
    "process": "Its effects followed it, so the process looks at fault and not the reading.",
    "reading": "Its effects did not follow it, so the reading looks wrong: check the instrument.",
    "frozen reading": "Its reading is frozen: check the instrument, or whatever should move it.",
    "no reading": "It stopped reporting: check the instrument and its connection.",
    "unclear": "No effect of it shows whether the process or the reading is at fault.",
}


def root_cause(
    model: Model,
    table: Table,
    start: object = None,
    end: object = None,
    symptom: str | None = None,
    false_alarms: float = FALSE_ALARMS,
) -> Diagnosis:
    """Every candidate for the period from `start` to `end`, the likeliest first."""
    task, index = model.task, table.frame.index
    names = np.array(task.nodes, object)
    candidates = np.arange(len(names))
    if symptom is not None:
        symptom = match_name(symptom, list(names), option("symptom"))
        graph = nx.DiGraph(task.graph.edges)
        graph.add_node(symptom)
        candidates = np.flatnonzero(np.isin(names, [symptom, *nx.ancestors(graph, symptom)]))
    period = f"{option('start')} and {option('end')}"
    rows = np.flatnonzero(table.rows_between(start, end, period))
    evidence = Evidence(model, table, false_alarms)
    read = evidence.tracks.read[:, rows].sum(1)
    if not read.any():
        raise DualFlowError(
            f"{table.source} runs from {index.min()} to {index.max()}, and has no readings of the "
            f"run's tags ({listing(names, 3)}) in the period asked about. Change {period}, or give "
            f"another file with {option('series')}."
        )

    suspects = Suspects(task, evidence)
    (nodes, scores, onsets), misread = suspects.rank(rows, candidates)
    faults = [
        suspects.fault(node, rows[onset], rows[-1] + 1, misread)
        for node, onset in zip(nodes[:TOLD], onsets, strict=False)
    ]
    ranking = pd.DataFrame(
        {"rank": range(1, len(nodes) + 1), "node": names[nodes], "score": scores.max(1)}
    )
    ranking["onset"] = pd.Series(index[rows[onsets]], dtype=nullable(index))
    ranking["fault"] = pd.Series(faults, dtype="string")
    notes = [_verdict(ranking, index[rows], symptom)]
    notes += unchecked([names[node] for node in nodes[len(onsets) :] if not read[node]])
    if len(index) <= LAGS[-1]:
        notes.append(
            f"The file is short, so only large faults show. Include {LAGS[-1]} rows from before "
            "the incident if you can."
        )
    notes.append(assumes(model, "the training rows were normal"))
    charted = pd.DataFrame(scores[:CHARTED].T, index[rows], names[nodes[:CHARTED]])
    return Diagnosis(ranking, charted, notes, table.source)


def nullable(index: pd.Index) -> "pd.api.extensions.ExtensionDtype | np.dtype":
    """The type of these times, with room for a blank."""
    return pd.Int64Dtype() if pd.api.types.is_integer_dtype(index) else index.dtype


def unchecked(names: list[str]) -> list[str]:
    """A note on these nodes, if there are any."""
    note = (
        "Without readings here or in training, so not checked; a fault in one shows in its effects"
    )
    return [f"{note}: {listing(names)}."] if names else []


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
            f"Nothing is abnormal beyond uncertainty {where}: no score exceeds {THRESHOLD:g}. The "
            f"highest is that of {ranking['node'].iloc[0]} ({ranking['score'].iloc[0]:.1f})."
        )
    others = f" Also abnormal: {listing(suspects[1:], 3)}." if suspects[1:] else ""
    fault = FAULTS[ranking["fault"].iloc[0]]
    return f"The likeliest root cause {where} is {suspects[0]}. {fault}{others}"
