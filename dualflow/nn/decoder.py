"""One small network for every target and step ahead, on what is known about that very step.

The flows have a weight for each horizon, so each has to learn anew what a hot afternoon does. This
network learns it once, as the temporal decoder of TiDE does (Das and others, 2023):

    context = W₂ silu(W₁ [the target's own past] + its embedding)
    u       = silu(context + the step's embedding + W₃ [profiles and clock at the step]
                   + Σ over known causes e of W_e [that cause at the step])
    out     = W₅ (u + silu(W₄ u)) × √(recent roughness)

It has two outputs: what the linear flow leaves, and the whole change from the last reading.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dualflow.budgets import BUDGETS
from dualflow.data.time.clock import weekend
from dualflow.data.time.durations import DAY, WEEK
from dualflow.data.windows.inputs import Inputs
from dualflow.data.windows.lags import ROUGHNESS_SPANS, Lags, path_steps
from dualflow.nn.flow import Sizes, Spreads, Wiring, inverse
from dualflow.ops.edge import tamed
from dualflow.stats.harmonics import harmonics

CONTEXT, UNITS, HARMONICS = 64, 32, 3  # sizes of the network; a checkpoint's weights depend on them


class StepFeatures(NamedTuple):
    """What the decoder reads.

    Attributes:
        past: (targets, batch, features).
        gain: (targets, batch) the factor on the outputs.
        own: (targets, batch, horizons, features).
        clock: (batch, horizons, features).
        known: (known columns, batch, horizons, features).
    """

    past: Tensor
    gain: Tensor
    own: Tensor
    clock: Tensor
    known: Tensor

    @classmethod
    def joined(cls, batches: Sequence["StepFeatures"]) -> "StepFeatures":
        """Return the features of several batches as one."""
        batch_axes = [0 if name == "clock" else 1 for name in cls._fields]
        fields = zip(zip(*batches, strict=True), batch_axes, strict=True)
        return cls(*(torch.cat(parts, axis).contiguous() for parts, axis in fields))

    def of(self, targets: Tensor | slice, batch: Tensor, steps: Tensor) -> "StepFeatures":
        """Return the features of some targets, each at the same samples and horizons."""
        pairs = torch.arange(len(self.past))[targets, None] * self.past.shape[1] + batch
        cells = (batch[:, None] * self.clock.shape[1] + steps).flatten()
        own = self.own.flatten(0, 1).index_select(0, pairs.flatten()).index_select(1, steps)
        return StepFeatures(
            self.past.flatten(0, 1).index_select(0, pairs.flatten()).unflatten(0, pairs.shape),
            self.gain.take(pairs),
            own.unflatten(0, pairs.shape),
            self.clock.flatten(0, 1).index_select(0, cells).unflatten(0, (len(batch), -1)),
            self.known.flatten(1, 2).index_select(1, cells).unflatten(1, (len(batch), -1)),
        )


class StepDecoder(nn.Module):
    """The network, and the usual sizes of its inputs.

    Attributes:
        size: (2, targets, horizons, 1) the usual size of each output.
        slots: (targets, most known causes) the edge in each place, or -1.
        columns: likewise, which known column that edge reads.
    """

    size: Tensor
    step_gain: Tensor
    season_gain: Tensor
    known_gain: Tensor
    rough_gain: Tensor
    target_embedding: nn.Parameter
    step_embedding: nn.Parameter
    own_weight: nn.Parameter
    clock_weight: nn.Parameter
    known_weight: nn.Parameter

    def __init__(self, wiring: Wiring, sizes: Sizes, lags: Lags) -> None:
        super().__init__()
        targets, horizons = len(wiring.targets), sizes.horizons
        self.wiring = wiring
        self.lags = lags
        self.steps = torch.arange(1, horizons + 1)
        self.offsets, self.courses = profile_rows(lags, horizons)
        self.points = _nearest(path_steps(horizons), self.steps.numpy())
        edges = wiring.foreseen.nonzero()[:, 0]
        groups = edges.split(wiring.effect[edges].bincount(minlength=targets).tolist())
        self.slots = nn.utils.rnn.pad_sequence(list(groups), True, -1)
        self.columns = torch.searchsorted(wiring.known, wiring.cause[self.slots]) * (
            self.slots >= 0
        )
        self.register_buffer("size", torch.ones(2, targets, horizons, 1))
        self.register_buffer("step_gain", torch.ones(wiring.channels, sizes.entries - 1, 1))
        self.register_buffer("season_gain", torch.ones(targets, sizes.seasons, 1))
        self.register_buffer("known_gain", torch.ones(len(wiring.known), sizes.path, 1))
        self.register_buffer("rough_gain", torch.ones(targets, 1, 1))

        past = 2 * sizes.entries - 1 + len(ROUGHNESS_SPANS) + sizes.clock + sizes.seasons
        clock = 1 + sum(2 * HARMONICS + (s.seconds == DAY) for s in lags.seasons if s.seconds)
        known = 2 + 2 * (1 + len(lags.profiled))
        self.encode = nn.Linear(past, CONTEXT)
        self.context = nn.Linear(CONTEXT, UNITS)
        self.mix = nn.Linear(UNITS, UNITS)
        self.out = nn.Linear(UNITS, 2)
        nn.init.zeros_(self.out.weight)
        nn.init.zeros_(self.out.bias)
        for name, shape in {
            "target_embedding": (targets, 1, CONTEXT),
            "step_embedding": (horizons, UNITS),
            "own_weight": (2 * len(self.offsets), UNITS),
            "clock_weight": (clock, UNITS),
            "known_weight": (*self.slots.shape, known, UNITS),
        }.items():
            self.register_parameter(name, nn.Parameter(0.1 * torch.randn(shape)))

    def adapt(self, spreads: Spreads) -> None:
        """Note the usual size of each input."""
        self.step_gain.copy_(inverse(spreads.steps))
        self.season_gain.copy_(inverse(spreads.seasons))
        self.known_gain.copy_(inverse(spreads.known))
        self.rough_gain.copy_(inverse(spreads.change[self.wiring.targets, None, None]))

    def features(self, inputs: Inputs) -> StepFeatures:
        """Return all that the decoder reads of the `inputs`, in units of their usual sizes."""
        own = inputs.windows[self.wiring.targets]
        gain = inverse(self.size[1])
        # Roughness enters by its logarithm. Without any step yet, it is a normal step's mean size.
        relative = (inputs.roughness * self.rough_gain).nan_to_num_(0.7)
        rough = relative.add_(0.1).log_().clamp_(max=3)
        past = [
            own.diff(dim=1) * self.step_gain[self.wiring.targets],
            own[:, -1:],
            (own[:, :-1] - own[:, -1:]) * gain[:, -1:],
            inputs.seasons * self.season_gain,
        ]
        shared = inputs.clock.expand(len(own), -1, -1)
        course = inputs.seasons[:, self.courses]
        steps = torch.cat([course, course - inputs.seasons[:, self.offsets, None]], 1)
        return StepFeatures(
            torch.cat([tamed(torch.cat(past, 1)), rough, shared], 1).mT,
            (rough[:, -2:].mean(1) / 2).exp(),
            tamed(steps * gain[:, None]).permute(0, 3, 2, 1),
            self._clock(inputs.phase),
            self._known(inputs),
        )

    def _clock(self, phase: Tensor) -> Tensor:
        """Return each step's distance and its time of day and week: (batch, horizons, ·)."""
        far = self.steps.log() / math.log(len(self.steps) + 1) * 2 - 1
        parts = [far[:, None].expand(phase.shape[1], -1, -1)]
        for season, now in zip((s for s in self.lags.seasons if s.seconds), phase, strict=True):
            then = now[:, None, None] + self.steps[:, None] / season.rows
            parts += [weekend(then + 1e-5)] if season.seconds == DAY else []
            then = (7 * then + 1e-4).floor() / 7 if season.seconds == WEEK else then
            parts += [
                wave.permute(1, 2, 0).nan_to_num(0.0) for wave in harmonics(then[..., 0], HARMONICS)
            ]
        return torch.cat(parts, 2)

    def _known(self, inputs: Inputs) -> Tensor:
        """Return each known column's level and slope, and its changes at the step and overall."""
        recent = inputs.windows[self.wiring.known, -3:]
        count = int(self.points[-1]) + 1
        changes = (inputs.known * self.known_gain).unflatten(
            1, (1 + len(self.lags.profiled), count)
        )
        level = inputs.known[:, :count] + recent[:, -1:]
        slope = level - torch.cat([recent, level], 1)[:, :count]
        slope *= self.known_gain[:, min(2, count - 1), None]
        means = changes.mean(2, keepdim=True).expand_as(changes)
        parts = torch.cat([level[:, None], slope[:, None], changes, means], 1)
        return tamed(parts[:, :, self.points]).permute(0, 3, 2, 1)

    def forward(
        self,
        given: StepFeatures,
        targets: Tensor | slice,
        steps: Tensor | slice = slice(None),
        slots: Tensor | None = None,
    ) -> Tensor:
        """Return the outputs in units of `size`. Shape (targets, batch, horizons, 2).

        Only the known causes in the mask `slots` are read, if that is given.
        """
        hidden = functional.silu(self.encode(given.past) + self.target_embedding[targets])
        shared = given.clock @ self.clock_weight + self.step_embedding[steps]
        units = given.own @ self.own_weight + shared + self.context(hidden)[:, :, None]
        if self.slots.numel():
            used = self.slots[targets] >= 0 if slots is None else (self.slots[targets] >= 0) & slots
            weight = (self.known_weight[targets] * used[..., None, None]).flatten(1, 2)
            known = given.known[self.columns[targets]].permute(0, 2, 3, 1, 4).flatten(3)
            units = units + (known.flatten(1, 2) @ weight).view_as(units)
        units = functional.silu(units)
        return self.out(units + functional.silu(self.mix(units))) * given.gain[..., None, None]

    def outputs(self, given: StepFeatures, slots: Tensor | None = None) -> Tensor:
        """Return all targets' outputs in the labels' own size: (2, targets, horizons, batch)."""
        count = max(1, BUDGETS.chunk_cells // 4 // (given.clock[..., 0].numel() * UNITS))
        parts = []
        for some in (slice(at, at + count) for at in range(0, len(given.past), count)):
            few = given._replace(past=given.past[some], gain=given.gain[some], own=given.own[some])
            parts.append(self(few, some, slots=slots))
        return torch.cat(parts).permute(3, 0, 2, 1) * self.size


def _nearest(points: np.ndarray, steps: np.ndarray) -> Tensor:
    """Return the position of the nearest of the `points` to each of the `steps`."""
    return torch.from_numpy(abs(steps[:, None] - points).argmin(1))


def profile_rows(lags: Lags, horizons: int) -> tuple[Tensor, Tensor]:
    """Return where in `Inputs.seasons` each profile's offset lies, and its change to each step."""
    offsets = []
    courses = [torch.zeros(0, horizons, dtype=torch.int64)]
    start = 0
    for season in lags.profiled:
        points = path_steps(horizons, season.rows)
        for _ in season.cycles:
            offsets.append(start)
            courses.append(
                start + 1 + _nearest(points, np.arange(horizons) % season.rows + 1)[None]
            )
            start += 1 + len(points)
    return torch.tensor(offsets, dtype=torch.int64), torch.cat(courses)
