"""One target's regression in the linear flow: its terms, and their prior."""

from dataclasses import dataclass, replace
from functools import cache

import torch
from torch import Tensor

from dualflow.data.windows.inputs import Inputs
from dualflow.data.windows.lags import Lags
from dualflow.data.windows.samples import Samples
from dualflow.data.windows.series import Series
from dualflow.nn.flow import Spreads, Wiring, inverse

# The prior, for inputs and labels of unit size. Validation rows choose a factor on all of it.
_CONTEXT_WIDTH, _BIAS_WIDTH = 0.16, 0.2  # standard deviations: of seasons, clock and paths; of 1
_OWN_VARIANCE, _SHARED_VARIANCE = 0.025, 0.01  # of a step's weight: alone; with its neighbours'

_STEP_WIDTH = 0.03  # of the usual width, where only levels are to matter

_LEAST_SPREAD = 0.25  # of a column's typical step, so that no input's rounding error is blown up
_CHUNK_ROWS = 2048


def typical_change(train: Samples) -> Tensor:
    """Return each channel's RMS step from one training row to the next, or 1 if it never moves.

    It is the unit in which a channel's inputs are measured. Shape (channels,).
    """
    series = train.series
    rows = torch.from_numpy(train.rows).nonzero()[:, 0]
    rows = rows[rows > series.first[rows]]
    steps = (series.last(chunk) - series.last(chunk - 1) for chunk in rows.split(_CHUNK_ROWS))
    squares = torch.stack([step.square_().sum(0) for step in steps]).sum(0)
    return torch.where(squares > 0, (squares / len(rows)).sqrt(), 1)


def spreads_of(inputs: Inputs, change: Tensor, series: Series) -> Spreads:
    """Return the usual size of each of these training `inputs`, by which it is later divided.

    `change` (channels,) is each channel's typical step, 0 if it is flat.
    """

    def rms(values: Tensor, channels: Tensor | slice) -> Tensor:
        step = change[channels, None, None]
        size = values.square().mean(2, keepdim=True).sqrt()
        return size.maximum(_LEAST_SPREAD * step) * (step > 0)

    blocks_and_oldest_reading = inputs.windows[:, : len(series.lags.blocks) + 1]
    between_blocks = rms(blocks_and_oldest_reading.diff(dim=1), slice(None))
    between_readings = change[:, None, None].expand(-1, series.lags.window - 1, 1)
    return Spreads(
        steps=torch.cat([between_blocks, between_readings], 1),
        change=change,
        seasons=rms(inputs.seasons, series.own),
        known=rms(inputs.known, series.known),
    )


def narrowed(series: Series, wiring: Wiring, targets: Tensor) -> tuple[Series, Wiring, Tensor]:
    """Return the series and the wiring of only these sorted `targets`, and the channels kept.

    Slicing windows for a few targets is then cheap, however wide the table is.
    """
    edges = torch.isin(wiring.effect, targets)
    channels = torch.cat([wiring.cause[edges], wiring.targets[targets]]).unique()
    series = series.narrowed(channels, targets)
    cause = torch.searchsorted(channels, wiring.cause[edges])
    effect = torch.searchsorted(targets, wiring.effect[edges])
    return series, Wiring(len(channels), series.own, cause, effect, series.known), channels


@cache
def _window_prior(entries: int) -> Tensor:
    """Return the Cholesky factor of the prior on the weights of a window's steps and last level.

    It expects recent steps to matter most, and neighbouring steps to matter alike.
    """
    age = torch.arange(entries, 0, -1).double()
    own = torch.diag(1 / (age - 1).clamp(min=1))
    random_walk = torch.ones(entries, entries).tril() * age**-0.5
    covariance = _OWN_VARIANCE * own + _SHARED_VARIANCE * random_walk @ random_walk.T
    return torch.linalg.cholesky(covariance)


