"""Correcting a soft sensor's drift by its errors at the latest lab values.

A Gaussian process kriges those errors over time and over the state of the causes. It reads only
the same stretch, and only so many rows of it.
"""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from dualflow.budgets import BUDGETS
from dualflow.data.angles import whole_turns
from dualflow.data.task import Task
from dualflow.data.windows.samples import Samples
from dualflow.data.windows.series import Series
from dualflow.errors import listing
from dualflow.model.core import CoreModel
from dualflow.stats.gaussian_process import Kernel, Points

# Lab values that are kriged at once: so many per row between two, which bounds the cost of a row.
# On a gas turbine's NOx, 32, 64 and 128 gave errors of 1.08, 1 and 0.95.
LABELS_PER_ROW, LABELS = 12, (32, 128)
FITTED_LABELS, BLOCK = 1536, 64  # the latest that fit a kernel, and how many are taken together
FARTHEST = 5.0  # standard deviations
CLEAR = 2.0  # standard errors by which a gain on validation rows is no chance
LIKELY_DELAY, PERSISTENT = 10, 0.4  # rows, and a correlation over them that is worth 8% of the RMSE


def kriged(task: Task) -> list[int]:
    """The targets that correct themselves with lab values, by their places."""
    late = task.delays if task.horizon == 0 else {}
    return [at for at, name in enumerate(task.hidden) if name in late]


