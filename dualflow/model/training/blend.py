"""How far to trust each network: validation least squares (Granger and Ramanathan, 1984)."""

import torch
from torch import Tensor

from dualflow.data.windows.samples import Samples
from dualflow.model.model import Model
from dualflow.stats.least_squares import NormalEquations

DOUBT = 44.0  # in squared errors' worth of evidence: what it takes to depart from the common share
EQUAL = 3.0  # the precision of a prior that gives each network an equal share
KEPT_CELLS = 2**25


class Blender:
    """Keeps what no epoch changes of the validation `samples`."""

    def __init__(self, model: Model, samples: Samples) -> None:
        network, series = model.network, samples.series
        rows = len(network.features(series.inputs(samples.origins[:1]))) + 8 * network.scale.numel()
        self.model, self.samples = model, samples.thinned(max(256, KEPT_CELLS // rows))
        batches = model.batches(
            lambda x: (network.features(x), network.linear(x)), series, self.samples.origins
        )
        self.features, linear = zip(*(part for _, part in batches), strict=True)
        goal = self.samples.labels() - torch.cat(linear, 2) * network.uses_linear
        self.known, self.goal = ~goal.isnan(), goal.nan_to_num(0.0).contiguous()
        self.count = self.known.sum(2)
        self.noise = self.goal.square().sum(2) / self.count.clamp(min=1) + 1e-12
        driven = {link.effect for link in model.task.links if link.hops}
        self.caused = torch.tensor([name in driven or not driven for name in model.task.targets])

    @torch.no_grad()
    def fit(self, decoding: bool = False) -> float:
        """Set each target's shares, drawn toward those that suit its kind.

        Returns the RMSE as a share of that without the networks, as a geometric mean. Targets
        without causes are a kind apart and do not count in it: they leave the flow little to learn.
        """
        model, network, series = self.model, self.model.network, self.samples.series
        parts = [torch.cat([network.flow(part) for part in self.features], 2) * network.scale]
        if decoding:
            batches = model.batches(network.departures, series, self.samples.origins)
            parts += torch.cat([part for _, part in batches], 3).unbind()
        x = torch.stack(parts, 2) * self.known[:, :, None]
        noise = self.noise[..., None, None]
        gram, moment = (part / noise for part in NormalEquations.of(x, self.goal[:, :, None]))
        power = gram.diagonal(dim1=2, dim2=3).amax(2) + 1e-6
        voice = (self.count / power).clamp(max=1)[..., None, None]  # no wild target speaks for all
        common = torch.empty_like(moment)
        for group in (self.caused, ~self.caused):
            square, cross = ((part * voice)[group].sum((0, 1)) for part in (gram, moment))
            if decoding:  # errors overlap along the horizon, and go together across targets
                pull = EQUAL * max(1, int(group.sum())) * series.steps.sum()
                square, cross = square + pull * torch.eye(len(parts)), cross + pull / len(parts)
            common[group] = _shares(square, cross)
        gained = ((2 * moment - common @ gram) * common).sum((2, 3))
        doubt = DOUBT * series.steps.clamp(min=1)[:, None, None]  # errors overlap for so many rows
        shares = NormalEquations(gram, moment + doubt * common).solve(doubt[..., 0]).clamp(0, 1)
        network.shrink.copy_(shares[..., 0])
        if decoding:
            network.blend.copy_(shares[..., 1:].permute(3, 0, 1, 2))
        scored = self.caused[:, None] & (network.scale[..., 0] > 0) & (self.noise > 2e-12)
        left = (1 - gained / self.count)[scored]
        return float(left.clamp(min=1e-6).log().mean().exp().sqrt()) if len(left) else 1.0


def _shares(gram: Tensor, moment: Tensor) -> Tensor:
    """Least squares with every coefficient between 0 and 1, by coordinate descent."""
    square, cross = gram.numpy(), moment[0].numpy()
    shares = 0 * cross
    for at in list(range(len(cross))) * (1 if len(cross) == 1 else 30):
        step = (cross[at] + 1e-6 - square[at] @ shares) / (square[at, at] + 1e-6)
        shares[at] = min(1, max(0, shares[at] + step))
    return torch.from_numpy(shares)