@dataclass(frozen=True)
class Terms:
    """One target's inputs, transformed so that their coefficients have a unit Gaussian prior.

    A plain ridge regression on these terms then has the prior that we want on the weights. The
    terms are each edge's window, then the seasons, the clock, each known cause's path, and 1.

    Attributes:
        basis: (edges, entries, entries) from coefficients to weights on each window's steps and
            its last level.
        gain: the same for the other terms, each on its own.
        per_step: (edges,) the inverse of each cause's typical step.
        sizes: how many terms the windows, the seasons, the clock, the paths and the bias have.
        is_soft: whether the task has targets that do not read their own past.
    """

    wiring: Wiring
    lags: Lags
    basis: Tensor
    gain: Tensor
    per_step: Tensor
    sizes: list[int]
    is_soft: bool

    @classmethod
    def of(
        cls, wiring: Wiring, lags: Lags, spreads: Spreads, clock_size: int, is_soft: bool
    ) -> "Terms":
        """Return the terms of a `wiring` that has one target. A flat column's are all zero."""
        cause = wiring.cause
        varies = spreads.change > 0
        level_gain = varies[cause, None, None].float()
        basis = torch.cat([inverse(spreads.steps[cause]), level_gain], 1)
        basis = basis * _window_prior(lags.length)
        gains = [
            _CONTEXT_WIDTH * inverse(spreads.seasons).flatten(),
            _CONTEXT_WIDTH * torch.ones(clock_size) * varies[wiring.targets],
            _CONTEXT_WIDTH * inverse(spreads.known).flatten(),
            torch.tensor([_BIAS_WIDTH]),
        ]
        sizes = [len(cause) * lags.length, *map(len, gains)]
        per_step = inverse(spreads.change[cause])
        return cls(wiring, lags, basis, torch.cat(gains).double(), per_step, sizes, is_soft)

    def values(self, inputs: Inputs) -> Tensor:
        """Return the design matrix of these `inputs`. Shape (terms, batch)."""
        windows, batch = inputs.windows[self.wiring.cause], inputs.windows.shape[2]
        design = torch.empty(sum(self.sizes), batch)
        window_terms, other_terms = design[: self.sizes[0]], design[self.sizes[0] :]

        # Steps are taken first, so that single precision does not lose them in a high level.
        steps_and_level = torch.cat([windows.diff(dim=1), windows[:, -1:]], 1)
        torch.bmm(self.basis.mT.float(), steps_and_level, out=window_terms.view_as(windows))
        others = [inputs.seasons[0], inputs.clock, inputs.known.flatten(0, 1), torch.ones(1, batch)]
        torch.mul(torch.cat(others), self.gain[:, None].float(), out=other_terms)
        return design

    def leverage_weights(self, inputs: Inputs) -> Tensor:
        """Return a weight for each sample that is small where its inputs jump wildly.

        Such a sample would otherwise decide a coefficient alone. Shape (batch,).
        """
        steps = inputs.windows[self.wiring.cause, -self.lags.least :].diff(dim=1)
        mean_square = (steps * self.per_step[:, None, None]).square().mean((0, 1))
        return 1 / (1 + mean_square.nan_to_num(0.0))

    def weights(self, coefficients: Tensor) -> list[Tensor]:
        """Return `coefficients` (horizons, terms) as the five weight tensors of `LinearFlow`.

        Each has the shape (edges or targets, horizons, inputs).
        """
        of_windows, of_others = coefficients.split([self.sizes[0], len(self.gain)], 1)
        by_edge = of_windows.unflatten(1, (len(self.basis), -1)).transpose(0, 1)
        on_steps = by_edge @ self.basis.mT
        on_steps[self.wiring.loops, :, -1] += 1  # the fit was of the change from the last reading
        identity = torch.eye(self.lags.length).double()
        on_levels = on_steps @ torch.cat([identity.diff(dim=0), identity[-1:]])

        seasons, clock, paths, bias = (of_others * self.gain).split(self.sizes[1:], 1)
        paths = paths.reshape(len(paths), len(self.wiring.known), -1 if paths.numel() else 0)
        return [on_levels, seasons[None], clock[None], paths.transpose(0, 1), bias[None]]

    def pooling(self) -> Tensor:
        """Return the matrix that spreads the coefficients common to all targets over these terms.

        There are common ones for a self-loop, for the mean of the other causes, and for the seasons
        and the clock. Shape (terms, common coefficients).
        """
        is_own = self.wiring.loops
        kinds = torch.stack([is_own, ~is_own], 1).double()
        windows = torch.kron(kinds / kinds.sum(0).clamp(min=1), torch.eye(self.lags.length))
        seasons_and_clock = sum(self.sizes[1:3])
        return torch.block_diag(windows, torch.eye(len(self.gain), seasons_and_clock).double())

    def rival_priors(self) -> list[Tensor]:
        """Return sets of prior widths (terms,), between which validation rows decide.

        In the first, each cause may matter as much as the target's own past. In the second, all
        causes together may. A soft sensor gets a third, in which their levels matter and their
        steps hardly do.
        """
        is_own = self.wiring.loops
        causes = max(3, len(is_own) - 1)  # with fewer, the two priors would hardly differ
        priors = []
        for cause_width in (1, causes**-0.5):
            by_edge = torch.where(is_own, 1, cause_width).double()
            by_term = by_edge.repeat_interleave(self.lags.length)
            priors.append(torch.cat([by_term, torch.ones_like(self.gain)]))
        if self.is_soft:
            by_entry = torch.full((self.lags.length,), _STEP_WIDTH, dtype=torch.float64)
            by_entry[-1] = 1
            priors.append(torch.cat([by_entry.repeat(len(is_own)), torch.ones_like(self.gain)]))
        return priors


@dataclass(frozen=True)
class Regression:
    """One target's samples.

    Attributes:
        x: (terms, samples) the design.
        y: (horizons, samples) the change from the last reading, NaN where unknown.
        leverage_weights: (samples,) as `Terms.leverage_weights`.
    """

    x: Tensor
    y: Tensor
    leverage_weights: Tensor

    def of_horizons(self, horizons: Tensor) -> "Regression":
        """Return these horizons alone, on the samples that have a label at one of them."""
        y = self.y[horizons]
        has_label = ~y.isnan().all(0)
        if has_label.all():
            return replace(self, y=y)
        return Regression(self.x[:, has_label], y[:, has_label], self.leverage_weights[has_label])


def regressions(
    wiring: Wiring, change: Tensor, target: int, *parts: Samples
) -> tuple[Terms, list[Regression]]:
    """Return a target's terms, and its regression on each of the `parts`.

    The first part is the training samples, which set the scales.
    """
    series, own_wiring, channels = narrowed(parts[0].series, wiring, torch.tensor([target]))
    inputs_of_parts = [series.inputs(part.origins) for part in parts]
    spreads = spreads_of(inputs_of_parts[0], change[channels], series)
    is_soft = bool(wiring.loops.sum() < len(wiring.targets))
    terms = Terms.of(own_wiring, series.lags, spreads, len(inputs_of_parts[0].clock), is_soft)

    found = []
    for part, inputs in zip(parts, inputs_of_parts, strict=True):
        y = series.labels(part.origins, part.rows)[0] - inputs.windows[series.own, -1]
        found.append(
            Regression(terms.values(inputs), y.contiguous(), terms.leverage_weights(inputs))
        )
    return terms, found
