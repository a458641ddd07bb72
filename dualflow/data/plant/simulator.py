"""A simulated water-treatment plant whose causes are known, and which can be replayed.

Each tag is simulated as ``z = (value - centre) / spread``, where the spread is a sixth of its usual
range, about one standard deviation. A source follows its own signal. A target moves part of the way
toward what its delayed causes ask of it, with ``u_e = z_cause[t - lag_e]``::

    drive = sum_e weight_e * response_e(u_e) + mix * tanh(u_a) * tanh(u_b) + noise
    z[t]  = z[t - 1] + rate * (drive - z[t - 1])

A response is linear, saturating, a threshold, or a valley around a best setting.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dualflow.data.plant.tags import TAGS
from dualflow.data.plant.troubles import Trouble, record
from dualflow.errors import DualFlowError, suggest

MAX_LAG = 6
DAY = 288  # five-minute steps
FAULT_KINDS = ("step", "drift", "noise")

# How much of each a source holds: slow wander, fast wander, steps, daily cycle, decaying bursts.
_SIGNALS = {
    "drift": (0.9, 0.4, 0.0, 0.0, 0.0),
    "daily": (0.5, 0.35, 0.0, 1.1, 0.0),
    "setpoint": (0.0, 0.0, 1.0, 0.0, 0.0),
    "control": (0.0, 0.4, 0.9, 0.0, 0.0),
    "burst": (0.4, 0.35, 0.0, 0.0, 1.0),
}

# A response is line * u + height * tanh(gain * u - shift) + bend * hypot(u - knee, 0.3).
_RESPONSES = {
    "linear": (1.0, 0.0, 0.0, 0.0),
    "saturating": (0.1, 1.2, 1.6, 0.0),
    "threshold": (0.9, 0.0, 0.0, 0.7),
    "valley": (0.0, 0.0, 0.0, 1.5),
}


@dataclass(frozen=True)
class Fault:
    """A break in one tag's own mechanism, added to its drive; ``size`` is in spreads.

    ``step`` adds ``size``, ``drift`` adds a further ``size`` every hour (12 rows), and ``noise``
    adds white noise with that standard deviation. It begins ``start`` rows after the row ``at`` of
    `Plant.simulate`, and lasts for ``rows`` rows or else to the end.
    """

    node: str
    kind: str = "step"
    size: float = 3.0
    start: int = 0
    rows: int | None = None

    def offsets(self, rows: int, seed: int) -> np.ndarray:
        """Return what the fault adds in each of its first ``rows`` rows."""
        if self.kind not in FAULT_KINDS:
            raise DualFlowError(f"Unknown fault {self.kind!r}. Use {', '.join(FAULT_KINDS)}.")
        if self.kind == "noise":
            return np.random.default_rng([seed, 2 + self.start]).standard_normal(rows) * self.size
        return self.size * (np.ones(rows) if self.kind == "step" else np.arange(1, rows + 1) / 12)


class Plant:
    """145 tags, 47 of them driven by others. Seed 0 is the example; others are partly rewired."""

    def __init__(self, seed: int = 0) -> None:
        rng = np.random.default_rng([seed, 0])
        self.names = [tag.name for tag in TAGS]
        self.units = {tag.name: tag.unit for tag in TAGS}
        self.targets = [tag.name for tag in TAGS if tag.causes]
        self.spread = np.array([(tag.high - tag.low) / 6 for tag in TAGS])
        self.centre = np.array([(tag.high + tag.low) / 2 for tag in TAGS])
        signs = _wiring(rng, rewire=seed != 0)
        self.edges = list(signs)
        lags = rng.choice(MAX_LAG, len(signs), p=[0.3, 0.25, 0.17, 0.12, 0.09, 0.07]) + 1
        self.lags = dict(zip(self.edges, lags.tolist(), strict=True))

        n = len(TAGS)
        cause, self._effect = np.array([[self._column(x) for x in e] for e in self.edges]).T
        self._read = (MAX_LAG - lags) * n + cause  # into the flattened last MAX_LAG rows
        self._driven = np.unique(self._effect)
        sign = np.array(list(signs.values()))
        shapes = rng.choice(list(_RESPONSES)[:3], len(sign), p=[0.35, 0.4, 0.25])
        shapes = np.where(sign == "~", "valley", shapes)
        self._response = np.array([_RESPONSES[shape] for shape in shapes]).T.copy()
        self._shift, self._knee = rng.uniform(-0.5, 0.5, (2, len(sign)))
        weight = rng.uniform(0.6, 1.0, len(sign)) * np.where(sign == "-", -1, 1)
        weight /= np.sqrt(np.bincount(self._effect, weight**2))[self._effect]
        # An edge against the flow of the water closes a loop. Its weak gain keeps the loop stable.
        feedback = np.isin(cause, self._driven) & (cause > self._effect)
        self._weight = weight * np.where(feedback, 0.6, 1)
        edges_in = [np.flatnonzero(self._effect == node) for node in self._driven]
        self._pair = np.array([rng.choice(edges, 2, replace=False) for edges in edges_in]).T
        self._mix = rng.uniform(0.3, 0.8, len(edges_in)) * rng.choice([-1, 1], len(edges_in))
        self._rate = np.ones(n)
        self._rate[self._driven] = rng.uniform(0.2, 0.65, len(edges_in))
        self._noise = np.zeros(n)
        self._noise[self._driven] = rng.uniform(0.08, 0.16, len(edges_in))
        self._blend = np.array([_SIGNALS.get(tag.signal or "", (0,) * 5) for tag in TAGS]).T
        self._memory = 1 - 1 / rng.uniform([[40], [3], [8]], [[200], [10], [30]], (3, n))
        self._dwell = rng.uniform(25, 90, n)
        self._peak = rng.uniform(0.45, 0.8, n) * DAY
        # Taking off the drive of typical causes keeps each target near the middle of its range.
        typical = rng.standard_normal((500, len(sign)))
        self._resting = np.mean([self._drive(u) for u in typical], axis=0)

    @property
    def graph(self) -> pd.DataFrame:
        """The labelled 0/1 matrix, row = cause."""
        matrix = np.zeros((len(TAGS), len(TAGS)), int)
        matrix[self._read % len(TAGS), self._effect] = 1
        return pd.DataFrame(matrix, self.names, self.names)

    def simulate(
        self,
        rows: int,
        seed: int = 0,
        hold: Mapping[str, float] | None = None,
        fault: Fault | Sequence[Fault] | None = None,
        at: int = 0,
        troubles: Sequence[Trouble] = (),
    ) -> pd.DataFrame:
        """Run the plant, with tags held or faults injected from row ``at`` on.

        The noise depends on ``seed`` alone, so two runs differ only by what was done to them, and a
        short run is the start of a longer one. ``troubles`` spoil the readings, not the process.
        """
        if not 0 <= at < rows:
            raise DualFlowError(f"Row {at} is not among {rows} rows. Use 0 <= at < rows.")
        hold = hold or {}
        held = np.array([self._column(name) for name in hold], int)
        level = (np.array(list(hold.values())) - self.centre[held]) / self.spread[held]
        start = DAY + at  # the first day lets the plant settle, and is dropped
        z = np.empty((DAY + rows, len(TAGS)))
        for day, block in zip(range(0, len(z), DAY), self._signals(seed), strict=False):
            z[day : day + DAY] = block[: len(z) - day]
        for each in [fault] if isinstance(fault, Fault) else fault or ():
            broken = z[start + each.start :, self._column(each.node)][: each.rows]
            broken += each.offsets(len(broken), seed)

        floor = np.array([0 if tag.low >= 0 else -np.inf for tag in TAGS])
        ceiling = np.array([100 if tag.unit == "%" else np.inf for tag in TAGS])
        low = (floor - self.centre) / self.spread
        high = (ceiling - self.centre) / self.spread
        for t in range(MAX_LAG, len(z)):
            drive = z[t] + self._drive(z[t - MAX_LAG : t].take(self._read)) - self._resting
            moved = self._rate * drive + (1 - self._rate) * z[t - 1]
            z[t] = np.minimum(np.maximum(moved, low), high)
            if hold and t >= start:
                z[t, held] = level

        values = z[DAY:]
        values *= self.spread
        values += self.centre
        time = pd.date_range("2025-03-03", periods=rows, freq="5min", name="time")
        truth = pd.DataFrame(values, time, self.names, copy=False)
        return record(truth, troubles) if troubles else truth

    def _column(self, name: str) -> int:
        if name not in self.units:
            raise DualFlowError(f"No tag {name!r} in Plant().names.{suggest(name, self.names)}")
        return self.names.index(name)

    def _drive(self, u: np.ndarray) -> np.ndarray:
        """Return the value toward which each tag is driven, given each edge's delayed cause."""
        line, height, gain, bend = self._response
        off = u - self._knee
        response = line * u + height * np.tanh(gain * u - self._shift)
        response += bend * np.sqrt(off * off + 0.09)
        drive = np.bincount(self._effect, self._weight * response, len(TAGS))
        a, b = np.tanh(u[self._pair])
        drive[self._driven] += self._mix * a * b
        return drive

    def _signals(self, seed: int) -> Iterator[np.ndarray]:
        """Yield, for each day, the sources' signals and the targets' noise. Shape (DAY, tags)."""
        rng = np.random.default_rng([seed, 1])
        n = len(TAGS)
        cycle = np.cos(2 * np.pi * (np.arange(DAY)[:, None] - self._peak) / DAY)
        slow, fast, steps, daily, bursts = self._blend
        state = np.zeros((4, n))  # slow wander, fast wander, bursts, steps
        while True:
            chance, size = rng.random((2, DAY, n))
            jump = chance < 1 / self._dwell
            keep, parts = np.empty((2, DAY, 4, n))
            keep[:, :3], keep[:, 3] = self._memory, ~jump
            parts[:, :2] = rng.standard_normal((DAY, 2, n)) * np.sqrt(1 - self._memory[:2] ** 2)
            parts[:, 2] = jump * (0.5 + 2.5 * size**2)
            parts[:, 3] = jump * (size - 0.5) * 12**0.5
            for t in range(DAY):
                parts[t] += keep[t] * state
                state = parts[t]
            signal = (parts * np.array([slow, fast, bursts, steps])).sum(1) + daily * cycle
            yield signal - 0.5 * bursts + self._noise * rng.standard_normal((DAY, n))


def _wiring(rng: np.random.Generator, rewire: bool) -> dict[tuple[str, str], str]:
    """Return the sign of each (cause, effect). Rewiring swaps the causes of some sources' edges."""
    edges = [(cause, tag.name) for tag in TAGS for cause in tag.causes]
    signs = [sign for tag in TAGS for sign in tag.causes.values()]
    sources = {tag.name for tag in TAGS if tag.signal}
    movable = [i for i, (cause, _) in enumerate(edges) if cause in sources]
    for i, j in rng.choice(movable, (20 * rewire, 2), replace=False):
        swapped = (edges[j][0], edges[i][1]), (edges[i][0], edges[j][1])
        if not set(swapped) & set(edges):
            edges[i], edges[j] = swapped
    return dict(zip(edges, signs, strict=True))
