"""What `what-if` returns."""

from dataclasses import dataclass, field

import pandas as pd

from dualflow.data.angles import band_on_dial, on_dial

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
        """Return a row per time and node, with angles on their dials and the notes in `attrs`."""
        times = self.actual.index
        nodes = list(self.actual.columns)
        columns = {name: getattr(self, name).to_numpy(copy=True) for name in COLUMNS}
        for at, node in enumerate(nodes):
            if node in self.dials:
                start, lower, upper = self.dials[node], columns["lower"], columns["upper"]
                lower[:, at], upper[:, at] = band_on_dial(lower[:, at], upper[:, at], start)
                for name in ("actual", "counterfactual", "baseline"):
                    columns[name][:, at] = on_dial(columns[name][:, at], start)
        keys = {"time": times.repeat(len(nodes)), "node": nodes * len(times)}
        table = pd.DataFrame(keys | {name: values.ravel() for name, values in columns.items()})
        table.attrs["notes"] = self.notes
        return table
