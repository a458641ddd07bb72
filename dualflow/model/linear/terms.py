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

# Prior standard deviations, for inputs and labels of unit size.
SEASON, CLOCK, PATH, BIAS = 0.16, 0.16, 0.16, 0.2


def typical_change(train: Samples) -> Tensor:
    """(channels,) the RMS step of the last reading from one training row to the next; 1 if none."""
    series, rows = train.series, torch.from_numpy(train.rows).nonzero()[:, 0]
    rows = rows[rows > series.first[rows]]
    steps = (series.last(chunk) - series.last(chunk - 1) for chunk in rows.split(2048))
    total = torch.stack([step.square_().sum(0) for step in steps]).sum(0)
    return torch.where(total > 0, (total / len(rows)).sqrt(), 1)


def spreads_of(inputs: Inputs, change: Tensor, series: Series) -> Spreads:
    """`change` (channels,) is each channel's typical step, 0 if it is flat."""

    def rms(values: Tensor, channels: Tensor | slice) -> Tensor:
        size, step = values.square().mean(2, keepdim=True).sqrt(), change[channels, None, None]
        return size.maximum(step / 4) * (step > 0)

    old, steps = (
        len(series.lags.blocks),
        change[:, None, None].expand(-1, series.lags.window - 1, 1),
    )
    steps = torch.cat([rms(inputs.windows[:, : old + 1].diff(dim=1), slice(None)), steps], 1)
    return Spreads(steps, change, rms(inputs.seasons, series.own), rms(inputs.known, series.known))


def narrowed(series: Series, wiring: Wiring, targets: Tensor) -> tuple[Series, Wiring, Tensor]:
    """The series and wiring of only these sorted `targets`, and the channels that they keep."""
    edges = torch.isin(wiring.effect, targets)
    channels = torch.cat([wiring.cause[edges], wiring.targets[targets]]).unique()
    few = series.narrowed(channels, targets)
    cause, effect = torch.searchsorted(channels, wiring.cause[edges]), wiring.effect[edges]
    return (
        few,
        Wiring(len(channels), few.own, cause, torch.searchsorted(targets, effect), few.known),
        channels,
    )


@cache
def _window_prior(entries: int) -> Tensor:
    """The Cholesky factor of the prior on the weights of a window's steps and its last level.

    It expects recent steps to matter most, and neighbouring steps to matter alike.
    """
    age = torch.arange(entries, 0, -1).double()
    smooth = torch.ones(entries, entries).tril() * age**-0.5
    prior = 0.025 * torch.diag(1 / (age - 1).clamp(min=1)) + 0.01 * smooth @ smooth.T
    return torch.linalg.cholesky(prior)


