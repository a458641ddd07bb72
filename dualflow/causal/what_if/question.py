"""What the user asks to change, checked against the run."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from dualflow.data.names import match_name
from dualflow.errors import DualFlowError, option
from dualflow.model.model import Model

_FARTHEST = 1e4  # standard deviations from the mean; any further is a slip in the value or unit


@dataclass(frozen=True)
class Question:
    """Names are the model's own, and values are in the tags' units.

    Attributes:
        schedule: a column per tag and a row per step; NaN until the tag is first set.
        goal, by: the tag with the value that it is to reach, and the tag to set for that.
    """

    hold: dict[str, float] = field(default_factory=dict)
    shift: dict[str, float] = field(default_factory=dict)
    schedule: pd.DataFrame = field(default_factory=pd.DataFrame)
    goal: tuple[str, float] | None = None
    by: str | None = None

    @classmethod
    def of(
        cls,
        model: Model,
        hold: Mapping[str, float] | None = None,
        shift: Mapping[str, float] | None = None,
        schedule: pd.DataFrame | None = None,
        reach: Mapping[str, float] | None = None,
        by: str | None = None,
    ) -> "Question":
        """Return the question from the user's own spelling of it, or refuse it with the reason."""
        for name, value in (hold or {}).items():
            if isinstance(value, str) and value.strip().startswith("+"):
                plain = f"{name}={value.strip()[1:]}"
                raise DualFlowError(
                    f"{option('hold', f'{name}={value}')} is ambiguous. To add to the tag, use "
                    f"{option('shift', plain)}; to set it, {option('hold', plain)}."
                )
        goals = _numbers(model, reach, "reach")
        if len(goals) != (by is not None):
            raise DualFlowError(
                f"Give one tag and its value in {option('reach')}, and in {option('by')} the one "
                "tag to set for that."
            )
        plan = pd.DataFrame() if schedule is None else schedule.ffill().reset_index(drop=True)
        names = [match_name(name, model.task.nodes, option("schedule")) for name in plan.columns]
        plan = plan.set_axis(names, axis=1)
        question = cls(
            hold=_numbers(model, hold, "hold"),
            shift=_numbers(model, shift, "shift"),
            schedule=plan,
            goal=next(iter(goals.items()), None),
            by=None if by is None else match_name(by, model.task.nodes, option("by")),
        )
        named = pd.Index([*question.hold, *question.shift, *plan, *goals, question.by])
        if named.has_duplicates:
            raise _twice(named[named.duplicated()][0])
        for name in question.held:
            question._require_possible(model, name)
        return question

    @property
    def held(self) -> list[str]:
        """Every tag that is set."""
        sought = [self.by] if self.by else []
        return sorted({*self.hold, *self.shift, *self.schedule.columns, *sought})

    def levels(self, steps: int) -> pd.DataFrame:
        """Return the held or scheduled values, with a row per step. A schedule's last row stays."""
        planned = self.schedule.reindex(range(steps)).ffill()
        return pd.concat([planned, pd.DataFrame(self.hold, range(steps), dtype=float)], axis=1)

    def _require_possible(self, model: Model, name: str) -> None:
        """Refuse to set a tag whose effect the model cannot know, or to a value it cannot have."""
        mean, spread, low, high = (part[model.task.position[name]] for part in model.scaling)
        if not spread > 0:
            raise DualFlowError(
                f"{name} never varied in the training rows, so the model cannot know what it does. "
                "Train on a period in which it moves."
            )
        if name in model.conditioning.counters:
            raise DualFlowError(
                f"{name} is a counter, which only adds up what other tags do. Set one of those."
            )
        values = self.levels(max(1, len(self.schedule))).get(name, pd.Series()).dropna()
        if name in self.schedule and values.empty:
            raise DualFlowError(
                f"{option('schedule')} has no value for {name}. Fill its column in."
            )
        floor, ceiling = model.config.data.bounds.get(name, (None, None))
        outside = values[values.clip(floor, ceiling) != values]
        if len(outside):
            raise DualFlowError(
                f"{name} cannot be {outside.iloc[0]:g}: data.bounds rules that out. Set it within "
                "its bounds."
            )
        if np.abs([*(values - mean), self.shift.get(name, 0)]).max() > _FARTHEST * spread:
            raise DualFlowError(
                f"{name} is set absurdly far from its training range, {low:.4g} to {high:.4g}. "
                "Check the value and its unit."
            )


def _numbers(model: Model, typed: Mapping[str, float] | None, argument: str) -> dict[str, float]:
    """Return the finite number that was `typed` for each tag, by the model's name for it."""
    found: dict[str, float] = {}
    for spelling, value in (typed or {}).items():
        name = match_name(spelling, model.task.nodes, option(argument))
        if name in found:
            raise _twice(name)
        try:
            found[name] = float(value)
        except (TypeError, ValueError):
            found[name] = math.nan
        if not math.isfinite(found[name]):
            raise DualFlowError(f"{option(argument)}: {name} needs a finite number, not '{value}'.")
    return dict(sorted(found.items()))


def _twice(name: str) -> DualFlowError:
    return DualFlowError(f"The question names {name} twice. Give each tag one role and one value.")
