"""Combining the model with simple forecasts, by how each has done of late.

For each target, a ridge regression with forgetting predicts the model's error from how far each
simple forecast lies from the model's (Granger and Ramanathan, 1984). While the plant runs as it did
in training the weights stay near zero. After a change they move to whatever is right again.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from dualflow.budgets import BUDGETS
from dualflow.data.angles import whole_turns
from dualflow.data.windows.filling import NEVER
from dualflow.data.windows.series import Series
from dualflow.model.online.ledger import Ledger
from dualflow.model.online.schedule import Schedule
from dualflow.model.online.simple_forecasts import recent_mean, seasonal_mean, window_means
from dualflow.stats.least_squares import bounded_solution

# Forgetting in stairs: the weights of three nested windows, and their lengths in blocks. A label's
# weight halves after ten blocks and again after twenty, and is exactly zero after thirty.
_WINDOWS = ((2, 10), (1, 20), (1, 30))
_ERROR_BLOCKS = (1, 4)  # over which the model's recent mean error is taken
_MEAN_BLOCKS = 2  # over which the target's recent mean is taken
PROFILE_CYCLES = 7  # of the shortest season: a week of days
_ANCHORS = (0.0, 0.3, 1.0)  # the steps that are learned from, as shares of the horizon

_FORECASTS, _REGRESSORS = range(2)  # the arrays of its ledger

# These are in usual errors, and were chosen on the training and validation rows of ten data sets.
_PENALTY = 0.5  # on a weight's square, against the mean squared error
_RELATIVE_PENALTY = 0.01  # of a regressor's own mean square, which steadies it after a large change
_HUBER = 2.0  # an error beyond this weighs less
_FARTHEST = 4.0  # a simple forecast counts as at most this far off, so that no old spike returns
_SMALLEST_ERROR = 1e-4  # standard deviations, for a target that was never wrong


@dataclass(frozen=True)
class Combination:
    """The settings of the combination. What it learns from is kept in a `Ledger`.

    Attributes:
        usual: (targets, horizons, 1) the size of an error in training.
        lateness: (targets, horizons) how many rows after an origin its label has arrived.
        periods: the rows in each of the model's seasons, the shortest first.
    """

    schedule: Schedule
    usual: np.ndarray
    lateness: np.ndarray
    periods: tuple[int, ...]

    @cached_property
    def anchors(self) -> np.ndarray:
        """The places of the few horizons whose errors are learned from."""
        return np.unique(np.round(np.array(_ANCHORS) * (self.usual.shape[1] - 1))).astype(int)

    @cached_property
    def wait(self) -> int:
        """The most rows until an origin has all the labels that will ever arrive."""
        return int(self.lateness[self.lateness < NEVER].max(initial=0))

    @property
    def memory(self) -> int:
        """How many rows before an origin have forecasts that bear on its combination."""
        blocks = _WINDOWS[-1][1] + 1 + _ERROR_BLOCKS[-1]
        return blocks * self.schedule.block + 2 * self.wait

    @property
    def reach(self) -> int:
        """How many rows before an origin the simple forecasts read."""
        seasonal = [period * cycles for period, cycles in self._profiles]
        return max([_MEAN_BLOCKS * self.schedule.block, *seasonal])

    def density(self, series: Series) -> float:
        """Return the share of a series' origins that are sampled: all, if it has no clock."""
        return 1.0 if series.clock_steps is None else self.schedule.density

    def newest_labelled(self, origins: np.ndarray, horizons: np.ndarray) -> np.ndarray:
        """Return the latest origin whose label each knows: (targets or 1, horizons, batch)."""
        lateness = self.lateness[:, horizons, None]
        if (lateness == lateness[:1]).all():
            lateness = lateness[:1]  # one search then serves all targets
        return origins - lateness

    def new_ledger(self) -> Ledger:
        """Return an empty ledger of the model's forecasts and the regressors, at the anchors."""
        targets, anchors = len(self.usual), len(self.anchors)
        regressors = 3 + len(self._profiles) + len(_ERROR_BLOCKS)
        return Ledger((targets, anchors), (regressors, targets, anchors))

    def note(
        self,
        ledger: Ledger,
        series: Series,
        origins: np.ndarray,
        point: np.ndarray,
        last: np.ndarray,
    ) -> None:
        """Enter the model's forecasts `point` from some sampled origins in the `ledger`.

        `last` (targets, 1, batch) is each last reading, or NaN where it is out of date.
        """
        point = point[:, self.anchors]
        blank = np.zeros((len(ledger.arrays[_REGRESSORS]), *point.shape), np.float32)
        ledger.add(origins, point, blank)  # first, since each origin reads the errors of the others
        errors = self._errors(ledger, series)
        regressors = self._regressors(ledger, errors, series, origins, point, last, self.anchors)
        ledger.arrays[_REGRESSORS][..., -len(origins) :] = regressors

    def shift(
        self,
        ledger: Ledger,
        series: Series,
        origins: np.ndarray,
        point: np.ndarray,
        last: np.ndarray,
    ) -> np.ndarray:
        """Return what to add to the model's forecasts `point` (targets, horizons, batch)."""
        if not len(ledger.origins):
            return np.zeros_like(point)
        errors = self._errors(ledger, series)
        horizons = np.arange(point.shape[1])
        regressors = self._regressors(ledger, errors, series, origins, point, last, horizons)
        weights = self._weights(ledger, errors, series, origins)
        return np.einsum("rthb,rtb->thb", regressors, weights)

    # The regressors

    @cached_property
    def _profiles(self) -> list[tuple[int, int]]:
        """The period and the number of cycles of each seasonal forecast."""
        latest_cycles = [(period, 1) for period in self.periods]
        return latest_cycles + [(period, PROFILE_CYCLES) for period in self.periods[:1]]

    @cached_property
    def _usual(self) -> np.ndarray:
        return np.maximum(self.usual, _SMALLEST_ERROR)

    @cached_property
    def _between_anchors(self) -> np.ndarray:
        """The weights (horizons, anchors) that draw straight lines between the anchors."""
        horizons = np.arange(self.usual.shape[1])
        lines = [np.interp(horizons, self.anchors, unit) for unit in np.eye(len(self.anchors))]
        return np.array(lines, np.float32).T

    def _errors(self, ledger: Ledger, series: Series) -> np.ndarray:
        """Return the errors of the ledger's forecasts; NaN without a sound label."""
        return series.sound_errors(ledger.origins, self.anchors, ledger.arrays[_FORECASTS])

    def _regressors(
        self,
        ledger: Ledger,
        errors: np.ndarray,
        series: Series,
        origins: np.ndarray,
        point: np.ndarray,
        last: np.ndarray,
        horizons: np.ndarray,
    ) -> np.ndarray:
        """Return a constant, and then how far each simple forecast lies above the `point`.

        The last ones are the model itself with its recent mean error added. Shape (regressors,
        targets, horizons, batch).
        """
        readings, first = series.own_readings, series.first.numpy()
        steps = series.steps.numpy()[horizons]
        simple = [last, recent_mean(readings, first, origins, _MEAN_BLOCKS * self.schedule.block)]
        simple += [seasonal_mean(readings, first, origins, steps, *each) for each in self._profiles]

        regressors = np.empty((len(ledger.arrays[_REGRESSORS]), *point.shape), np.float32)
        constant, departures, biases = np.split(regressors, [1, 1 + len(simple)])
        constant[:] = self._usual[:, horizons]
        for departure, forecast in zip(departures, simple, strict=True):
            np.subtract(forecast, point, out=departure)
        if series.has_angles:
            turn = series.turn[series.own, None, None]
            departures -= whole_turns(torch.from_numpy(departures), turn).numpy()
        for bias, blocks in zip(biases, _ERROR_BLOCKS, strict=True):
            at_anchors = self._mean_errors(ledger, errors, first, origins, blocks)
            np.matmul(self._between_anchors[horizons], at_anchors, out=bias)

        farthest = torch.from_numpy(_FARTHEST * (constant[0] + abs(biases[0])))
        return torch.from_numpy(regressors).nan_to_num_(0.0).clamp_(-farthest, farthest).numpy()

    def _mean_errors(
        self,
        ledger: Ledger,
        errors: np.ndarray,
        first: np.ndarray,
        origins: np.ndarray,
        blocks: int,
    ) -> np.ndarray:
        """Return the mean of the latest errors that are known at each origin, or 0 for none."""
        newest = self.newest_labelled(origins, self.anchors)
        oldest = np.maximum(newest + 1 - blocks * self.schedule.block, first[origins])
        starts = ledger.origins.searchsorted(oldest)
        ends = ledger.origins.searchsorted(newest, "right").clip(starts)
        return np.nan_to_num(window_means(errors, starts, ends))

    # The weights

    def _weights(
        self, ledger: Ledger, errors: np.ndarray, series: Series, origins: np.ndarray
    ) -> np.ndarray:
        """Return the weights that the labels so far give. Shape (regressors, targets, batch)."""
        regressors = ledger.arrays[_REGRESSORS]
        usual = self._usual[:, self.anchors]
        scaled = errors / usual
        huber_root = np.sqrt(_HUBER / np.maximum(abs(scaled), _HUBER))
        terms = np.concatenate([regressors / usual, scaled[None]]) * huber_root
        terms = torch.from_numpy(terms).nan_to_num_(0.0).permute(1, 3, 2, 0)

        weights = np.zeros((len(regressors), len(usual), len(origins)), np.float32)
        waits = self.lateness[:, -1]
        for wait in np.unique(waits[waits < NEVER]):
            bounds, window_of = self._windows(series, origins, wait)
            places = ledger.origins.searchsorted(bounds)
            targets = np.flatnonzero(waits == wait)
            blocks = len(np.unique(places))
            groups = 1 + len(targets) * blocks * terms.shape[-1] ** 2 // BUDGETS.chunk_cells
            for group in np.array_split(targets, min(groups, len(targets))):
                solved = self._solve(_window_products(terms[group], places), series)
                weights[:, group] = solved.permute(2, 0, 1).numpy()[..., window_of]
        return weights

    def _windows(
        self, series: Series, origins: np.ndarray, wait: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the row bounds of the distinct windows, and which of them each origin uses.

        The bounds (1 + nested windows, distinct) are the end and then each start. The end is that
        of the latest block whose labels have all arrived, `wait` rows after their origins.
        """
        first = series.first.numpy()
        ends = np.maximum(origins + 1 - wait, first[origins])
        lengths = np.array([0, *(blocks for _, blocks in _WINDOWS)])[:, None] * self.schedule.block
        if series.clock_steps is not None:
            ends = self.schedule.block_start(series.clock_steps, first, ends)
        ends, window_of = np.unique(ends, return_inverse=True)
        return np.maximum(ends - lengths, first[ends]), window_of

    def _solve(self, products: torch.Tensor, series: Series) -> torch.Tensor:
        """Return the ridge weights (targets, windows, regressors) for the `_window_products`.

        The sums are divided by the weight of a full memory, so a short one gives small weights. A
        simple forecast may only pull towards itself, which steadies the weights (Breiman, 1996).
        """
        density = self.density(series)
        labels_per_block = self.schedule.block * density * len(self.anchors) / self.schedule.gap
        means = products / (labels_per_block * sum(weight * blocks for weight, blocks in _WINDOWS))
        gram, moment = means[..., :-1, :-1], means[..., :-1, -1]
        gram.diagonal(dim1=-2, dim2=-1).mul_(1 + _RELATIVE_PENALTY).add_(_PENALTY)
        low = torch.zeros(moment.shape[-1], dtype=moment.dtype)
        low[0] = -torch.inf  # the constant may have either sign
        return bounded_solution(gram, moment, low, torch.full_like(low, torch.inf))


def _window_products(terms: torch.Tensor, places: np.ndarray) -> torch.Tensor:
    """Return the weighted sums of products of the terms. Shape (targets, windows, terms, terms).

    `terms` is (targets, entries, anchors, terms), and `places` are the bounds of `_windows` as
    numbers of entries. The entries between two neighbouring bounds are summed only once.
    """
    cuts = np.unique(places)
    mean_length = math.ceil((cuts[-1] - cuts[0] + 1) / max(1, len(cuts) - 1))
    if np.diff(cuts).max(initial=0) > 2 * mean_length:  # all pieces are padded to the longest
        cuts = np.union1d(cuts, np.arange(cuts[0], cuts[-1], mean_length))
    end, *starts = torch.from_numpy(cuts.searchsorted(places))
    entries = cuts[:-1, None] + np.arange(np.diff(cuts).max(initial=0))
    is_inside = torch.from_numpy(entries < cuts[1:, None])[..., None, None]
    pieces = terms[:, torch.from_numpy(entries.clip(max=terms.shape[1] - 1))] * is_inside
    pieces = pieces.flatten(2, 3)

    totals = torch.zeros(len(terms), len(cuts), terms.shape[3], terms.shape[3], dtype=torch.float64)
    torch.cumsum(pieces.mT @ pieces, 1, dtype=torch.float64, out=totals[:, 1:])
    products = totals[:, end] * sum(weight for weight, _ in _WINDOWS)
    for (weight, _), start in zip(_WINDOWS, starts, strict=True):
        products.sub_(totals[:, start], alpha=weight)
    return products
