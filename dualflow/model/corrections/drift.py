"""Correcting a soft sensor's drift by its errors at the latest lab values.

A Gaussian process kriges those errors over time and over the state of the causes. It reads only
the same stretch, and only so many rows of it.
"""

import math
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
_LABELS_PER_ROW, _FEWEST_LABELS, _MOST_LABELS = 12, 32, 128
_UNEVENNESS = 1.5  # times their usual span, within which those labels are looked for
_FEWEST_TO_FIT, _FITTED_LABELS = 4, 1536  # the latest labels, on which a kernel is fitted
_BLOCK = 64  # labels that its likelihood takes together
_FARTHEST = 5.0  # standard deviations up to which a state is told from another
_CLEAR = 2.0  # standard errors by which a gain on validation rows is no chance
_LIKELY_DELAY, _PERSISTENT = 10, 0.4  # rows, and a correlation over them worth 8% of the RMSE


def kriged(task: Task) -> list[int]:
    """Return the places of the targets that correct themselves with lab values."""
    delays = task.delays if task.horizon == 0 else {}
    return [at for at, name in enumerate(task.hidden) if name in delays]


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
        """Return the fit to the samples' latest labels; None if there are hardly any."""
        series = samples.series
        rows = samples.origins[~series.readings[samples.origins, target].isnan()][-_FITTED_LABELS:]
        if len(rows) < _FEWEST_TO_FIT:
            return None
        gap = float(rows.diff().median())
        labels = int(min(max(_LABELS_PER_ROW * gap, _FEWEST_LABELS), _MOST_LABELS))
        memory = round(_UNEVENNESS * labels * gap) + int(model.lateness[target])

        points, errors = _lab_errors(model, series, rows, target, gap)
        block_size = len(rows) // math.ceil(len(rows) / _BLOCK)
        blocks = torch.arange(len(rows) % block_size, len(rows)).view(-1, block_size)
        update = cls(target, Kernel.fit(points.at(blocks), errors[blocks]), gap, labels, memory)
        _, variance = update(model, series, rows[-_BLOCK:], points.estimate[-_BLOCK:])
        return replace(update, usual=float(variance.median()))

    def __call__(
        self, model: CoreModel, series: Series, origins: Tensor, estimate: Tensor
    ) -> Tensor:
        """Return the expected error of each `estimate`, and its variance. Shape (2, batch)."""
        rows = self._label_rows(series, origins)
        seen, errors = _lab_errors(model, series, rows.clamp(min=0), self.target, self.gap)
        asked = _points(model, series, origins, estimate, self.target, self.gap)

        # Each origin reads a span of those labels. Origins with the same span share the solve.
        stop = torch.searchsorted(rows, origins - model.lateness[self.target], right=True)
        start = torch.searchsorted(rows, (origins - self.memory).maximum(series.first[origins]))
        spans = torch.stack([start.maximum(stop - self.labels), stop], 1)
        posteriors = []
        for batch in torch.arange(len(origins)).split(BUDGETS.chunk_cells // self.labels**2):
            distinct, span_of = spans[batch].unique_consecutive(return_inverse=True, dim=0)
            places = distinct[:, 1:] + torch.arange(-self.labels, 0)
            is_unread = places < distinct[:, :1]
            places = places.clamp(min=0)
            read = errors[places].masked_fill(is_unread, torch.nan)
            posterior = self.kernel.posterior(seen.at(places), read, asked.at(batch), span_of)
            posteriors.append(torch.stack(posterior))
        return torch.cat(posteriors, 1).float()

    def _label_rows(self, series: Series, origins: Tensor) -> Tensor:
        """Return the rows with a lab value that any origin may read, after a -1 that none reads."""
        rows = torch.arange(max(0, int(origins[0]) - self.memory), int(origins[-1]) + 1)
        has_label = ~series.readings[rows, self.target].isnan()
        has_window = rows - series.first[rows] >= series.span - 1
        return torch.cat([torch.tensor([-1]), rows[has_label & has_window]])


def _points(
    model: CoreModel, series: Series, rows: Tensor, estimate: Tensor, target: int, gap: float
) -> Points:
    """Return where the `rows` lie for the kernel: their time, estimate and causes' readings."""
    cause, effect = model.task.link_ends
    channels = torch.from_numpy(cause[effect == target])
    last = series.last(rows)[:, channels] * model.network.live[channels, 0, 0]
    state = (last - whole_turns(last, series.turn[channels])).clamp(-_FARTHEST, _FARTHEST)
    estimate = estimate.clamp(-_FARTHEST, _FARTHEST)
    return Points(rows.double() / gap, estimate.double(), state.double())


def _lab_errors(
    model: CoreModel, series: Series, rows: Tensor, target: int, gap: float
) -> tuple[Points, Tensor]:
    """Return the `_points` of some rows, and the network's errors there."""
    estimates = model.run_network(series, rows).model
    errors = series.errors(series.labels(rows), estimates)[target, 0].double()
    return _points(model, series, rows, estimates[target, 0], target, gap), errors


def _choose(model: CoreModel, train: Samples, val: Samples, target: int) -> LabUpdate | None:
    """Return the target's update, and switch its attention flow off unless that clearly helps.

    The flow can learn past drift by heart, from inputs that drifted at the same time.
    """
    series, flow_share = train.series, model.network.shrink[target]
    seen = Samples.within(series, train.rows | val.rows)
    rows = val.origins[-_FITTED_LABELS:]
    fitted = float(flow_share)
    shares = (0.0, fitted) if fitted and model.network.uses_linear else (fitted,)
    updates, squared_errors = [], []
    for share in shares:
        flow_share.fill_(share)
        if (update := LabUpdate.fit(model, seen, target)) is None:
            flow_share.fill_(fitted)
            return None
        points, errors = _lab_errors(model, series, rows, target, update.gap)
        corrected = errors - update(model, series, rows, points.estimate)[0]
        updates.append(update)
        squared_errors.append(corrected[~corrected.isnan()].square())

    gains = squared_errors[0] - squared_errors[-1]
    best = -1 if gains.sum() > _CLEAR * gains.square().sum().sqrt() else 0
    flow_share.fill_(shares[best])
    return updates[best]


def _drifting(model: CoreModel, val: Samples) -> list[str]:
    """Return the uncorrected soft sensors whose last validation error says much about the next."""
    task, series = model.task, val.series
    if task.delays.keys() >= set(task.hidden):
        return []
    origins = val.origins[-4 * _FITTED_LABELS :]
    all_errors = series.errors(series.labels(origins), model.run_network(series, origins).model)
    names = []
    for name, errors in zip(task.targets, all_errors[:, 0], strict=True):
        rows, errors = origins[~errors.isnan()], errors[~errors.isnan()]
        earlier = torch.searchsorted(rows, rows - _LIKELY_DELAY, right=True) - 1
        now, then = errors[earlier >= 0], errors[earlier[earlier >= 0]]
        correlation = float(torch.cosine_similarity(now, then, 0))
        by_chance = _CLEAR / math.sqrt(len(now) + 1)
        if name not in task.delays and correlation > max(_PERSISTENT, by_chance):
            names.append(name)
    return names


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
