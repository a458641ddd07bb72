"""A table as the forecaster sees it: standardised, filled, and sliced into inputs and labels."""

import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from dualflow.data.angles import whole_turns
from dualflow.data.time.clock import Times, clock_features, local_seconds
from dualflow.data.windows import running_sums
from dualflow.data.windows.filling import NEVER, fill_gaps
from dualflow.data.windows.inputs import Backcast, Inputs
from dualflow.data.windows.lags import ROUGHNESS_SPANS, Lags, path_steps
from dualflow.data.windows.profiles import Profile, cycle_before
from dualflow.data.windows.running_sums import LARGEST_INPUT, take_rows
from dualflow.data.windows.transients import FAR, settle

PLAUSIBLE_RANGES = 2.0  # beyond the training range; a reading further out would spoil a profile


@dataclass(frozen=True)
class Series:
    """The arrays from which inputs and labels are sliced, for any batch of origin rows.

    Attributes:
        values: (rows, channels) readings with their gaps bridged. A bridge uses the reading that
            ends its gap, so read the past through `inputs` or `last`, which never look ahead.
        age: (rows, channels) rows since the last reading, or None if there are no gaps.
        turn: (channels,) a full turn for an angle, which `values` holds unwrapped; else 0.
        plausible: (2, channels) the bounds past which a reading enters no profile.
        readings: (rows, targets) the labels, NaN where there was none.
        future: (rows, known columns) their readings likewise.
        own, known: the channel of each target's own past, and of each known column.
        first: (rows,) the row where each row's unbroken stretch begins.
        times: None without dates or seasons.
        end: the rows from here on are the future: they hold only known columns.
        span: the rows that a stretch must have up to an origin.
        steps: (horizons,) how far each label lies after the origin.
        decoded: whether `inputs` include what only the step decoder reads.
        upsets: (rows, channels) the upset readings, which are gaps in `values`, and otherwise NaN.
            None if there are none.
        frozen: for each channel that froze, a mask of those rows, which are gaps in `values`.
        unsound: (rows, targets) the labels that must not be learned from in service: they are
            upset or frozen, or their forecast read an upset. None if there are none.
        clock_steps: (rows,) each row's time in steps; None if the table has no times.
        history_limit: see `shortened`.
    """

    values: Tensor
    age: Tensor | None
    turn: Tensor
    plausible: Tensor
    readings: Tensor
    future: Tensor
    own: Tensor
    known: Tensor
    first: Tensor
    times: Times | None
    end: int
    span: int
    steps: Tensor
    lags: Lags
    backcast: Backcast | None = None
    decoded: bool = False
    upsets: Tensor | None = None
    frozen: dict[int, np.ndarray] = field(default_factory=dict)
    unsound: np.ndarray | None = None
    clock_steps: np.ndarray | None = None
    history_limit: int | None = None

    # Origins and labels

    def origins(self, rows: np.ndarray | None = None) -> Tensor:
        """Return every row that ends a full window.

        Given a mask of `rows`, only those origins that have a label in one of them.
        """
        first = self.first.numpy()
        origins = np.flatnonzero(np.arange(self.end) - first[: self.end] >= self.span - 1)
        if rows is None:
            return torch.from_numpy(origins)
        has_label = rows & ~np.isnan(self.readings.numpy()).all(1)
        labels_before = np.append(0, np.cumsum(has_label))
        stretch_ends = first.searchsorted(first[origins], "right")
        start = np.minimum(origins + int(self.steps[0]), stretch_ends)
        stop = np.minimum(origins + int(self.steps[-1]) + 1, stretch_ends)
        return torch.from_numpy(origins[labels_before[stop] > labels_before[start]])

    def ahead(self, origins: Tensor, steps: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the row at each step ahead, and whether it exists in the origin's stretch.

        Both have the shape (horizons, batch).
        """
        wanted = origins + (self.steps if steps is None else steps)[:, None]
        rows = wanted.clamp(max=len(self.first) - 1)
        return rows, (rows == wanted) & (self.first[rows] == self.first[origins])

    def labels(self, origins: Tensor, rows: np.ndarray | None = None) -> Tensor:
        """Return the readings that follow each origin. Shape (targets, horizons, batch).

        They are NaN where there is none, or outside the mask `rows`. An angle is given within half
        a turn of its last reading.
        """
        ahead, exists = self.ahead(origins)
        if rows is not None:
            exists &= torch.from_numpy(rows)[ahead]
        labels = take_rows(self.readings, ahead).masked_fill_(~exists[..., None], torch.nan)
        if self.has_angles:
            turn = self.turn[self.own]
            last = self.last(origins)[:, self.own]
            labels -= whole_turns(labels - last + whole_turns(last, turn), turn)
        return labels.permute(2, 0, 1)

    def sound_errors(
        self, origins: np.ndarray, horizons: np.ndarray, point: np.ndarray
    ) -> np.ndarray:
        """Return the errors of forecasts at the places of some horizons; NaN if `unsound`."""
        rows = self.ahead(torch.from_numpy(origins), self.steps[horizons])
        ahead, exists = (part.numpy() for part in rows)
        labels = self.readings.numpy()[ahead]
        labels[~exists] = np.nan
        if self.unsound is not None:
            labels[self.unsound[ahead]] = np.nan
        return self.errors(
            torch.from_numpy(labels).permute(2, 0, 1), torch.from_numpy(point)
        ).numpy()

    def errors(self, labels: Tensor, forecast: Tensor) -> Tensor:
        """Return `labels` − `forecast`; for an angle, the short way round."""
        errors = labels - forecast
        if self.has_angles:
            errors -= whole_turns(errors, self.turn[self.own, None, None])
        return errors.contiguous()

    # What is known at an origin

    def inputs(self, origins: Tensor) -> Inputs:
        """Return what could be known at each origin.

        Without a `backcast`, NaN marks what a short history lacks.
        """
        windows = self._windows(origins)
        last = windows[-1]
        inputs = Inputs(
            windows=windows.permute(2, 0, 1),
            seasons=self._seasons(origins, last),
            known=self._known_paths(origins, last),
            clock=self._clock[origins].T,
        )
        if self._settled is not None:
            self._forget_transients(inputs, origins, self._settled)
        if self.decoded:
            inputs = inputs._replace(
                phase=self._phase[origins].T, roughness=self.roughness(origins)
            )
        if self.backcast is None:
            return inputs
        return self.backcast.completed(inputs, self.lags.least, self.own, self.known)

    def last(self, origins: Tensor) -> Tensor:
        """Return the last reading, however old, or else the mean. Shape (batch, channels)."""
        if self.age is None:
            return self.values[origins]
        age = self.age[origins]
        last = self.values.gather(0, (origins[:, None] - age).clamp(min=0))
        return last.masked_fill_(age == NEVER, 0)

    def arrived(self, channels: Tensor, rows: slice = slice(None)) -> np.ndarray:
        """Return the readings as they arrive, with NaN in the gaps. Shape (rows, channels)."""
        values = self.values[rows].index_select(1, channels)
        if self.age is not None:
            values.masked_fill_(self.age[rows].index_select(1, channels) > 0, torch.nan)
        return values.numpy()

    def roughness(self, origins: Tensor) -> Tensor:
        """Return each target's mean absolute step over a few spans up to its last reading.

        It is NaN where there has been no step yet. Shape (targets, spans, batch).
        """
        rows = origins.numpy()
        first = self._earliest(origins).numpy()
        ends = rows[None, None]
        if self.age is not None:
            age = self.age.numpy()[rows][:, self.own.numpy()].T
            ends = np.maximum(rows - age, first)[:, None]
        starts = np.maximum(ends - np.array(ROUGHNESS_SPANS)[:, None], first)
        return running_sums.mean_steps(self._distances, starts, ends)

    def implausibility(self, values: Tensor, channels: Tensor) -> Tensor:
        """Return how far `values` (..., channels) lie outside the `plausible` bounds."""
        return (values - values.clamp(*self.plausible[:, channels])).abs_()

    # Variants

    def shortened(self, rows: int) -> "Series":
        """Return the series as if the table held only so many `rows` up to each origin."""
        return self._with_caches(history_limit=rows)

    def blinded(self) -> "Series":
        """Return the series as if the table lacked the known columns' future."""
        return self._with_caches(future=torch.full_like(self.future, torch.nan))

    def on_the_clock(self, index: pd.Index) -> "Series":
        """Return the series with the times of `index`, so that seasons can be tried on it."""
        return replace(self, times=local_seconds(index, self.lags.zone))

    def with_backcast(self, backcast: Backcast) -> "Series":
        return self._with_caches(backcast=backcast)

    def narrowed(self, channels: Tensor, targets: Tensor) -> "Series":
        """Return the series of only these targets and sorted channels, their own among them."""
        is_kept = torch.isin(self.known, channels)
        backcast = self.backcast
        if backcast is not None:
            windows, seasons, known = backcast
            backcast = Backcast(windows[channels], seasons[targets], known[is_kept])
        return replace(
            self,
            values=self.values.index_select(1, channels),
            age=None if self.age is None else self.age.index_select(1, channels),
            upsets=None,
            frozen={},
            unsound=None,
            turn=self.turn[channels],
            plausible=self.plausible[:, channels],
            readings=self.readings[:, targets],
            future=self.future[:, is_kept],
            own=torch.searchsorted(channels, self.own[targets]),
            decoded=False,
            known=torch.searchsorted(channels, self.known[is_kept]),
            backcast=backcast,
        )

    def to(self, device: torch.device) -> "Series":
        """Return a series whose `inputs` are taken on `device`, without the decoder's."""
        if device == self.values.device:
            return self
        self.inputs(self.first[:1])  # fills the caches, which are made with numpy
        moved = {
            name: tree_map_only(Tensor, lambda tensor: tensor.to(device), value)
            for name, value in vars(self).items()
        }
        if self._settled is not None:
            moved["_settled"] = moved["_settled"]._replace(series=self._settled.series.to(device))
        return self._with_caches(**moved | {"decoded": False})

    def _with_caches(self, **changes: object) -> "Series":
        """Return a changed copy that, unlike one from `replace`, keeps the sums and profiles."""
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed

    # The parts of `inputs`

    def _earliest(self, origins: Tensor) -> Tensor:
        """Return the oldest row that each origin may read."""
        first = self.first[origins]
        if self.history_limit is None:
            return first
        return torch.maximum(first, origins + 1 - self.history_limit)

    def _windows(self, origins: Tensor) -> Tensor:
        """Return the block means and then the latest readings. Shape (entries, batch, channels)."""
        lags, earliest = self.lags, self._earliest(origins)
        window_lags = self._oldest_lags[len(lags.blocks) :]
        windows = take_rows(self.values, torch.maximum(origins - window_lags, earliest))
        age = None if self.age is None else self.age[origins]
        if age is not None:  # in a gap that is still open, the last reading stands
            windows = torch.where(window_lags[..., None] < age, self.last(origins), windows)
        if lags.blocks:
            edges = self._oldest_lags[: len(lags.blocks) + 1] + 1
            blocks = running_sums.block_means(
                self._sums, origins, edges, windows[-1], age, self.turn
            )
            windows = torch.cat([blocks, windows])
        if self.has_angles:
            windows -= whole_turns(windows[-1], self.turn)
        if optional := lags.length - lags.least:
            is_lacking = origins - self._oldest_lags[:optional] < earliest
            windows[:optional].masked_fill_(is_lacking[..., None], torch.nan)
        return windows

    def _forget_transients(self, inputs: Inputs, origins: Tensor, settled: "_Settled") -> None:
        """Take all but the last readings of `inputs` from the `settled` series, in place.

        A column that is out, or outside its range, keeps its own, since its spell may last.
        """
        channels, targets, series = settled
        low, high = self.training_range[:, channels]
        last = self.last(origins)[:, channels]
        is_back = (last >= low) & (last <= high)
        if self.age is not None:
            is_back &= self.age[origins][:, channels] == 0
        is_back = is_back.T[:, None]

        def replaced(own: Tensor, other: Tensor, where: Tensor) -> Tensor:
            return torch.where(where & ~own.isnan(), other, own)

        mended = series._windows(origins)[:-1].permute(2, 0, 1)
        before_last = inputs.windows[:, :-1]
        before_last[channels] = replaced(before_last[channels], mended, is_back)
        if len(targets):
            seasons = series._seasons(origins, last)
            inputs.seasons[targets] = replaced(
                inputs.seasons[targets], seasons, is_back[series.own]
            )

    def _seasons(self, origins: Tensor, last: Tensor) -> Tensor:
        """Return `Inputs.seasons`."""
        if not self._profiles:
            return last.new_empty(len(self.own), 0, len(origins))
        parts = []
        for profile in self._profiles:
            rows = profile.rows(origins)
            is_lacking = rows < self._earliest(origins)
            course = take_rows(profile.means, rows).masked_fill_(is_lacking[..., None], torch.nan)
            usual_now = course[:1].clone()
            course[0] = last[:, self.own]
            parts.append(course.sub_(usual_now))
        return torch.cat(parts).clamp_(-LARGEST_INPUT, LARGEST_INPUT).permute(2, 0, 1)

    def _known_paths(self, origins: Tensor, last: Tensor) -> Tensor:
        """Return `Inputs.known`."""
        if not len(self.known):
            return last.new_empty(0, self.lags.path_size(self._horizon), len(origins))
        rows, exists = self.ahead(origins, self._path_steps)
        path = take_rows(self.future, rows).masked_fill_(~exists[..., None], torch.nan)
        changes = [path - last[:, self.known]]
        for earlier in self._cycles_before:
            before = earlier[rows]
            change = path - self._without_implausible(take_rows(self.future, before), self.known)
            is_lacking = before < self._earliest(origins)
            changes.append(change.masked_fill_(is_lacking[..., None], torch.nan))
        paths = torch.cat(changes)
        if self.has_angles:
            paths -= whole_turns(paths, self.turn[self.known])
        return paths.clamp_(-LARGEST_INPUT, LARGEST_INPUT).permute(2, 0, 1)

    def _without_implausible(self, values: Tensor, channels: Tensor) -> Tensor:
        return values.masked_fill_(self.implausibility(values, channels) > 0, torch.nan)

    # What is computed once for all origins

    @cached_property
    def _oldest_lags(self) -> Tensor:
        """The lag of the oldest row in each entry of a window. Shape (entries, 1)."""
        ends = [*self.lags.blocks[::-1], *range(self.lags.window, 0, -1)]
        return torch.tensor(ends)[:, None] - 1

    @cached_property
    def _horizon(self) -> int:
        return int(self.steps[-1])

    @cached_property
    def has_angles(self) -> bool:
        return bool(self.turn.any())

    @cached_property
    def own_readings(self) -> np.ndarray:
        """Each target's readings as they arrive, with NaN in the gaps. Shape (rows, targets)."""
        return self.arrived(self.own)

    @cached_property
    def _path_steps(self) -> Tensor:
        return torch.from_numpy(path_steps(self._horizon))

    @cached_property
    def training_range(self) -> Tensor:
        """The lowest and highest reading in training, or NaN for any level. Shape (2, channels)."""
        low, high = self.plausible
        margin = (high - low) * PLAUSIBLE_RANGES / (1 + 2 * PLAUSIBLE_RANGES)
        return torch.stack([low + margin, high - margin])

    @cached_property
    def _settled(self) -> "_Settled | None":
        """The columns that had a transient or an upset, without those; None if there are none."""
        lags = self.lags
        if not (lags.blocks or lags.profiled):
            return None
        low, high = self.training_range
        margin = FAR * (high - low)
        goes_far = (self.values.amin(0) < low - margin) | (self.values.amax(0) > high + margin)
        if self.upsets is not None and lags.profiled:
            goes_far |= ~self.upsets.isnan().all(0)
        channels = (goes_far & (margin > 0)).nonzero()[:, 0]
        if not len(channels):
            return None

        first = self.first.numpy()
        values = self.arrived(channels).T.copy()
        for column, channel in zip(values, channels, strict=True):
            is_upset = False if self.upsets is None else ~self.upsets[:, channel].isnan().numpy()
            settle(column, is_upset, first, (float(low[channel]), float(high[channel])), lags)
        age = fill_gaps(values, first, held=0)
        targets = torch.isin(self.own, channels).nonzero()[:, 0]
        series = replace(
            self.narrowed(channels, targets),
            values=torch.from_numpy(values).T.contiguous(),
            age=None if age is None else torch.from_numpy(age).T.contiguous(),
            history_limit=None,
        )
        return _Settled(channels, targets, series)

    @cached_property
    def _sums(self) -> Tensor:
        return running_sums.level_sums(self.values, self.turn)

    @cached_property
    def _distances(self) -> np.ndarray:
        return running_sums.distances(self.values.numpy().T[self.own.numpy()])

    @cached_property
    def _phase(self) -> Tensor:
        lengths = np.array([season.seconds for season in self.lags.seasons if season.seconds])
        seconds = self.times.local if self.times else np.full(len(self.first), np.nan)
        return torch.from_numpy(seconds[:, None] / lengths % 7).float()

    @cached_property
    def _clock(self) -> Tensor:
        seconds = self.times.local if self.times else None
        return torch.from_numpy(clock_features(self.lags.seasons, seconds, len(self.first)))

    @cached_property
    def _cycles_before(self) -> list[Tensor]:
        first = self.first.numpy()
        return [
            torch.from_numpy(cycle_before(season, first, self.times, like_days=False))
            for season in self.lags.profiled
        ]

    @cached_property
    def _profiles(self) -> list[Profile]:
        if not self.lags.profiled:
            return []
        values = self._without_implausible(torch.from_numpy(self.arrived(self.own)), self.own)
        if self.has_angles:
            values -= whole_turns(values, self.turn[self.own])
        first = self.first.numpy()
        horizon = max(1, self._horizon)
        return [
            Profile.of(values.numpy(), season, cycles, first, self.times, horizon)
            for season in self.lags.profiled
            for cycles in season.cycles
        ]


class _Settled(NamedTuple):
    """A `series` of only some `channels` and `targets` of another, without their transients."""

    channels: Tensor
    targets: Tensor
    series: Series
