"""An answer in sentences."""

import numpy as np
import pandas as pd

from dualflow.causal.assumptions import assumes
from dualflow.causal.what_if.answer import LEVEL, Answer
from dualflow.causal.what_if.period import Period
from dualflow.causal.what_if.question import Question
from dualflow.causal.what_if.simulator import CounterfactualSimulator
from dualflow.errors import listing
from dualflow.model.model import Model


def title(model: Model, question: Question) -> str:
    """The change in words."""
    parts = {
        "holding": [f"{n} at {_amount(model, n, v, '.6g')}" for n, v in question.hold.items()],
        "shifting": [f"{n} by {_amount(model, n, v, '+g')}" for n, v in question.shift.items()],
        "following the schedule for": list(question.schedule.columns),
    }
    text = " and ".join(f"{verb} {listing(tags)}" for verb, tags in parts.items() if tags)
    return text[:1].upper() + text[1:] or "Holding nothing"


def findings(
    answer: Answer,
    question: Question,
    worlds: CounterfactualSimulator,
    period: Period,
    reached: bool,
    left_out: list[int],
) -> list[str]:
    """The largest effects, then whatever makes them doubtful, then the assumptions."""
    model = worlds.dynamics.model
    names, found = model.task.nodes, [_effects(answer, model)]
    if question.goal and question.by:
        (name, value), by, node = question.goal, question.by, model.task.position[question.by]
        setting = f"{by} at {_amount(model, by, question.hold[by])}"
        end = f"{_end(answer, model, name)} by {answer.actual.index[-1]}"
        known = f"{model.scaling.low[node]:.4g} to {model.scaling.high[node]:.4g}"
        found.insert(
            0,
            f"Hold {setting} to bring {name} to {end}."
            if reached
            else f"No setting that {by} had in training ({known}) brings {name} to "
            f"{_amount(model, name, value)}. The nearest is {setting}, which gives {end}.",
        )
    elif period.future and len(answer.actual.columns) > len(answer.held):
        name = answer.actual.columns[len(answer.held)]
        without = f", against {answer.baseline[name].iloc[-1]:.4g} with no change"
        found.append(f"{name} ends at {_end(answer, model, name)}{without * bool(answer.held)}.")

    free = [names[node] for node in worlds.settings if node not in worlds.held]
    solved = {equation.node for layer in worlds.layers for equation in layer} - set(worlds.held)
    gaps = answer.actual.loc[:, answer.actual.isna().any()]
    doubts = {
        "Outside the training range, where the model guesses": _outside(answer, model),
        "Running away, and cut off far outside the training range": _runaways(answer, worlds),
        "Expected to stay where they are, though the band allows for moves": sorted(free),
        "Known ahead, but forecast where the table lacks their values": [
            name
            for name in model.task.known
            if model.task.position[name] in solved - {*worlds.moving}
        ],
        "Readings are missing in this period, so the baseline is simulated there": (
            [] if period.future else list(gaps.columns)
        ),
        "Also downstream, but without enough training readings and so left out": sorted(
            names[node] for node in left_out
        ),
    }
    found += [f"{doubt}: {listing(tags)}." for doubt, tags in doubts.items() if tags]
    same = "each tag meets the same disturbances with the change as without"
    return [*found, *period.notes, assumes(model, same)]


def _amount(model: Model, name: str, value: float, style: str = ".4g") -> str:
    return f"{value:{style}} {model.provenance.units.get(name, '')}".rstrip()


def _end(answer: Answer, model: Model, name: str) -> str:
    value, low, high = (
        x[name].iloc[-1] for x in (answer.counterfactual, answer.lower, answer.upper)
    )
    return f"{_amount(model, name, value)} ({LEVEL:.0%} band {low:.4g} to {high:.4g})"


def _effects(answer: Answer, model: Model) -> str:
    if not answer.held:
        return "Nothing is held, so nothing changes."
    change, times = (
        (answer.counterfactual - answer.baseline).drop(columns=list(answer.held)),
        answer.actual.index,
    )
    moved = change.loc[:, change.ne(0).any()].mean()
    effects = [f"{name} {_amount(model, str(name), mean, '+.3g')}" for name, mean in moved.items()]
    outcome = f"changes on average: {listing(effects)}" if effects else "changes no other tag"
    return f"{answer.title} from {times[0]} to {times[-1]} {outcome}."


def _outside(answer: Answer, model: Model) -> list[str]:
    """The tags that leave the training range in either world, where the two differ."""
    known = pd.DataFrame(model.scaling._asdict(), list(model.task.nodes)).loc[answer.actual.columns]
    differs = (answer.counterfactual != answer.baseline) | answer.actual.isna()
    values = pd.concat([world.where(differs) for world in (answer.counterfactual, answer.baseline)])
    excess = np.maximum(known["low"] - values.min(), values.max() - known["high"]) / known["spread"]
    return [
        f"{name} (trained on {known['low'][name]:.4g} to {known['high'][name]:.4g})"
        for name in excess.index[excess > 1e-4]
        if name not in model.conditioning.counters
    ]


def _runaways(answer: Answer, worlds: CounterfactualSimulator) -> list[str]:
    model, found = worlds.dynamics.model, []
    for node in (node for node in worlds.moving if node not in worlds.counts):
        name, (low, high) = model.task.nodes[node], worlds.fences[node]
        path = model.scaling.of([node]).standardise(answer.counterfactual[name].to_numpy()[None])
        found += [name] * bool(path.min() < 0.98 * low or path.max() > 0.98 * high)
    return found
