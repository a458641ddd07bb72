"""A table as a model sees it: standardised, filled, and sliced into inputs and labels."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from dualflow.data.time import clock as seasons
from dualflow.data.time.clock import Profile
from dualflow.data.windows.inputs import Backcast, Inputs, recent
from dualflow.data.windows.lags import ROUGH_SPANS, Lags, path_steps

NEVER = 2**30  # the age of a column that has had no reading in its stretch
FARTHEST = 50.0  # standard deviations up to which a block, a profile or a path is followed
WILD = 2.0  # training ranges beyond that range, from where a reading is taken for wild
_TICKS, _FINE_TICKS = 2**12, 2**17  # per standard deviation, in running sums of levels and steps


@dataclass(frozen=True)
class Series:
    """A sample is known by its origin row. A channel is a column as it arrives, which may be late.

    Attributes:
        values: (rows, channels) readings with their gaps `bridged`. Only `inputs` knows which
            gaps had closed by an origin, so read the past through it.
        age: (rows, channels) rows since the last reading, or None if there are no gaps.
        turn: (channels,) a full turn for an angle, which `values` holds unwrapped; else 0.
        plausible: (2, channels) the bounds past which a reading is `WILD`, and enters no season.
        readings: (rows, targets) the labels, NaN where there was none.
        future: (rows, known columns) their readings likewise.
        own, known: the channel of each target's own past, and of each known column.
        first: (rows,) the row where each row's unbroken stretch begins.
        times: each row's wall-clock seconds and offset from UTC, if there are dates.
        end: the rows from here on are the future: they hold only known columns.
        span: the rows that a stretch must have up to an origin.
        steps: (horizons,) how far each label lies after the origin.
        past: see `shortened`.
        decoded: whether `inputs` include what only the step decoder reads.
        aside: (rows, channels) the upset readings, which are gaps in `values`, else NaN; or None.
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
    times: tuple[np.ndarray, np.ndarray] | None
    end: int
    span: int
    steps: Tensor
    lags: Lags
    backcast: Backcast | None = None
    decoded: bool = False
    aside: Tensor | None = None
    past: int | None = None

    def origins(self, rows: np.ndarray | None = None) -> Tensor:
        """Every row that ends a full window; with a mask of `rows`, those with a label in it."""
        row, first = np.arange(self.end), self.first.numpy()
        origins = np.flatnonzero(row - first[: self.end] >= self.span - 1)
        if rows is not None:
            labelled = np.append(0, np.cumsum(rows & ~np.isnan(self.readings.numpy()).all(1)))
            stop = first.searchsorted(first[origins], "right")
            low, high = (np.minimum(origins + int(z), stop) for z in self.steps[[0, -1]])
            origins = origins[labelled[np.minimum(high + 1, stop)] > labelled[low]]
        return torch.from_numpy(origins)

    def ahead(self, origins: Tensor, steps: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The row of each label, and whether it exists in the same stretch: (horizons, batch)."""
        wanted = origins + (self.steps if steps is None else steps)[:, None]
        rows = wanted.clamp(max=len(self.first) - 1)
        return rows, (rows == wanted) & (self.first[rows] == self.first[origins])

    def labels(self, origins: Tensor, rows: np.ndarray | None = None) -> Tensor:
        """(targets, horizons, batch), NaN where there is no reading or it lies outside `rows`.

        An angle is given within half a turn of its last reading.
        """
        ahead, inside = self.ahead(origins)
        if rows is not None:
            inside &= torch.from_numpy(rows)[ahead]
        labels = _take(self.readings, ahead).masked_fill_(~inside[..., None], torch.nan)
        if self._has_angles:
            turn, last = self.turn[self.own], self.last(origins)[:, self.own]
            labels -= whole_turns(labels - last + whole_turns(last, turn), turn)
        return labels.permute(2, 0, 1)

    def inputs(self, origins: Tensor) -> Inputs:
        """What could be known at each origin. Without a `backcast`, NaN marks what is lacking."""
        lags, first = self.lags, self._earliest(origins)
        back = self._lags[len(lags.blocks) :]
        windows = _take(self.values, torch.maximum(origins - back, first))
        if self.age is not None:
            last = self.last(origins)
            windows = torch.where(back[..., None] < self.age[origins], last, windows)
        if lags.blocks:
            windows = torch.cat([self._blocks(origins, windows[-1]), windows])
        if self._has_angles:
            windows -= whole_turns(windows[-1], self.turn)
        if older := lags.length - lags.least:
            lacking = origins - self._lags[:older] < first
            windows[:older].masked_fill_(lacking[..., None], torch.nan)
        last = windows[-1]
        clock = self._clock[origins].T
        found = Inputs(
            windows.permute(2, 0, 1), self._seasons(origins, last), self._path(origins, last), clock
        )
        if self.decoded:
            found = found._replace(phase=self._phase[origins].T, roughness=self.roughness(origins))
        return found if self.backcast is None else self._completed(found, self.backcast)

    def roughness(self, origins: Tensor) -> Tensor:
        """(targets, spans, batch) the mean absolute step up to the last reading; NaN if none."""
        rows, first = origins.numpy(), self._earliest(origins).numpy()
        ends = rows[None, None]
        if self.age is not None:
            ends = np.maximum(rows - self.age.numpy()[rows][:, self.own.numpy()].T, first)[:, None]
        starts = np.maximum(ends - np.array(ROUGH_SPANS)[:, None], first)
        if self.age is None:
            travelled = self._travel[:, rows[None]] - self._travel[:, starts[0]]
        else:
            target = np.arange(len(self.own))[:, None, None]
            travelled = self._travel[target, ends] - self._travel[target, starts]
        return torch.from_numpy(travelled) / torch.from_numpy((ends - starts) * _FINE_TICKS).float()

    def shortened(self, past: int) -> "Series":
        """The series as a table of only so many rows up to each origin would give its `inputs`."""
        short = copy.copy(self)  # keeps the sums and profiles
        vars(short)["past"] = past
        return short

    def blinded(self) -> "Series":
        """The series as a table without the known columns' future would give its `inputs`."""
        blind = copy.copy(self)
        vars(blind)["future"] = torch.full_like(self.future, torch.nan)
        return blind

    def wildness(self, values: Tensor, channels: Tensor) -> Tensor:
        """How far `values` (..., channels) lie outside the `plausible` bounds."""
        return (values - values.clamp(*self.plausible[:, channels])).abs_()

    def narrowed(self, channels: Tensor, targets: Tensor) -> "Series":
        """Only these targets and sorted channels, which must include the targets' own."""
        known, guess = torch.isin(self.known, channels), self.backcast
        return replace(
            self,
            values=self.values.index_select(1, channels),
            age=None if self.age is None else self.age.index_select(1, channels),
            aside=None,
            turn=self.turn[channels],
            plausible=self.plausible[:, channels],
            readings=self.readings[:, targets],
            future=self.future[:, known],
            own=torch.searchsorted(channels, self.own[targets]),
            decoded=False,
            known=torch.searchsorted(channels, self.known[known]),
            backcast=guess and Backcast(guess[0][channels], guess[1][targets], guess[2][known]),
        )

    def to(self, device: torch.device) -> "Series":
        """A series whose `inputs` are taken on `device`."""
        if device == self.values.device:
            return self
        self.inputs(self.first[:1])  # fills the caches, which are made with numpy
        moved = copy.copy(self)
        for name, value in (vars(self) | {"decoded": False}).items():
            vars(moved)[name] = tree_map_only(Tensor, lambda part: part.to(device), value)
        return moved

    def errors(self, labels: Tensor, forecast: Tensor) -> Tensor:
        """`labels` - `forecast`, both (targets, horizons, batch); for an angle, the short way."""
        errors = labels - forecast
        if self._has_angles:
            errors -= whole_turns(errors, self.turn[self.own, None, None])
        return errors.contiguous()

    def arrived(self, channels: Tensor, rows: slice = slice(None)) -> np.ndarray:
        """(rows, channels) the readings as they arrive, NaN where none did."""
        values = self.values[rows].index_select(1, channels)
        if self.age is not None:
            values.masked_fill_(self.age[rows].index_select(1, channels) > 0, torch.nan)
        return values.numpy()

    def last(self, origins: Tensor) -> Tensor:
        """(batch, channels) the last reading, however old; the training mean if there was none."""
        if self.age is None:
            return self.values[origins]
        age = self.age[origins]
        last = self.values.gather(0, (origins[:, None] - age).clamp(min=0))
        return last.masked_fill_(age == NEVER, 0)

    def _earliest(self, origins: Tensor) -> Tensor:
        first = self.first[origins]
        return first if self.past is None else torch.maximum(first, origins + 1 - self.past)

    def _tame(self, values: Tensor, channels: Tensor) -> Tensor:
        return values.masked_fill_(self.wildness(values, channels) > 0, torch.nan)

    def _blocks(self, origins: Tensor, last: Tensor) -> Tensor:
        """(blocks, batch, channels) means, oldest first, as differences of one running sum."""
        ends = self._lags[: len(self.lags.blocks) + 1] + 1
        rows, ticks = (origins - ends + 1).clamp(min=0), self._ticks(last)
        sums = _take(self._sums, rows)
        if self.age is not None:  # in a gap that is still open, the last reading stands
            age = self.age[origins]
            open_rows = age - ends[..., None].int()
            closed = self._sums.gather(0, (origins[:, None] - age + 1).clamp(min=0))
            sums = torch.where(open_rows > 0, closed + open_rows * ticks, sums)
        size = -ends.diff(dim=0)[..., None].int()
        return torch.addcdiv(
            last, sums.diff(dim=0).sub_(size * ticks).float(), size * float(_TICKS)
        )

    def _ticks(self, values: Tensor) -> Tensor:
        """Whole numbers, whose sums wrap round but lose nothing, wherever a table begins."""
        reach = torch.where(self.turn > 0, 2**31 / _TICKS - 1, FARTHEST)
        return values.clamp(-reach, reach).mul_(_TICKS).round_().int()

    def _seasons(self, origins: Tensor, last: Tensor) -> Tensor:
        if not self._profiles:
            return last.new_empty(len(self.own), 0, len(origins))
        parts = []
        for profile in self._profiles:
            rows = profile.rows(origins)
            lacking = rows < self._earliest(origins)
            course = _take(profile.means, rows).masked_fill_(lacking[..., None], torch.nan)
            now = course[:1].clone()
            course[0] = last[:, self.own]
            parts.append(course.sub_(now))
        return torch.cat(parts).clamp_(-FARTHEST, FARTHEST).permute(2, 0, 1)

    def _path(self, origins: Tensor, last: Tensor) -> Tensor:
        if not len(self.known):
            return last.new_empty(0, self.lags.path_size(self._horizon), len(origins))
        rows, inside = self.ahead(origins, self._path_steps)
        path = _take(self.future, rows).masked_fill_(~inside[..., None], torch.nan)
        changes = [path - last[:, self.known]]
        for earlier in self._cycles:
            before = earlier[rows]
            change = path - self._tame(_take(self.future, before), self.known)
            changes.append(
                change.masked_fill_((before < self._earliest(origins))[..., None], torch.nan)
            )
        path = torch.cat(changes)
        if self._has_angles:
            path -= whole_turns(path, self.turn[self.known])
        return path.clamp_(-FARTHEST, FARTHEST).permute(2, 0, 1)

    def _completed(self, found: Inputs, guess: Backcast) -> Inputs:
        x, windows = recent(found, self.lags.least), found.windows
        older = windows[:, : -self.lags.least]
        older.copy_(torch.where(older.isnan(), windows[:, -1:] + guess.windows @ x, older))
        filled = (
            torch.where(part.isnan(), weights @ x[channels], part) if part.numel() else part
            for part, weights, channels in zip(
                found[1:], guess[1:], (self.own, self.known), strict=False
            )
        )
        return found._replace(seasons=next(filled), known=next(filled))

    @cached_property
    def _lags(self) -> Tensor:
        """(entries, 1) the lag of the oldest row in each entry of a window."""
        ends = [*self.lags.blocks[::-1], *range(self.lags.window, 0, -1)]
        return torch.tensor(ends)[:, None] - 1

    @cached_property
    def _horizon(self) -> int:
        return int(self.steps[-1])

    @cached_property
    def _has_angles(self) -> bool:
        return bool(self.turn.any())

    @cached_property
    def _path_steps(self) -> Tensor:
        return torch.from_numpy(path_steps(self._horizon))

    @cached_property
    def _sums(self) -> Tensor:
        """(rows + 1, channels) the sum of the rows before each."""
        rows = len(self.values) if self.lags.blocks else 0
        sums = np.zeros((rows + 1, self.values.shape[1]), np.int32)
        for start in range(0, rows, 4096):
            ticks = self._ticks(self.values[start : start + 4096]).numpy()
            ticks[0] += sums[start]
            np.cumsum(ticks, 0, out=sums[start + 1 : start + 4097])
        return torch.from_numpy(sums)

    @cached_property
    def _travel(self) -> np.ndarray:
        """(targets, rows) the sum of the absolute steps up to each row."""
        own = self.values.numpy().T[self.own.numpy()]
        ticks = np.zeros(own.shape, np.int32)
        ticks[:, 1:] = np.rint(np.minimum(abs(np.diff(own)), FARTHEST) * _FINE_TICKS)
        return np.cumsum(ticks, 1, out=ticks)

    @cached_property
    def _phase(self) -> Tensor:
        lengths = np.array([season.seconds for season in self.lags.seasons if season.seconds])
        seconds = self.times[0] if self.times else np.full(len(self.first), np.nan)
        return torch.from_numpy(seconds[:, None] / lengths % 7).float()

    @cached_property
    def _clock(self) -> Tensor:
        seconds = self.times and self.times[0]
        return torch.from_numpy(seasons.clock(self.lags, seconds, len(self.first)))

    @cached_property
    def _cycles(self) -> list[Tensor]:
        """For each season that has profiles, the row a cycle before each."""
        first = self.first.numpy()
        rows = (seasons.cycle_before(s, first, self.times, False) for s in self.lags.profiled)
        return list(map(torch.from_numpy, rows))

    @cached_property
    def _profiles(self) -> list[Profile]:
        if not self.lags.profiled:
            return []
        values = self._tame(torch.from_numpy(self.arrived(self.own)), self.own)
        if self._has_angles:
            values -= whole_turns(values, self.turn[self.own])
        first, horizon = self.first.numpy(), max(1, self._horizon)
        return [
            Profile.of(values.numpy(), season, cycles, first, self.times, horizon)
            for season in self.lags.profiled
            for cycles in season.cycles
        ]


def _take(table: Tensor, rows: Tensor) -> Tensor:
    """`table[rows]`, by torch's quicker way; row -1 is read as the first."""
    return table.index_select(0, rows.flatten().clamp(min=0)).unflatten(0, rows.shape)


def whole_turns(values: Tensor, turn: Tensor) -> Tensor:
    """The whole turns in `values`; zero where `turn` is."""
    return torch.where(turn > 0, (values / turn).round() * turn, 0)
