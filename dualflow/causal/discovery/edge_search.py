"""Evidence on each edge of a graph, and on the other pairs of columns that seem to be tied."""

from collections.abc import Collection

import numpy as np

from dualflow.causal.discovery.linear_refit import linear_rises
from dualflow.causal.discovery.probes import LEAST_SHARE, Columns
from dualflow.causal.discovery.refit import DISMISSED, Evidence, Refit
from dualflow.data.splits import Part
from dualflow.data.task import neighbours, reach
from dualflow.model.model import Model
from dualflow.model.subset import Subset

FEWEST_ROWS, ENOUGH_ROWS, MOST_ROWS = 30, 2048, 8192  # per effect
BUDGET = 2**20  # rows × (nodes + edges), which decides between the last two
LONGEST = 32  # lags are searched up to this, or to twice the model's window
SEARCHES, SHORTLIST = 2, 4  # rounds of looking for missing causes, and how many each may bring

Pair = tuple[str, str]


def gather_evidence(model: Model, subset: Subset) -> tuple[dict[Pair, Evidence], int]:
    """Evidence by (cause, effect) from the rows before the test, and how many pairs were searched.

    An edge of the graph may act within one row. Any other cause must come before its effect,
    except at horizon 0 if the graph does not place it downstream.
    """
    config, task, frame = model.config, model.task, subset.table.frame
    names, first = sorted(frame.columns), subset.samples.series.first.numpy()
    used = subset.samples.rows if subset.parts is None else subset.parts <= Part.VAL
    longest = min(max(LONGEST, 2 * task.lags.window), max(2, int(used.sum()) // 10))
    readings = [frame[name].to_numpy() for name in names]
    columns = Columns.of(readings, used, first, config.data.max_gap, task.lags.window, longest)
    place, forecasts = {name: at for at, name in enumerate(names)}, config.data.horizon > 0
    offered = columns.usable & ~np.isin(names, task.targets if task.hidden else ())

    def among(chosen: Collection[str], mask: np.ndarray) -> list[int]:
        return sorted(place[name] for name in chosen if name in place and mask[place[name]])

    order = np.random.default_rng(0).permutation(np.flatnonzero(used))
    order = order[order - first[order] >= min(4, subset.samples.series.span - (not forecasts))]
    size = len(task.nodes) + len(task.graph.edges)
    most = min(MOST_ROWS, max(ENOUGH_ROWS, BUDGET // size))
    rows = {at: _rows(columns, at, order, most) for at in among(task.nodes, columns.moves)}
    waiting = [at for at in rows if len(rows[at]) >= FEWEST_ROWS]

    # Also tried are the sensors that a soft sensor reads without an edge, and an effect's own
    # effects, which show whether the graph is the wrong way round.
    effects = neighbours(task.graph.edges)
    causes = neighbours((effect, cause) for cause, effect in task.graph.edges)
    read = neighbours((link.effect, link.cause) for link in task.links if link.hops == 1)
    given = {at: among(causes[names[at]], columns.usable) for at in waiting}
    extra = {
        at: among((effects[names[at]] | read[names[at]]) - causes[names[at]], offered)
        for at in waiting
    }
    tried = {at: {at, *given[at], *extra[at]} for at in waiting}
    searched = sum(offered.sum() - offered[[at, *given[at]]].sum() for at in waiting)

    found: dict[int, dict[int, Evidence]] = {}
    for search in range(SEARCHES + 1):
        left = {}
        for at in waiting:
            below = () if forecasts else reach([names[at]], effects)
            earlier = [cause for cause in extra[at] if forecasts or names[cause] in below]
            fit = Refit(columns, at, given[at] + extra[at], rows[at], earlier)
            ranked = fit.used()[::-1]  # the weakest first, and the graph's own causes last
            extra[at] = [cause for cause in ranked if cause in extra[at]]
            if search and found[at].keys() >= set(extra[at]):
                continue  # the fit took none of the newcomers
            before = found.get(at, {})
            settled = {c: e for c, e in before.items() if c in given[at] and e.p_value > DISMISSED}
            idle = [cause for cause in given[at] if cause not in (*ranked, *settled)]
            active = [cause for cause in ranked if cause in given[at]]
            found[at] = settled | fit.test([*extra[at], *idle, *active])
            left[at] = rows[at], fit.errors()
        if search == SEARCHES or not left:
            break
        echoes, waiting = columns.echoes(np.flatnonzero(offered), [*left.values()], forecasts), []
        for at, echo in zip(left, echoes, strict=True):
            echo[list(tried[at])] = 0
            best = np.argsort(-echo, kind="stable")[:SHORTLIST]
            if new := best[echo[best] > 2 * np.log(len(names))].tolist():
                extra[at] += new
                tried[at].update(new)
                waiting.append(at)

    for at, tests in found.items():
        others = [cause for cause in tests if cause not in given[at]]
        for group in filter(None, (others, given[at])):  # no newcomer weakens a given cause
            beside = [*group, *(cause for cause in given[at] if cause not in group)]
            rises, window = linear_rises(columns, at, beside, rows[at], config.data.horizon)
            for cause, rise in zip(group, rises, strict=False):
                tests[cause] = tests[cause].pooled(rise, window)

    # A seldom-read cause may act between its readings, so finding nothing says nothing.
    seldom = columns.read.sum(1) < LEAST_SHARE * used.sum()
    return {
        (names[cause], names[effect]): evidence
        for effect, tests in found.items()
        for cause, evidence in tests.items()
        if evidence.p_value <= DISMISSED or not seldom[cause]
    }, searched


def _rows(columns: Columns, effect: int, order: np.ndarray, most: int) -> np.ndarray:
    """The first `most` rows in `order` that have a reading, and every move if there are few."""
    read, values = columns.read[effect], columns.values[effect]
    rows = order[read[order]]
    unbroken = rows[read[rows - 1]]
    rows = unbroken if len(unbroken) > 0.7 * len(rows) else rows
    moved = rows[values[rows] != values[rows - 1]]
    return np.union1d(rows[:most], moved if len(moved) < most / 2 else moved[:0])
