"""Correcting a model by its own errors, as their labels arrive.

A soft sensor that is named in `data.delay` kriges the errors at its latest lab values. Any other
target whose labels arrive adds a share of its mean error, if validation rows show that this helps.
Both read only the same stretch, and only so many rows of it.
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
MEMORIES = (8, 32, 128)  # of a bias update, in labels
WORTHWHILE = 0.05  # the share of the RMSE that it must remove, in each half of the validation rows
FEWEST_MEMORIES = 4  # that each half must be long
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


@dataclass(frozen=True)
class BiasUpdate:
    """Adds `gain` (targets, 1, 1) times the mean error, at each horizon, of `memory` rows."""

    gain: Tensor
    memory: int

    @classmethod
    def fit(cls, model: CoreModel, val: Samples) -> "BiasUpdate | None":
        """The memory that gains most, on the targets that gain enough; None if none does."""
        series, horizons = val.series, len(val.series.steps)
        origins = val.origins[-max(1024, BUDGETS.chunk_cells // 4 // model.lateness.numel()) :]
        gap = max(1, round(float(val.rows.sum() / len(val.origins))))
        most = len(origins) * gap / (2 * FEWEST_MEMORIES)
        memories = [n * gap for n in MEMORIES if max(n * gap, horizons) <= most]
        if not memories:
            return None
        point = model.run_network(series, origins).model
        errors = series.errors(series.labels(origins, val.rows), point)
        best, largest = None, 0.0
        for memory in memories:
            bias = _mean_errors(model, series, origins, errors, origins, memory) * ~errors.isnan()
            products = torch.stack([errors * errors, errors * bias, bias * bias]).nansum(2)
            halves = torch.stack([half.sum(2) for half in products.chunk(2, 2)], 1)
            total, agreed, power = halves
            gain = (agreed.sum(0) / power.sum(0)).nan_to_num(0.0).clamp(0, 1)
            saved = (1 - (1 - gain * (2 * agreed - gain * power) / total).sqrt()).amin(0)
            if (sum_saved := float(saved[saved >= WORTHWHILE].sum())) > largest:
                best, largest = (
                    cls((gain * (saved >= WORTHWHILE))[:, None, None], memory),
                    sum_saved,
                )
        return best

    def __call__(self, model: CoreModel, series: Series, origins: Tensor, point: Tensor) -> Tensor:
        """What to add to the forecasts `point`, which save running the network there again."""
        reach = self.memory + model.task.horizon + max([1, *model.task.delays.values()])
        size = max(8 * reach, BUDGETS.chunk_cells // point[..., 0].numel())
        counts, found = (origins // size).unique_consecutive(return_counts=True)[1].tolist(), []
        for batch, given in zip(origins.split(counts), point.split(counts, 2), strict=True):
            rows = torch.arange(max(0, int(batch[0]) - reach), int(batch[-1]) + 1)
            rows = rows[rows - series.first[rows] >= series.span - 1]
            others = rows[~torch.isin(rows, batch)]
            rows, order = torch.cat([batch, others]).sort()
            made = torch.cat([given, model.run_network(series, others).model], 2)[..., order]
            errors = series.errors(series.labels(rows), made)
            found.append(_mean_errors(model, series, rows, errors, batch, self.memory))
        return torch.cat(found, 2) * self.gain


def _mean_errors(
    model: CoreModel, series: Series, rows: Tensor, errors: Tensor, origins: Tensor, memory: int
) -> Tensor:
    """By each origin, the mean of the latest `errors` from `rows` whose labels have arrived.

    Each is cut off at `FARTHEST`, so that an absurd reading counts for little.
    """
    terms = torch.stack([errors.nan_to_num(0.0).clamp(-FARTHEST, FARTHEST), ~errors.isnan()])
    totals = torch.nn.functional.pad(terms.cumsum(3, dtype=torch.float64), (1, 0))
    latest, before = origins - model.lateness[..., None], series.first[origins] - 1
    now, then = (
        totals.gather(
            3, torch.searchsorted(rows, end.maximum(before), right=True).expand(2, -1, -1, -1)
        )
        for end in (latest, latest - memory)
    )
    total, count = now - then
    return (total / count.clamp(min=1)).float()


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
    """A model's corrections, by default none, and a `note` on them for the user."""

    labs: list[LabUpdate] = field(default_factory=list)
    bias: BiasUpdate | None = None
    note: str = ""

    @classmethod
    def fit(cls, model: CoreModel, train: Samples, val: Samples) -> "Drift":
        task = model.task
        labs = [lab for at in kriged(task) if (lab := _choose(model, train, val, at))]
        arriving = task.horizon and task.delays.keys() & set(task.hidden)
        bias = BiasUpdate.fit(model, val) if arriving or not task.hidden else None
        notes = []
        if names := listing(task.targets[at] for at in cls(labs, bias).targets):
            notes.append(f"Corrected for drift, by the readings that have arrived: {names}.")
        if drifting := _drifting(model, val):
            notes.append(
                f"The errors of {listing(drifting)} drift. If lab values arrive in service, say "
                f"how late in data.delay, such as {{{drifting[0]}: 10}}, and they will correct it."
            )
        return cls(labs, bias, " ".join(notes))

    @property
    def targets(self) -> list[int]:
        """The places of the targets that are corrected."""
        biased = self.bias.gain.nonzero()[:, 0].tolist() if self.bias else []
        return [lab.target for lab in self.labs] + biased

    @property
    def memory(self) -> int:
        """The rows of errors that a correction reads."""
        return max([self.bias.memory if self.bias else 0, *(lab.memory for lab in self.labs)])

    def __call__(
        self, model: CoreModel, series: Series, origins: Tensor, point: Tensor
    ) -> tuple[Tensor, Tensor]:
        """What to add to the network's forecast, and the variance left beyond the usual."""
        shift, variance = torch.zeros(2, *point.shape)
        if self.bias:
            shift = self.bias(model, series, origins, point)
        for lab in self.labs:
            shift[lab.target, 0], posterior = lab(model, series, origins, point[lab.target, 0])
            variance[lab.target, 0] = (posterior / lab.usual - 1).clamp(min=0)
        return shift, variance
