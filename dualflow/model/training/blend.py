"""How far to trust each network: validation least squares (Granger and Ramanathan, 1984).

The attention flow, and each output of a step decoder, proposes a change to the linear flow's
forecast. Each gets a share between 0 and 1 for every target and horizon.
"""

import torch
from torch import Tensor

from dualflow.budgets import BUDGETS
from dualflow.data.windows.samples import Samples
from dualflow.model.core import CoreModel
from dualflow.stats.least_squares import NormalEquations

# The precision of the prior that draws a target's shares to the common ones, per step ahead:
# they are expected to lie within 0.15 of those.
_PRIOR_PRECISION = 44.0
_FEWEST_SAMPLES = 256  # are kept, whatever the budget
_SWEEPS = 30  # of coordinate descent, which has converged by then for three shares
_NO_ERROR = 1e-12


class Blender:
    """Sets the networks' shares after each epoch, from the validation `samples`.

    It keeps what no epoch changes.

    Attributes:
        residuals: (targets, horizons, samples) what the linear flow leaves; 0 where not `known`.
        noise: (targets, horizons) their mean square.
        has_causes: (targets,) False for a target that reads only its own past, unless all do.
    """

    def __init__(self, model: CoreModel, samples: Samples) -> None:
        self.model = model
        network, series = model.network, samples.series
        features = len(network.features(series.inputs(samples.origins[:1])))
        cells = features + 8 * network.scale.numel()  # per sample, with the copies that `fit` makes
        self.samples = samples.thinned(max(_FEWEST_SAMPLES, BUDGETS.kept_cells // 2 // cells))

        self.features, linear = [], []
        for _, inputs in model.batches(lambda inputs: inputs, series, self.samples.origins):
            self.features.append(network.features(inputs))
            linear.append(network.linear(inputs))
        residuals = self.samples.labels() - torch.cat(linear, 2) * network.uses_linear
        self.known = ~residuals.isnan()
        self.residuals = residuals.nan_to_num(0.0).contiguous()
        self.count = self.known.sum(2)
        self.noise = self.residuals.square().sum(2) / self.count.clamp(min=1) + _NO_ERROR

        caused = {link.effect for link in model.task.links if link.hops} or set(model.task.targets)
        self.has_causes = torch.tensor([name in caused for name in model.task.targets])

    @torch.no_grad()
    def fit(self, with_decoder: bool = False) -> float:
        """Set every share in the model's network, and return the validation error.

        That is the RMSE as a share of the linear flow's, as a geometric mean over targets with
        causes. It uses the common shares, since each target's own would flatter it.
        """
        network = self.model.network
        x = self._proposals(with_decoder) * self.known[:, :, None]
        equations = NormalEquations.of(x, self.residuals[:, :, None])
        gram, moment = (part / self.noise[..., None, None] for part in equations)
        common = self._common_shares(gram, moment)

        steps = self.samples.series.steps.clamp(min=1)  # errors overlap for so many rows
        precision = _PRIOR_PRECISION * steps[:, None, None]
        posterior = NormalEquations(gram, moment + precision * common)
        shares = posterior.solve(precision[..., 0]).clamp(0, 1)
        network.shrink.copy_(shares[..., 0])
        if with_decoder:
            network.blend.copy_(shares[..., 1:].permute(3, 0, 1, 2))

        removed = ((2 * moment - common @ gram) * common).sum((2, 3)) / self.count
        has_error = (network.scale[..., 0] > 0) & (self.noise > 2 * _NO_ERROR)
        remaining = (1 - removed)[self.has_causes[:, None] & has_error]
        if not len(remaining):
            return 1.0
        return float(remaining.clamp(min=1e-6).log().mean().exp().sqrt())

    def _proposals(self, with_decoder: bool) -> Tensor:
        """Return each network's change to the forecast: (targets, horizons, networks, samples)."""
        network, samples = self.model.network, self.samples
        proposals = [torch.cat([network.flow(part) for part in self.features], 2) * network.scale]
        if with_decoder:
            batches = self.model.batches(network.departures, samples.series, samples.origins)
            proposals += torch.cat([part for _, part in batches], 3).unbind()
        return torch.stack(proposals, 2)

    def _common_shares(self, gram: Tensor, moment: Tensor) -> Tensor:
        """Return the shares that suit all targets and horizons alike, shaped like `moment`.

        Targets without causes get their own, since they leave the attention flow little to learn.
        A target whose proposals are larger than its errors counts for less, lest it speak for all.
        `gram` is (targets, horizons, networks, networks), in units of the usual squared error.
        """
        largest_power = gram.diagonal(dim1=2, dim2=3).amax(2) + 1e-6
        weight = (self.count / largest_power).clamp(max=1)[..., None, None]
        common = torch.empty_like(moment)
        for kind in (self.has_causes, ~self.has_causes):
            pooled_gram = (gram * weight)[kind].sum((0, 1))
            pooled_moment = (moment * weight)[kind].sum((0, 1))
            common[kind] = _bounded_least_squares(pooled_gram, pooled_moment[0])
        return common


def _bounded_least_squares(gram: Tensor, moment: Tensor) -> Tensor:
    """Return the least-squares coefficients that lie between 0 and 1, by coordinate descent.

    A term that is all zero gets 1.
    """
    products = gram.numpy()
    with_y = moment.numpy()
    shares = 0 * with_y
    for _ in range(_SWEEPS if len(shares) > 1 else 1):
        for at in range(len(shares)):
            step = (with_y[at] + 1e-6 - products[at] @ shares) / (products[at, at] + 1e-6)
            shares[at] = min(1, max(0, shares[at] + step))
    return torch.from_numpy(shares)
