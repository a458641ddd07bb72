"""Whose own mechanism broke, and when?"""

import numpy as np
import pandas as pd

from dualflow.causal.abnormality import abnormality
from dualflow.data.layout import neighbours, reach
from dualflow.data.names import match_name
from dualflow.data.table import Table
from dualflow.errors import DualFlowError, listing
from dualflow.training.model import Model

ASSUMES = "This assumes that the graph is right and that there is no hidden common cause."
ABNORMAL = 2.0


def root_cause(
    model: Model, table: Table, start: object = None, end: object = None, symptom: str | None = None
) -> pd.DataFrame:
    """`rank`, `node`, `score` and `onset` of every candidate, the likeliest first."""
    names = list(model.layout.nodes)
    candidates = set(names)
    if symptom is not None:
        symptom = match_name(symptom, names, "--symptom")
        causes = neighbours(edge[::-1] for edge in model.layout.graph.edges)
        candidates = {symptom} | reach([symptom], causes)
    rows = np.flatnonzero(table.rows_between(start, end, "--from and --to"))
    if not len(rows):
        raise DualFlowError(f"{table.source} has no rows in that period. Change --from or --to.")
    stretches = np.split(rows, np.flatnonzero(np.isin(rows[1:], table.starts)) + 1)
    own = np.hstack([abnormality(model, table, part).own for part in stretches])
    evidence = pd.DataFrame(own.T, table.frame.index[rows], names)[sorted(candidates)]
    score = evidence.max().sort_values(ascending=False, kind="stable")
    onset = (evidence > ABNORMAL).idxmax().where(score > ABNORMAL)
    ranking = pd.DataFrame({"score": score, "onset": onset[score.index]}).reset_index(names="node")
    ranking.insert(0, "rank", ranking.index + 1)
    suspects = listing(score.index[score > ABNORMAL], 3)
    note = f"Suspects: {suspects}." if suspects else "Nothing is abnormal in this period."
    ranking.attrs.update(notes=[note, ASSUMES], evidence=evidence[score.index[:5]])
    return ranking