@dataclass(frozen=True)
class LabUpdate:
    """One soft sensor's correction, from its last `labels` lab values within `memory` rows.

    Attributes:
        gap: the usual rows between two lab values.
        usual: the median variance of a corrected estimate.
    """

    target: int
    kernel: Kernel
    gap: float
    labels: int
    memory: int
    usual: float = 1.0

    @classmethod
    def fit(cls, model: CoreModel, samples: Samples, target: int) -> "LabUpdate | None":
        """From the latest labels of the samples; None if there are hardly any."""
        series = samples.series
        rows = samples.origins[~series.readings[samples.origins, target].isnan()][-FITTED_LABELS:]
        if len(rows) < 4:
            return None
        gap = float(rows.diff().median())
        labels = int(min(max(LABELS_PER_ROW * gap, LABELS[0]), LABELS[1]))
        memory = round(1.5 * labels * gap) + int(model.lateness[target])
        points, errors = _lab_errors(model, series, rows, target, gap)
        size = len(rows) // -(len(rows) // -BLOCK)
        blocks = torch.arange(len(rows) % size, len(rows)).view(-1, size)
        update = cls(target, Kernel.fit(points.at(blocks), errors[blocks]), gap, labels, memory)
        variance = update(model, series, rows[-BLOCK:], points.estimate[-BLOCK:])[1]
        return replace(update, usual=float(variance.median()))

    def __call__(
        self, model: CoreModel, series: Series, origins: Tensor, estimate: Tensor
    ) -> Tensor:
        """(2, batch) the expected error of each `estimate`, and its variance."""
        low = max(0, int(origins[0]) - self.memory)
        rows = (~series.readings[low : int(origins[-1]) + 1, self.target].isnan()).nonzero()[:, 0]
        rows = (rows + low)[rows + low - series.first[rows + low] >= series.span - 1]
        rows = torch.cat([origins[:1] * 0 - 1, rows])  # so that there is always one to leave out
        stop = torch.searchsorted(rows, origins - model.lateness[self.target], right=True)
        start = torch.searchsorted(rows, (origins - self.memory).maximum(series.first[origins]))
        spans = torch.stack([start.maximum(stop - self.labels), stop], 1)
        seen, errors = _lab_errors(model, series, rows.clamp(min=0), self.target, self.gap)
        new, found = _points(model, series, origins, estimate, self.target, self.gap), []
        for batch in torch.arange(len(origins)).split(BUDGETS.chunk_cells // self.labels**2):
            ends, group = spans[batch].unique_consecutive(return_inverse=True, dim=0)
            places = ends[:, 1:] + torch.arange(-self.labels, 0)
            unread, places = places < ends[:, :1], places.clamp(min=0)
            window = seen.at(places), errors[places].masked_fill(unread, torch.nan)
            found.append(torch.stack(self.kernel.posterior(*window, new.at(batch), group)))
        return torch.cat(found, 1).float()


def _points(
    model: CoreModel, series: Series, rows: Tensor, estimate: Tensor, target: int, gap: float
) -> Points:
    """The state is the last reading of each of the target's causes."""
    cause, effect = model.task.link_ends
    channels = torch.from_numpy(cause[effect == target])
    last = series.last(rows)[:, channels] * model.network.live[channels, 0, 0]
    state = (last - whole_turns(last, series.turn[channels])).clamp(-FARTHEST, FARTHEST)
    estimate = estimate.clamp(-FARTHEST, FARTHEST)
    return Points(rows.double() / gap, estimate.double(), state.double())


def _lab_errors(
    model: CoreModel, series: Series, rows: Tensor, target: int, gap: float
) -> tuple[Points, Tensor]:
    estimates = model.run_network(series, rows).model
    errors = series.errors(series.labels(rows), estimates)[target, 0].double()
    return _points(model, series, rows, estimates[target, 0], target, gap), errors


def _choose(model: CoreModel, train: Samples, val: Samples, target: int) -> LabUpdate | None:
    """The target's update. Its attention flow is switched off unless it clearly adds to that.

    The flow can learn past drift by heart, from inputs that drifted at the same time.
    """
    series, shrink = train.series, model.network.shrink[target]
    seen, rows = Samples.within(series, train.rows | val.rows), val.origins[-FITTED_LABELS:]
    fitted, found = float(shrink), []
    for share in (0.0, fitted) if fitted and model.network.uses_linear else (fitted,):
        shrink.fill_(share)
        if (update := LabUpdate.fit(model, seen, target)) is None:
            shrink.fill_(fitted)
            return None
        points, errors = _lab_errors(model, series, rows, target, update.gap)
        left = errors - update(model, series, rows, points.estimate)[0]
        found.append((share, update, left[~left.isnan()].square()))
    saved = found[0][2] - found[-1][2]
    share, update, _ = found[-bool(saved.sum() > CLEAR * saved.square().sum().sqrt())]
    shrink.fill_(share)
    return update


def _drifting(model: CoreModel, val: Samples) -> list[str]:
    """The uncorrected soft sensors whose last validation error says much about the next one."""
    task, origins, found = model.task, val.origins[-4 * FITTED_LABELS :], []
    if task.delays.keys() >= set(task.hidden):
        return []
    point = model.run_network(val.series, origins).model
    for name, errors in zip(
        task.targets, val.series.errors(val.series.labels(origins), point)[:, 0], strict=True
    ):
        rows, errors = origins[~errors.isnan()], errors[~errors.isnan()]
        earlier = torch.searchsorted(rows, rows - LIKELY_DELAY, right=True) - 1
        now, then = errors[earlier >= 0], errors[earlier[earlier >= 0]]
        alike = float(torch.cosine_similarity(now, then, 0))
        if name not in task.delays and alike > max(PERSISTENT, CLEAR / (len(now) + 1) ** 0.5):
            found.append(name)
    return found


@dataclass(frozen=True)
class Drift:
    """The corrections of a model's soft sensors, by default none, and a `note` for the user."""

    labs: list[LabUpdate] = field(default_factory=list)
    note: str = ""

    @classmethod
    def fit(cls, model: CoreModel, train: Samples, val: Samples) -> "Drift":
        task = model.task
        labs = [lab for at in kriged(task) if (lab := _choose(model, train, val, at))]
        notes = []
        if names := listing(name for name in task.hidden if name in task.delays):
            notes.append(f"Corrected for drift, by the readings that have arrived: {names}.")
        if drifting := _drifting(model, val):
            notes.append(
                f"The errors of {listing(drifting)} drift. If lab values arrive in service, say "
                f"how late in data.delay, such as {{{drifting[0]}: 10}}, and they will correct it."
            )
        return cls(labs, " ".join(notes))

    @property
    def memory(self) -> int:
        """The rows of errors that a correction reads."""
        return max((lab.memory for lab in self.labs), default=0)

    def __call__(
        self, model: CoreModel, series: Series, origins: Tensor, point: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return what to add to the network's estimates, and the variance beyond the usual."""
        shift, variance = torch.zeros(2, *point.shape)
        for lab in self.labs:
            shift[lab.target, 0], posterior = lab(model, series, origins, point[lab.target, 0])
            variance[lab.target, 0] = (posterior / lab.usual - 1).clamp(min=0)
        return shift, variance
