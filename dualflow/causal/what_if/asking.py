"""From a question and a table to an answer."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dualflow.budgets import BUDGETS
from dualflow.causal.what_if import notes
from dualflow.causal.what_if.answer import Answer
from dualflow.causal.what_if.period import Period
from dualflow.causal.what_if.question import Question
from dualflow.causal.what_if.reach import find_setting
from dualflow.causal.what_if.scope import downstream, require_path
from dualflow.causal.what_if.simulator import ROUNDING, Change, CounterfactualSimulator
from dualflow.data.table import Table
from dualflow.errors import DualFlowError, option
from dualflow.model.structural.kinds import centred
from dualflow.model.structural.system import Dynamics

_CONTEXT_ROWS = 100  # before the start, which an answer carries for its charts


def what_if(
    dynamics: Dynamics,
    table: Table,
    question: Question,
    at: object = None,
    steps: int | None = None,
) -> Answer:
    """Return the course of the held tags and of all that they reach, with the change and without.

    It covers `steps` rows from the time `at`, or else from the end of the table.
    """
    task = dynamics.model.task
    if steps is None and len(question.schedule):
        steps = len(question.schedule)
    most_steps = BUDGETS.answer_cells // len(task.nodes)
    if isinstance(steps, int) and steps > most_steps:
        raise DualFlowError(
            f"With {len(task.nodes):,} nodes, {option('steps')} may be at most {most_steps:,}."
        )
    period = Period.of(table, task, at, steps)
    period = replace(period, frame=centred(dynamics.model, period.frame))

    held = [task.position[name] for name in question.held]
    if question.goal and question.by:
        require_path(dynamics, held, question.by, question.goal[0])
    moving, left_out = downstream(dynamics, held)
    simulator = CounterfactualSimulator(dynamics, period, held, moving)
    is_reached = False
    if question.goal:
        question, is_reached = _with_setting(question, simulator)

    answer = _answer(question, simulator, period)
    findings = notes.findings(answer, question, simulator, period, is_reached, left_out)
    return replace(answer, notes=findings)


def _answer(question: Question, simulator: CounterfactualSimulator, period: Period) -> Answer:
    """Simulate the question, and return the outcome in the tags' own units, still without notes.

    The effect is added to the real readings wherever there are any, so that a tag which the change
    does not reach keeps exactly its readings.
    """
    model, held = simulator.dynamics.model, len(simulator.held)
    names = [model.task.nodes[node] for node in simulator.shown]
    scaling = model.scaling.of(simulator.shown)
    floors, ceilings = simulator.limits[simulator.shown].T
    is_free = np.arange(len(names)) >= held

    def within_limits(values: np.ndarray) -> np.ndarray:
        """Return the values, exactly on a limit where they pass it or lie within rounding of it."""
        near = ROUNDING * scaling.scale
        is_at_limit = [values < floors + near, values > ceilings - near]
        return np.select(is_at_limit, [floors, ceilings], values)

    def moved(start: pd.DataFrame, standard_deviations: np.ndarray) -> pd.DataFrame:
        values = start.to_numpy() + standard_deviations * scaling.scale
        values = np.where(is_free & (standard_deviations != 0), within_limits(values), values)
        return pd.DataFrame(values, start.index, start.columns)

    outcome = simulator.outcome(_change(question, simulator))
    actual = period.frame.iloc[period.start :][names]
    expected = within_limits(outcome.baseline * scaling.scale + scaling.mean)
    baseline = pd.DataFrame(np.where(actual.isna(), expected, actual), actual.index, names)

    # The held tags get exactly what was asked, and not its rounded standard score.
    counterfactual = moved(baseline, outcome.effect)
    for name, levels in centred(model, question.levels(period.steps)).items():
        counterfactual[name] = np.where(levels.isna(), counterfactual[name], levels)
    for name, shift in question.shift.items():
        counterfactual[name] = baseline[name] + shift

    # The other tags are ordered by the size of their effect; a counter by that on its rate.
    is_counter = np.isin(simulator.shown, list(simulator.counts))
    effect = np.where(is_counter, np.diff(outcome.effect, axis=0, prepend=0), outcome.effect)
    by_size = np.argsort(-(effect**2).mean(0), kind="stable")
    order = [*question.held, *(names[at] for at in by_size if at >= held)]
    return Answer(
        title=notes.title(model, question),
        held=tuple(question.held),
        before=period.frame.iloc[max(0, period.start - _CONTEXT_ROWS) : period.start][order],
        actual=actual[order],
        baseline=baseline[order],
        counterfactual=counterfactual[order],
        lower=moved(counterfactual, outcome.below)[order],
        upper=moved(counterfactual, outcome.above)[order],
        notes=[],
        goal=question.goal,
        dials=simulator.dynamics.dials,
    )


def _change(question: Question, simulator: CounterfactualSimulator) -> Change:
    """Return what the question does to the held tags, standardised, as one variant."""
    model = simulator.dynamics.model
    scaling = model.scaling.of(simulator.held)
    levels = centred(model, question.levels(simulator.steps)).reindex(columns=question.held)
    standard = scaling.standardise(levels.to_numpy(float).T).T
    shift = np.array([question.shift.get(name, 0.0) for name in question.held]) / scaling.scale
    return Change(standard[..., None], np.broadcast_to(shift, standard.shape)[..., None])


def _with_setting(question: Question, simulator: CounterfactualSimulator) -> tuple[Question, bool]:
    """Return the question with `by` held at its best setting, and whether that reaches the goal."""
    assert question.goal and question.by
    (name, value), model = question.goal, simulator.dynamics.model
    by, goal, scaling = model.task.position[question.by], model.task.position[name], model.scaling
    value = centred(model, pd.DataFrame({name: [value]}))[name].iloc[0]
    standard = (value - scaling.mean[goal]) / scaling.scale[goal]
    setting, is_reached = find_setting(simulator, _change(question, simulator), by, goal, standard)

    level = float(f"{setting * scaling.scale[by] + scaling.mean[by]:.12g}")
    for end in (scaling.low[by], scaling.high[by]):  # an end of the range is given exactly
        if abs(level - end) < ROUNDING * scaling.scale[by]:
            level = float(end)
    return replace(question, hold=question.hold | {question.by: level}), is_reached
