"""Each trouble, and what the command must do about it. All data here is simulated."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from dualflow.data import plant
from dualflow.data.plant import record
from tests.troubles.harness import (
    ROWS,
    TARGETS,
    TEST,
    VALIDATION,
    Bench,
    against_last,
    coverage,
    exchanger,
    rmse,
    width,
    works,
)

SAME = 1.001  # the last value itself, but for rounding
TIE = 1.03  # on a random walk, 120 forecasts do not tell a sound model from the last value


class Measure(NamedTuple):
    """A figure, and the range in which it must lie."""

    name: str
    value: float
    least: float = -np.inf
    most: float = np.inf

    @property
    def holds(self) -> bool:
        return self.least <= self.value <= self.most


Measures = Iterator[Measure]


def outage(bench: Bench, seed: int) -> Measures:
    """A tag is blank for 20 rows in every 40 of the test rows."""
    starts = range(TEST, ROWS - 20, 40)
    for system, tag, effect in [
        (exchanger(seed), "inlet", "outlet"),
        (works(seed), "inlet_toc", "treated_chlorine"),
    ]:
        run = bench.train(system.truth, system.edges)
        frame = record(system.truth, [plant.Outage(tag, start, 20) for start in starts])
        rows = bench.predict(run, frame, system.truth).query("row >= @TEST")
        rows["age"] = (rows["row"] - TEST) % 40 + 1
        for role, name in {"itself": tag, "its effect": effect}.items():
            during = rows[rows["target"] == name].query("age <= 20")
            after = rows[rows["target"] == name].query("20 < age <= 28")
            yield Measure(f"{tag} out, {role}: error ÷ last value's", against_last(during), most=1)
            most = TIE if name == "inlet" else 1
            yield Measure(
                f"{tag} back, {role}: error ÷ last value's", against_last(after), most=most
            )
            yield Measure(f"{tag} out, {role}: coverage", coverage(during), least=0.8)
            growth = width(during.query("age > 15")) / width(during.query("age == 1"))
            yield Measure(f"{tag} out, {role}: late ÷ early width", growth, least=1)


def sparse_target(bench: Bench, seed: int) -> Measures:
    """A target is read every 24 or 48 rows. Every later row is scored, against the truth."""
    for system, tag, every in (exchanger(seed), "inlet", 24), (works(seed), "inlet_toc", 48):
        frame = record(system.truth, [plant.Sparse(tag, every)])
        run = bench.train(frame, system.edges)
        rows = bench.predict(run, frame, system.truth).query("target == @tag and row >= @TEST")
        name = f"{tag} every {every}"
        yield Measure(f"{name}: error ÷ last value's", against_last(rows), most=SAME)
        read = rows.dropna(subset="actual")
        yield Measure(f"{name}, where read: error ÷ last value's", against_last(read), most=SAME)


def zeros_in_training(bench: Bench, seed: int) -> Measures:
    """Zeros among the training or validation rows, beside the same data without them."""
    system = works(seed)
    clean = bench.evaluate(bench.train(system.truth, system.edges))
    for name, trouble in {
        "an hour of zeros in training": plant.Shutdown(900, 12),
        "an hour of zeros ending validation": plant.Shutdown(TEST - 13, 12),
        "one sensor at 0 for 4 rows in validation": plant.Stuck("inlet_toc", VALIDATION + 99, 4),
        "a shutdown of half the validation": plant.Shutdown(
            VALIDATION + 50, 150, ramp=4, noise=0.02
        ),
    }.items():
        spoiled = bench.evaluate(bench.train(record(system.truth, [trouble]), system.edges))
        ratio = np.exp(np.log(spoiled["rmse"] / clean["rmse"]).mean())
        yield Measure(f"{name}: error ÷ clean data's", ratio, most=1.05)
        points = 100 * (spoiled["coverage"] - clean["coverage"]).mean()
        yield Measure(f"{name}: points of coverage gained", points, -3, 3)


def shutdown_in_new_data(bench: Bench, seed: int) -> Measures:
    """The plant stops for 100 rows, as it never did in training."""
    system, start = works(seed), TEST + 100
    run = bench.train(system.truth, system.edges)
    third = [plant.Bias(tag, start, 100, gain=1 / 3) for tag in system.truth]
    for name, troubles in {"at zero": [plant.Shutdown(start, 100)], "at a third": third}.items():
        rows = bench.predict(run, record(system.truth, troubles))
        down = rows.query("@start + 10 <= row < @start + 99")
        spread = system.truth.std()[down["target"]].to_numpy()
        error = rmse((down["prediction"] - down["truth"]) / spread)
        yield Measure(f"plant {name}: error in standard deviations", error, most=0.15)
        yield Measure(f"plant {name}: share marked ok", (down["status"] == "ok").mean(), most=0.1)
        back = rows.query("@start + 110 <= row < @start + 200")
        ratios = [against_last(part) for _, part in back.groupby("target")]
        yield Measure(f"plant {name}, restarted: error ÷ last value's", np.mean(ratios), most=1)


def interpolation(bench: Bench, seed: int) -> Measures:
    """The historian stores a tag about once in 12 rows, and exports lines between."""
    system, habit = exchanger(seed), plant.Interpolated("inlet", 12, jitter=4)
    frame = record(system.truth, [habit])
    run = bench.train(frame, system.edges)
    later = bench.predict(run, frame).set_index(["row", "target"])["prediction"]
    gaps = []
    for rows in range(TEST + 100, TEST + 114, 2):
        live = bench.predict(run, record(system.truth[:rows], [habit]), latest=True)
        gaps += [abs(live["prediction"].to_numpy() - later[rows - 1].to_numpy()).max()]
    yield Measure("interpolated: largest gap to a live replay", max(gaps), most=1e-3)
    scored = bench.evaluate(run).loc["inlet", "n"] / (habit.stored(ROWS) >= TEST).sum()
    yield Measure("interpolated: labels scored per stored point", scored, 0.95, 1.05)


def true_ramps(bench: Bench, seed: int) -> Measures:
    """A setpoint ramps and rests, a totaliser counts, and a pump cycles."""
    rng, row = np.random.default_rng(seed), np.arange(ROWS)
    frame = record(exchanger(seed).truth[["steam"]], [plant.Counter("total", "steam")])
    frame["setpoint"] = np.interp(row, row[::15], rng.uniform(40, 60, ROWS // 30).repeat(2))
    frame["pump"] = frame["steam"] * (row % 170 < 100)
    drive = (frame["setpoint"] + frame["pump"]).shift(1).bfill()
    frame["level"] = drive.ewm(alpha=0.5).mean() + 0.05 * rng.standard_normal(ROWS)
    edges = [("steam", "total"), ("setpoint", "level"), ("pump", "level")]
    found, plain = (
        bench.evaluate(bench.train(frame, edges, **keys))["rmse"]
        for keys in ({}, {"as_read": "all"})
    )
    yield Measure("ramp, counter, cycling pump: error ÷ as read", (found / plain).max(), most=1.01)


def held_lab_values(bench: Bench, seed: int) -> Measures:
    """A soft sensor's target is sampled every 12 rows, and held flat in between."""
    system, task = works(seed), {"soft_sensor": True, "targets": ["north_pressure"]}
    errors = []
    for habit in plant.Held, plant.Sparse:
        frame = record(system.truth, [habit("north_pressure", 12, jitter=3)])
        rows = bench.predict(bench.train(frame, system.edges, **task), frame, system.truth)
        errors.append(rmse((rows["prediction"] - rows["truth"])[rows["row"] >= TEST]))
    yield Measure("held lab values: error ÷ that with blanks", errors[0] / errors[1], most=1.01)


