"""From a question and a table to an answer."""

from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd

from dualflow.causal.what_if import notes
from dualflow.causal.what_if.answer import Answer
from dualflow.causal.what_if.period import Period
from dualflow.causal.what_if.question import Question
from dualflow.causal.what_if.reach import find_setting
from dualflow.causal.what_if.scope import downstream
from dualflow.causal.what_if.simulator import ROUNDING, Change, CounterfactualSimulator
from dualflow.data.table import Table
from dualflow.errors import DualFlowError, option
from dualflow.model.structural.kinds import centred
from dualflow.model.structural.system import Dynamics

CONTEXT = 100  # rows before the start that an answer carries
MOST_CELLS = 5 * 10**7  # steps × nodes


def what_if(
    dynamics: Dynamics,
    table: Table,
    question: Question,
    at: object = None,
    steps: int | None = None,
) -> Answer:
    """The held tags and all that they reach, from `at` or else from the end of the table."""
    model = dynamics.model
    task, position = model.task, model.task.position
    steps = len(question.schedule) or None if steps is None else steps
    if isinstance(steps, int) and steps * len(task.nodes) > MOST_CELLS:
        raise DualFlowError(
            f"With {len(task.nodes):,} nodes, {option('steps')} may be at most "
            f"{MOST_CELLS // len(task.nodes):,}."
        )
    period = Period.of(table, task, at, steps)
    period = replace(period, frame=centred(model, period.frame))
    held = [position[name] for name in question.held]
    if question.goal and question.by:
        _require_path(dynamics, held, question.by, question.goal[0])
    moving, left_out = downstream(dynamics, held)
    worlds, reached = CounterfactualSimulator(dynamics, period, held, moving), False
    if question.goal and question.by:
        question, reached = _with_setting(question, worlds)

    names, scaling = [task.nodes[node] for node in worlds.shown], model.scaling.of(worlds.shown)
    outcome = worlds.outcome(_change(question, worlds))
    actual = period.frame.iloc[period.start :][names]
    free, (low, high) = np.arange(len(names)) >= len(held), worlds.limits[worlds.shown].T

    def bounded(values: np.ndarray) -> np.ndarray:
        """Exactly on a limit wherever rounding or smoothing left a value near or past it."""
        near = ROUNDING * scaling.scale
        return np.select([values < low + near, values > high - near], [low, high], values)

    expected = bounded(outcome.baseline * scaling.scale + scaling.mean)
    baseline = pd.DataFrame(np.where(actual.isna(), expected, actual), actual.index, names)

    def moved(start: pd.DataFrame, by: np.ndarray) -> pd.DataFrame:
        values = start.to_numpy() + by * scaling.scale
        values = np.where(free & (by != 0), bounded(values), values)
        return pd.DataFrame(values, start.index, start.columns)

    other = moved(baseline, outcome.effect)
    for name, levels in centred(model, question.levels(period.steps)).items():
        other[name] = np.where(levels.isna(), other[name], levels)
    for name, delta in question.shift.items():
        other[name] = baseline[name] + delta
    lower, upper = moved(other, outcome.below), moved(other, outcome.above)

    counted = np.isin(worlds.shown, list(worlds.counts))  # these rank by their rate
    size = (
        np.where(counted, np.diff(outcome.effect, axis=0, prepend=0), outcome.effect) ** 2
    ).mean(0)
    order = [
        *question.held,
        *(names[at] for at in np.argsort(-size, kind="stable") if at >= len(held)),
    ]
    answer = Answer(
        notes.title(model, question),
        tuple(question.held),
        period.frame.iloc[max(0, period.start - CONTEXT) : period.start][order],
        actual[order],
        baseline[order],
        other[order],
        lower[order],
        upper[order],
        notes=[],
        goal=question.goal,
        dials=dynamics.dials,
    )
    said = notes.findings(answer, question, worlds, period, reached, left_out)
    return replace(answer, notes=said)


def _require_path(dynamics: Dynamics, held: list[int], by: str, goal: str) -> None:
    source, target = (dynamics.model.task.position[name] for name in (by, goal))
    open_ = nx.restricted_view(dynamics.graph, set(held) - {source}, [])
    if not nx.has_path(open_, source, target) or not dynamics.share_read(target):
        raise DualFlowError(
            f"{by} cannot move {goal}: no path of tags that are free and have readings leads "
            f"there in the graph. Name a tag upstream of {goal} in {option('by')}."
        )


def _change(question: Question, worlds: CounterfactualSimulator) -> Change:
    scaling = worlds.dynamics.model.scaling.of(worlds.held)
    frame = centred(worlds.dynamics.model, question.levels(worlds.steps))
    levels = frame.reindex(columns=question.held).to_numpy(float)
    shift = np.array([question.shift.get(name, 0.0) for name in question.held]) / scaling.scale
    standard = scaling.standardise(levels.T).T
    return Change(standard[..., None], np.broadcast_to(shift, levels.shape)[..., None])


def _with_setting(question: Question, worlds: CounterfactualSimulator) -> tuple[Question, bool]:
    """The question with `by` held at its best setting, and whether that reaches the goal."""
    assert question.goal and question.by
    (name, value), model = question.goal, worlds.dynamics.model
    by, goal, scaling = model.task.position[question.by], model.task.position[name], model.scaling
    value = centred(model, pd.DataFrame({name: [value]}))[name].iloc[0]
    standard = (value - scaling.mean[goal]) / scaling.scale[goal]
    setting, reached = find_setting(worlds, _change(question, worlds), by, goal, standard)
    level = float(f"{setting * scaling.scale[by] + scaling.mean[by]:.12g}")
    for end in (scaling.low[by], scaling.high[by]):
        level = float(end) if abs(level - end) < 1e-5 * scaling.scale[by] else level
    return replace(question, hold=question.hold | {question.by: level}), reached
