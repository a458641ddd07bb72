"""For a target with very many causes, find the few that it depends on.

Readings (a cause at one lag) are added greedily to a small spline model with pairwise products,
for as long as its cross-validated error on the training rows falls.
"""

from collections import defaultdict
from itertools import combinations

import numpy as np
import torch
from torch import Tensor

from dualflow.data.series import Series
from dualflow.data.task import Link, Task

MOST_CAUSES, MOST_SOFT_CAUSES = 32, 12  # a target with more is screened
MOST_SAMPLES = 5000
INTERACTING = 5  # products are formed among this many of the chosen readings
FOLDS = 5
WORTHWHILE = 0.985  # the share of the error that must be left, at most, for a reading to stay
_KNOTS = torch.tensor([-1.3, -0.6, 0.0, 0.6, 1.3])[:, None]


def screen(task: Task, series: Series, origins: Tensor, rows: np.ndarray) -> Task:
    """The layout without the links that the training samples, labelled in `rows`, do not need."""
    into: dict[str, list[Link]] = defaultdict(list)
    for link in task.links:
        into[link.effect] += [link] if link.hops else []
    most = MOST_SOFT_CAUSES if task.hidden else MOST_CAUSES
    crowded = [k for k, name in enumerate(task.targets) if len(into[name]) > most]
    if not crowded:
        return task
    budget = min(MOST_SAMPLES, max(500, 2**25 // (len(task.nodes) * series.span)))
    origins = origins[:: len(origins) // budget + 1]
    windows, labels = (
        series.inputs(origins).windows.contiguous(),
        series.labels(origins, rows)[:, -1],
    )
    readings = _Readings(windows)
    unused: set[Link] = set()
    for k in crowded:
        links = into[task.targets[k]]
        own = windows[task.own_taps[k]]
        causes = torch.tensor([task.position[link.cause] for link in links])
        chosen = _choose(readings, causes, own[: 0 if task.hidden else None], labels[k])
        unused |= {link for link in links if task.position[link.cause] not in chosen}
    return task.without(unused)


class _Readings:
    """Every (node, lag), numbered node by node, with a few shapes to correlate errors with."""

    def __init__(self, windows: Tensor) -> None:
        self.span = windows.shape[1]
        self.level = windows.clamp(-4, 4).flatten(0, 1)
        self.step = _unit(windows.diff(dim=1, prepend=windows[:, :1]).flatten(0, 1)).clamp(-4, 4)
        shapes = [self.level, self.step, self.level.abs(), (2 * self.level).sin()]
        self.shapes = torch.stack([_unit(shape) for shape in shapes])

    def design(self, chosen: list[int], rows: Tensor) -> Tensor:
        level = self.level[chosen][:, rows]
        bends = (level[:, None] - _KNOTS).relu().flatten(0, 1)
        factors = torch.stack([level, level.abs()], 1)[:INTERACTING]
        products = [(a[:, None] * b).flatten(0, 1) for a, b in combinations(factors, 2)]
        kinks = [torch.stack([a + b, a - b]).abs() for a, b in combinations(level[:INTERACTING], 2)]
        return torch.cat([level, self.step[chosen][:, rows], bends, *products, *kinks])

    def shortlist(self, errors: Tensor, chosen: list[int], allowed: Tensor) -> list[list[int]]:
        """Readings, alone or in pairs, that go with `errors`, their size or their interactions."""
        size = torch.where(errors == 0, 0, errors.abs() - errors.abs()[errors != 0].mean())
        partners = errors * self.level[chosen[:INTERACTING]]
        alone = torch.stack([errors, size.nan_to_num(0.0)]) @ self.shapes.flatten(0, 1).T
        scores = [*alone.square().unflatten(1, (len(self.shapes), -1)).sum(1)]
        scores += [(partners @ self.shapes[0].T).square().amax(0)] if chosen else []
        lists = []
        for score in scores:
            best, lag = torch.where(allowed, score, -1).view(-1, self.span).max(1)
            nodes = [n for n in best.topk(2).indices.tolist() if best[n] >= 0]
            found = [node * self.span + int(lag[node]) for node in nodes]
            lists += [found[:1], found[1:], found]
        latest = allowed.nonzero()[:, 0]
        latest = latest[latest % self.span == self.span - 1]
        if len(latest) > 1:
            pairs = ((self.shapes[0, latest] * errors) @ self.shapes[0, latest].T).abs().triu(1)
            lists.append(latest[list(divmod(int(pairs.argmax()), len(latest)))].tolist())
        return [list(found) for found in dict.fromkeys(map(tuple, lists)) if found]


def _unit(values: Tensor) -> Tensor:
    centred = values - values.mean(1, keepdim=True)
    return centred / centred.square().mean(1, keepdim=True).sqrt().clamp(min=1e-6)


def _choose(readings: _Readings, causes: Tensor, own: Tensor, label: Tensor) -> set[int]:
    """The nodes among `causes` that help to predict `label`, given the target's `own` past."""
    rows = (~label.isnan()).nonzero()[:, 0]
    if len(rows) < 2 * FOLDS:
        return set(causes[:MOST_SOFT_CAUSES].tolist())
    past = own[:, rows]
    y = _unit((label[rows] - past[-1:].sum(0))[None])[0].clamp(-5, 5).double()
    past = torch.cat([torch.ones(1, len(rows)), past[-1:], _unit(past.diff(dim=0))])

    def held_out(chosen: list[int]) -> Tensor:
        x = torch.cat([past, readings.design(chosen, rows)]).double()
        folds = x.tensor_split(FOLDS, 1)
        grams = torch.stack([fold @ fold.T for fold in folds])
        moments = torch.stack([f @ v for f, v in zip(folds, y.tensor_split(FOLDS), strict=True)])
        rest = grams.sum(0) - grams + 3 * torch.eye(len(x))
        fits = torch.linalg.solve(rest, moments.sum(0) - moments)
        return y - torch.cat([fit @ fold for fit, fold in zip(fits, folds, strict=True)])

    def cost(chosen: list[int]) -> float:
        return float(held_out(chosen).clamp(-5, 5).square().mean() + 1e-4) / WORTHWHILE ** len(
            chosen
        )

    allowed = torch.zeros(len(readings.level), dtype=torch.bool)
    allowed.view(-1, readings.span)[causes] = True
    chosen: list[int] = []
    best = np.inf  # the first reading is taken even if it does not help: a target needs an edge
    while len(chosen) < MOST_CAUSES:
        errors = torch.zeros_like(label).index_put_((rows,), held_out(chosen).float())
        trials = [chosen + more for more in readings.shortlist(errors, chosen, allowed)]
        lowest, trial = min(((cost(trial), trial) for trial in trials), default=(np.inf, []))
        if lowest >= best:
            break
        best, chosen = lowest, trial
        allowed[chosen] = False
        for reading in chosen[:INTERACTING]:  # an early stand-in may no longer be needed
            fewer = [other for other in chosen if other != reading]
            if fewer and (lowest := cost(fewer)) < best:
                best, chosen = lowest, fewer
    return {reading // readings.span for reading in chosen}