@dataclass(frozen=True)
class Terms:
    """Inputs as terms whose coefficients have a unit Gaussian prior.

    The terms are each edge's window, then the seasons, the clock, each known cause's path, and 1.

    Attributes:
        basis: (edges, entries, entries) from coefficients to weights on each window's steps and
            its last level.
        gain: the same for the other terms, each on its own.
        step: (edges,) the inverse of each cause's typical step.
        sizes: how many terms the windows, the seasons, the clock, the paths and the bias have.
    """

    wiring: Wiring
    lags: Lags
    basis: Tensor
    gain: Tensor
    step: Tensor
    sizes: list[int]

    @classmethod
    def of(cls, wiring: Wiring, lags: Lags, spreads: Spreads, clock: int) -> "Terms":
        """For a wiring of one target."""
        cause = wiring.cause
        live = (spreads.change[cause, None, None] > 0).float()
        basis = torch.cat([inverse(spreads.steps[cause]), live], 1) * _window_prior(lags.length)
        gains = [
            SEASON * inverse(spreads.seasons).flatten(),
            CLOCK * torch.ones(clock) * (spreads.change[wiring.targets] > 0),
            PATH * inverse(spreads.known).flatten(),
            torch.tensor([BIAS]),
        ]
        sizes = [len(cause) * lags.length, *map(len, gains)]
        step = inverse(spreads.change[cause])
        return cls(wiring, lags, basis, torch.cat(gains).double(), step, sizes)

    def values(self, inputs: Inputs) -> Tensor:
        """(terms, batch)."""
        windows, batch = inputs.windows[self.wiring.cause], inputs.windows.shape[2]
        x = torch.empty(sum(self.sizes), batch)
        steps = torch.cat([windows.diff(dim=1), windows[:, -1:]], 1)  # before any rounding
        torch.bmm(self.basis.mT.float(), steps, out=x[: self.sizes[0]].view_as(windows))
        rest = [inputs.seasons[0], inputs.clock, inputs.known.flatten(0, 1), torch.ones(1, batch)]
        torch.mul(torch.cat(rest), self.gain[:, None].float(), out=x[self.sizes[0] :])
        return x

    def calm(self, inputs: Inputs) -> Tensor:
        """(batch,) near 1, but small where the inputs jump wildly."""
        steps = inputs.windows[self.wiring.cause, -self.lags.least :].diff(dim=1)
        return 1 / (1 + (steps * self.step[:, None, None]).square().mean((0, 1)).nan_to_num(0.0))

    def weights(self, coefficients: Tensor) -> list[Tensor]:
        """From (horizons, terms): the weights of `LinearFlow`, each (count, horizons, inputs)."""
        windows, rest = coefficients.split([self.sizes[0], len(self.gain)], 1)
        weight = windows.unflatten(1, (len(self.basis), -1)).transpose(0, 1) @ self.basis.mT
        weight[self.wiring.loops, :, -1] += 1
        eye = torch.eye(self.lags.length).double()
        weight = weight @ torch.cat([eye.diff(dim=0), eye[-1:]])  # from steps to levels
        seasons, clock, path, bias = (rest * self.gain).split(self.sizes[1:], 1)
        paths = path.reshape(len(path), len(self.wiring.known), -1 if path.numel() else 0)
        return [weight, seasons[None], clock[None], paths.transpose(0, 1), bias[None]]

    def pooling(self) -> Tensor:
        """(terms, pooled): spreads the coefficients that suit all targets over this one's terms.

        They are those for a self-loop, for the mean cause, and for the seasons and the clock.
        """
        own = self.wiring.loops
        shares = torch.stack([own, ~own], 1).double()
        windows = torch.kron(shares / shares.sum(0).clamp(min=1), torch.eye(self.lags.length))
        seasonal = sum(self.sizes[1:3])
        return torch.block_diag(windows, torch.eye(len(self.gain), seasonal).double())

    def widths(self) -> list[Tensor]:
        """Rival priors: with causes trusted or doubted, and with or without the longer past."""
        own, lags = self.wiring.loops, self.lags
        doubt = max(3, len(own) - 1) ** -0.5
        recent = (torch.arange(lags.length) >= lags.length - lags.least).double()
        short = torch.ones(len(self.gain)).double()
        short[: sum(self.sizes[1:3])] = 0
        pasts = [(torch.ones_like(recent), torch.ones_like(short)), (recent, short)]
        return [
            torch.cat([torch.outer(torch.where(own, 1, trust).double(), window).flatten(), rest])
            for window, rest in pasts[: 1 + (lags != Lags(lags.least, lags.least, zone=lags.zone))]
            for trust in (1, doubt)
        ]


@dataclass(frozen=True)
class Regression:
    """`y` (horizons, samples) is the change from the last reading, NaN where unknown."""

    x: Tensor
    y: Tensor
    calm: Tensor

    def of_horizons(self, horizons: Tensor) -> "Regression":
        """These horizons, on the samples that have a label at one of them."""
        y = self.y[horizons]
        if (rows := ~y.isnan().all(0)).all():
            return replace(self, y=y)
        return Regression(self.x[:, rows], y[:, rows], self.calm[rows])


def regressions(
    wiring: Wiring, change: Tensor, target: int, *parts: Samples
) -> tuple[Terms, list[Regression]]:
    """A target's regression on each of the `parts`, of which the first sets the scales."""
    series, own, channels = narrowed(parts[0].series, wiring, torch.tensor([target]))
    inputs = [series.inputs(part.origins) for part in parts]
    spreads = spreads_of(inputs[0], change[channels], series)
    terms, found = Terms.of(own, series.lags, spreads, len(inputs[0].clock)), []
    for part, given in zip(parts, inputs, strict=True):
        y = series.labels(part.origins, part.rows)[0] - given.windows[series.own, -1]
        found.append(Regression(terms.values(given), y.contiguous(), terms.calm(given)))
    return terms, found
