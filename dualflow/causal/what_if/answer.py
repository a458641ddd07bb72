"""What `what-if` returns."""

from dataclasses import dataclass, field

import pandas as pd

from dualflow.data.angles import TURN

LEVEL = 0.9  # the share of outcomes that a band should hold
COLUMNS = ("actual", "counterfactual", "baseline", "lower", "upper")


@dataclass(frozen=True)
class Answer:
    """Each frame has a row per time and a column per node: those set, then by size of effect.

    Attributes:
        title: the question in words, such as "Holding valve at 40 %".
        held: the nodes that the question sets.
        before: the readings that lead up to the first time.
        actual: the readings, NaN where there are none, as in all of the future.
        baseline: what is expected without the change; `actual` wherever there is one.
        lower, upper: the bounds of `counterfactual`.
        goal: the node and the value that a setting was sought for.
        dials: where each angle's dial begins. In the frames, angles run on across north.
    """

    title: str
    held: tuple[str, ...]
    before: pd.DataFrame
    actual: pd.DataFrame
    baseline: pd.DataFrame
    counterfactual: pd.DataFrame
    lower: pd.DataFrame
    upper: pd.DataFrame
    notes: list[str]
    goal: tuple[str, float] | None = None
    dials: dict[str, float] = field(default_factory=dict)

    def table(self) -> pd.DataFrame:
        """A row per time and node, with the notes in `attrs`."""
        times, nodes = self.actual.index, list(self.actual.columns)
        columns = {name: getattr(self, name).to_numpy().ravel() for name in COLUMNS}
        table = pd.DataFrame(
            {"time": times.repeat(len(nodes)), "node": nodes * len(times)} | columns
        )
        for name, start in self.dials.items():
            rows = table["node"] == name
            angles = table.loc[rows, list(COLUMNS)]
            whole = angles["upper"] - angles["lower"] >= TURN
            angles = angles.mask(
                (angles < start) | (angles > start + TURN), (angles - start) % TURN + start
            )
            angles.loc[whole, ["lower", "upper"]] = start, start + TURN
            table.loc[rows, list(COLUMNS)] = angles
        table.attrs["notes"] = self.notes
        return table
