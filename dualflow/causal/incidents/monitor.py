"""When did something break? A scan of a whole file, in which no row's score reads a later row."""

import numpy as np
import pandas as pd

from dualflow.causal.assumptions import assumes
from dualflow.causal.incidents.evidence import FALSE_ALARMS, Evidence
from dualflow.causal.incidents.findings import THRESHOLD, Timeline
from dualflow.causal.incidents.root_cause import unchecked
from dualflow.causal.incidents.suspects import Suspects
from dualflow.data.table import Table
from dualflow.model.model import Model
from dualflow.model.normal.residuals import SPELL, latched
from dualflow.stats.runs import spans

CHARTED, OTHERS = 12, 5  # nodes
WIDESPREAD = 0.5  # a share of alarming rows that suggests a changed plant


def monitor(model: Model, table: Table, false_alarms: float = FALSE_ALARMS) -> Timeline:
    """A score for each row, and the incidents: alarms less than a `SPELL` apart count as one."""
    evidence, index = Evidence(model, table, false_alarms), table.frame.index
    suspects, names = Suspects(model.task, evidence), np.array(model.task.nodes, object)
    unit = THRESHOLD / evidence.threshold
    score = unit * latched(evidence.surprise.max((0, 1)))
    alarm, blamed = score > THRESHOLD, np.full(len(index), -1)
    periods = _periods(alarm, evidence.tracks.first)
    found, curves = [], []
    for rows in periods:
        blamed[rows.start : rows.stop] = suspects.likeliest(rows)
        (nodes, scores, onsets), misread = suspects.rank(np.array(rows), np.arange(len(names)))
        onset = rows[onsets[0] if onsets else 0]
        fault = suspects.fault(nodes[0], onset, rows.stop, misread)
        others = nodes[1 : min(len(onsets), 1 + OTHERS)]
        found.append((names[nodes[0]], score[rows].max(), "; ".join(names[others]), fault))
        curves += [(node, rows, scores[at].copy()) for at, node in enumerate([nodes[0], *others])]

    kinds = {"node": "string", "score": "float", "others": "string", "fault": "string"}
    incidents = pd.DataFrame(found, columns=list(kinds)).astype(kinds)
    incidents.insert(0, "start", index[[rows[0] for rows in periods]])
    incidents.insert(1, "end", index[[rows[-1] for rows in periods]])
    node = pd.Categorical.from_codes(np.where(alarm, blamed, -1), pd.Index(names))
    rows_scored = pd.DataFrame(
        {"time": index, "score": score, "alarm": alarm.astype(int), "node": node}
    ).astype({"node": "string"})

    charted: dict[int, np.ndarray] = {}
    for at, rows, curve in sorted(curves, key=lambda part: -part[2].max()):
        if at not in charted and len(charted) < CHARTED:
            charted[at] = (unit * evidence.surprise[:, at].max(0)).clip(max=THRESHOLD)
        if at in charted:
            charted[at][rows.start : rows.stop] = curve
    chart = pd.DataFrame({names[at]: curve for at, curve in charted.items()}, index)
    notes = _verdict(incidents, alarm, index, false_alarms)
    if alarm.mean() > WIDESPREAD:
        notes.append(
            "Most rows alarm. If the plant is healthy but has changed, train on newer rows."
        )
    notes += unchecked(list(names[suspects.unseen]))
    notes.append(assumes(model, "the training rows were normal"))
    return Timeline(incidents, rows_scored, chart, notes, table.source)


def _periods(alarm: np.ndarray, first: np.ndarray) -> list[range]:
    """The rows of each incident. None spans a break in the data."""
    found: list[range] = []
    for start, stop in spans(alarm):
        for rows in np.split(np.r_[start:stop], np.flatnonzero(np.diff(first[start:stop])) + 1):
            near = found and rows[0] - found[-1].stop < SPELL and first[rows[0]] <= found[-1].start
            found.append(range(found.pop().start if near else rows[0], rows[-1] + 1))
    return found


def _verdict(incidents: pd.DataFrame, alarm: np.ndarray, times: pd.Index, rate: float) -> list[str]:
    where = f"in {len(times):,} row{'s' * (len(times) != 1)} from {times.min()} to {times.max()}"
    if incidents.empty:
        return [f"No incident {where}."]
    worst, count = incidents.nlargest(1, "score").iloc[0], len(incidents)
    return [
        f"{count:,} incident{'s' * (count > 1)} {where}.",
        f"{alarm.mean():.1%} of the rows alarm, and {100 * rate:g}% of normal ones may. The "
        f"highest score, {worst['score']:,.1f}, is from {worst['start']} to {worst['end']}, with "
        f"{worst['node']} the likeliest cause.",
    ]
