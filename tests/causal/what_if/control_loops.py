"""Simulated control loops, whose response to a held valve is known."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

SETTLING = 200  # rows that are simulated first and dropped


@dataclass(frozen=True)
class ControlLoop:
    """A lag with dead time under P or PI control, disturbed by a load that nobody measures.

    Attributes:
        moves: whether the set point steps; `recorded` says whether it is among the columns.
        cycles: how often the controller acts between two rows.
        late: whether it acts on the reading before the latest.
        valve_noise: of the valve's recorded position, which the process does not feel.
    """

    gain: float
    lag: float
    dead: int
    integral: bool
    colour: float
    sensor_noise: float
    valve_noise: float
    cycles: int
    late: bool
    recorded: bool
    moves: bool

    @classmethod
    def drawn(cls, seed: int, moves: bool) -> "ControlLoop":
        rng = np.random.default_rng([seed, 0])
        loop = cls(
            gain=rng.choice([-1, 1]) * rng.uniform(0.5, 3),
            lag=float(np.exp(rng.uniform(np.log(1.5), np.log(30)))),
            dead=int(rng.choice([0, 0, 1, 3])),
            integral=rng.random() < 0.75,
            colour=rng.choice([0, 0.8, 0.97]),
            sensor_noise=rng.choice([0, 0.03, 0.1]),
            valve_noise=rng.choice([0, 0, 0.02]),
            cycles=int(rng.choice([1, 1, 4])),
            late=rng.random() < 0.3,
            recorded=rng.random() < 0.75,
            moves=moves,
        )
        flow = replace(loop, lag=loop.lag**0.5 / 8, dead=0, cycles=8)  # settles within a row
        tank = replace(loop, lag=20 * loop.lag, gain=5 * loop.gain)  # all but integrates
        return [flow, tank, loop, loop, loop][rng.integers(5)]

    @property
    def graph(self) -> list[tuple[str, str]]:
        loop = [("valve", "level"), ("level", "valve")]
        return [*loop, ("set_point", "valve")] if self.recorded else loop

    def simulate(
        self, rows: int, seed: int, hold: float | None = None, at: int = 0
    ) -> pd.DataFrame:
        """With the valve at `hold` from row `at` on. The noise depends on the seed alone."""
        rng, n = np.random.default_rng([seed, 1]), self.cycles
        total, delay = (SETTLING + rows) * n, self.dead * n
        shocks, sensor, position = rng.standard_normal((3, total)).tolist()
        steps = np.cumsum(rng.random(SETTLING + rows) < 1 / 150) * self.moves
        set_point = np.roll(
            (rng.uniform(-3, 3, steps[-1] + 1)[steps] * self.moves).repeat(n), n // 2
        ).tolist()
        keep, memory = float(np.exp(-1 / self.lag / n)), float(self.colour ** (1 / n))
        response = min(self.lag, 30) / 3 + 2 * self.dead + 3 / n
        proportional = self.lag / self.gain / response  # lambda tuning
        level = load = summed = reading = 0.0
        valves, record = [0.0] * (delay + 1), []
        for t in range(total):
            load = memory * load + (1 - memory**2) ** 0.5 * shocks[t]
            level = keep * level + (1 - keep) * (self.gain * valves[-1 - delay] + 0.6 * load)
            earlier, reading = reading, level + self.sensor_noise * sensor[t]
            error = set_point[t] - (earlier if self.late else reading)
            summed += error / min(self.lag, 8 * response) / n * self.integral
            held = hold is not None and t >= (SETTLING + at) * n - n // 2
            valves.append(hold - 50 if held else proportional * (error + summed))
            record.append((set_point[t], valves[-1] + self.valve_noise * position[t], reading))
        frame = 50 + pd.DataFrame(
            record[SETTLING * n :: n], columns=["set_point", "valve", "level"]
        )
        return frame.round(4).iloc[:, 0 if self.recorded else 1 :]
