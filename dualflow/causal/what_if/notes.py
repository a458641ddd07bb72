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

_ROUNDING = 1e-4  # standard deviations past the training range that do not count as outside
_AT_FENCE = 0.98  # of the way there; noise and smoothing keep a runaway's mean just inside


def title(model: Model, question: Question) -> str:
    """Return the change in words, such as "Holding valve at 40 %"."""
    tags_by_verb = {
        "holding": [f"{n} at {_amount(model, n, v, '.6g')}" for n, v in question.hold.items()],
        "shifting": [f"{n} by {_amount(model, n, v, '+g')}" for n, v in question.shift.items()],
        "following the schedule for": list(question.schedule.columns),
    }
    text = " and ".join(f"{verb} {listing(tags)}" for verb, tags in tags_by_verb.items() if tags)
    return text[0].upper() + text[1:] if text else "Holding nothing"


def findings(
    answer: Answer,
    question: Question,
    simulator: CounterfactualSimulator,
    period: Period,
    is_reached: bool,
    left_out: list[int],
) -> list[str]:
    """Return sentences on the largest effects, then the caveats, then the assumptions.

    `left_out` are the nodes downstream that could not be modelled.
    """
    model = simulator.dynamics.model
    sentences = [_effects(answer, model)]
    if question.goal:
        sentences.insert(0, _setting(answer, question, model, is_reached))
    elif period.future and len(answer.actual.columns) > len(answer.held):
        most_affected = answer.actual.columns[len(answer.held)]
        end = f"{most_affected} ends at {_end(answer, model, most_affected)}"
        if answer.held:
            end += f", against {answer.baseline[most_affected].iloc[-1]:.4g} with no change"
        sentences.append(f"{end}.")
    sentences += _caveats(answer, simulator, period, left_out)
    same = "each tag meets the same disturbances with the change as without"
    return [*sentences, *period.notes, assumes(model, same)]


def _amount(model: Model, name: str, value: float, style: str = ".4g") -> str:
    """Return a value of a tag with that tag's unit."""
    return f"{value:{style}} {model.provenance.units.get(name, '')}".rstrip()


def _end(answer: Answer, model: Model, name: str) -> str:
    """Return a tag's last value under the change, with its band, as text."""
    frames = answer.counterfactual, answer.lower, answer.upper
    value, low, high = (frame[name].iloc[-1] for frame in frames)
    return f"{_amount(model, name, value)} ({LEVEL:.0%} band {low:.4g} to {high:.4g})"


def _effects(answer: Answer, model: Model) -> str:
    """Return a sentence with the mean effect on each tag that changes."""
    if not answer.held:
        return "Nothing is held, so nothing changes."
    change = (answer.counterfactual - answer.baseline).drop(columns=list(answer.held))
    means = change.loc[:, change.ne(0).any()].mean()
    effects = [f"{name} {_amount(model, str(name), mean, '+.3g')}" for name, mean in means.items()]
    outcome = f"changes on average: {listing(effects)}" if effects else "changes no other tag"
    times = answer.actual.index
    return f"{answer.title} from {times[0]} to {times[-1]} {outcome}."


def _setting(answer: Answer, question: Question, model: Model, is_reached: bool) -> str:
    """Return a sentence with the setting that reaches the question's goal, or comes nearest."""
    assert question.goal and question.by
    (name, value), by = question.goal, question.by
    setting = f"{by} at {_amount(model, by, question.hold[by])}"
    end = f"{_end(answer, model, name)} by {answer.actual.index[-1]}"
    if is_reached:
        return f"Hold {setting} to bring {name} to {end}."
    node = model.task.position[by]
    known = f"{model.scaling.low[node]:.4g} to {model.scaling.high[node]:.4g}"
    return (
        f"No setting that {by} had in training ({known}) brings {name} to "
        f"{_amount(model, name, value)}. The nearest is {setting}, which gives {end}."
    )


def _caveats(
    answer: Answer, simulator: CounterfactualSimulator, period: Period, left_out: list[int]
) -> list[str]:
    """Return a sentence for each reason to trust the answer less, with the tags concerned."""
    model = simulator.dynamics.model
    task, names = model.task, model.task.nodes
    resting = [names[node] for node in simulator.settings if node not in simulator.held]
    solved = {equation.node for layer in simulator.layers for equation in layer}
    forecast = solved - set(simulator.shown)
    with_gaps = [] if period.future else list(answer.actual.columns[answer.actual.isna().any()])
    tags_by_caveat = {
        "Outside the training range, where the model guesses": _outside_range(answer, model),
        "Running away, and cut off far outside the training range": _runaways(answer, simulator),
        "Expected to stay where they are, though the band allows for moves": sorted(resting),
        "Known ahead, but forecast where the table lacks their values": [
            name for name in task.known if task.position[name] in forecast
        ],
        "Readings are missing in this period, so the baseline is simulated there": with_gaps,
        "Also downstream, but without enough training readings and so left out": sorted(
            names[node] for node in left_out
        ),
    }
    return [f"{caveat}: {listing(tags)}." for caveat, tags in tags_by_caveat.items() if tags]


def _outside_range(answer: Answer, model: Model) -> list[str]:
    """Return the tags whose simulated values leave the training range, each with that range."""
    training = pd.DataFrame(model.scaling._asdict(), list(model.task.nodes))
    low, high, spread = (
        training[part][answer.actual.columns] for part in ("low", "high", "spread")
    )
    is_simulated = (answer.counterfactual != answer.baseline) | answer.actual.isna()
    values = pd.concat([w.where(is_simulated) for w in (answer.counterfactual, answer.baseline)])
    excess = np.maximum(low - values.min(), values.max() - high) / spread
    return [
        f"{name} (trained on {low[name]:.4g} to {high[name]:.4g})"
        for name in excess.index[excess > _ROUNDING]
        if name not in model.conditioning.counters
    ]


def _runaways(answer: Answer, simulator: CounterfactualSimulator) -> list[str]:
    """Return the tags that the change drives to a fence, as an unstable loop does."""
    model, found = simulator.dynamics.model, []
    for node in simulator.moving:
        if node in simulator.counts:
            continue
        name = model.task.nodes[node]
        path = model.scaling.of([node]).standardise(answer.counterfactual[name].to_numpy()[None])
        low, high = _AT_FENCE * simulator.fences[node]
        if path.min() < low or path.max() > high:
            found.append(name)
    return found