def limits_and_angles(bench: Bench, seed: int) -> Measures:
    """One target rests on a floor, one is on or off, and one is a direction."""
    system = works(seed)
    toc, pressure, chlorine = (system.truth[tag] for tag in TARGETS)
    floor = float(toc.median())
    shapes = [
        plant.Switch("north_pressure", pressure.median()),
        plant.Angle("treated_chlorine", chlorine.median(), 70 / chlorine.std()),
    ]
    frame = record(system.truth, [*shapes, plant.Clipped("inlet_toc", low=floor)])
    run = bench.train(frame, system.edges)
    rows = bench.predict(run, frame).query("row >= @TEST")
    rain, switch, wind = (rows[rows["target"] == tag] for tag in TARGETS)
    beyond = pd.concat([rain["lower"] < floor, switch["lower"] < 0, switch["upper"] > 1])
    yield Measure("limits: share of bounds beyond them", beyond.mean(), most=0)
    yield Measure("limits: coverage", min(coverage(rain), coverage(switch)), least=0.85)
    passed = bench.predict(run, record(system.truth, shapes))
    below = passed.query("target == 'inlet_toc' and last < @floor - 0.3")
    yield Measure(
        "a passed floor: share of forecasts on it", (below["prediction"] >= floor).mean(), most=0.05
    )

    values = wind[["prediction", "lower", "upper"]]
    outside = ((values < 0) | (values > 360)).to_numpy().mean()
    yield Measure("angle: share of values outside 0 to 360", outside, most=0)
    misses = [rmse((wind[by] - wind["truth"] + 180) % 360 - 180) for by in ("prediction", "last")]
    yield Measure("angle: circular error ÷ last value's", misses[0] / misses[1], most=1)


def wild_inputs(bench: Bench, seed: int) -> Measures:
    """One input of a target reads 9000 for three rows, or is 60 times too large throughout."""
    system = exchanger(seed)
    run, start = bench.train(system.truth, system.edges), 1000
    normal = bench.predict(run, system.truth).query("@start <= row < @start + 3")
    yield Measure("healthy rows: share marked ok", (normal["status"] == "ok").mean(), least=1)
    for name, trouble in {
        "9000": plant.Stuck("steam", start, 3, 9000),
        "60 times too large": plant.Bias("steam", 0, gain=60),
    }.items():
        rows = bench.predict(run, record(system.truth, [trouble])).loc[normal.index]
        hit = rows["target"] == "outlet"
        named = rows["status"].astype(str).str.contains("steam")
        yield Measure(f"{name}: share of right statuses", (named == hit).mean(), least=1)
        yield Measure(f"{name}: width ÷ normal", width(rows[hit]) / width(normal[hit]), least=5)


CASES: list[Callable[[Bench, int], Measures]] = [
    outage,
    sparse_target,
    zeros_in_training,
    shutdown_in_new_data,
    interpolation,
    true_ramps,
    held_lab_values,
    limits_and_angles,
    wild_inputs,
]
