"""Adam on one flat vector, with a falling rate and a running average of the weights."""

from collections.abc import Iterable

import torch
from torch import Tensor, distributed, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from dualflow.ops.adam import adam_update
from dualflow.ops.adam_constants import BETAS

MEMORY = 0.98  # of the running average, per step
WARM_UP = 20  # steps


class FlatAdam:
    """The parameters become views of one vector, so that an update is one kernel.

    Args:
        steps: how many there will be, over which the rate falls from `lr`.

    Attributes:
        state: decides all later steps; copy into it to resume.
        prior: each weight's precision, per sample.
        shared: the leading weights, which train even while the others are held.
    """

    def __init__(self, parameters: Iterable[nn.Parameter], lr: float, steps: int) -> None:
        self.parameters, self.lr, self.steps = list(parameters), lr, steps
        weights = parameters_to_vector(self.parameters).detach()
        self.state = torch.stack([weights, weights, *weights.new_zeros(2, len(weights))])
        vector_to_parameters(self.state[0], self.parameters)
        self.prior, self.shared = torch.zeros_like(weights), len(weights)

    @property
    def average(self) -> Tensor:
        return self.state[1]

    def schedule(self, step: Tensor, pull: Tensor, apart: bool = True) -> Tensor:
        """The rates of each `step`, counted from 1, given its factor on the prior."""
        rate = self.lr * (step / WARM_UP).clamp(max=1) * (1 - 0.95 * step / self.steps)
        rate *= (1 - BETAS[1] ** step).sqrt() / (1 - BETAS[0] ** step)
        forgetting = 1 - (step / (step + 10)).clamp(max=MEMORY)
        rates = torch.stack([rate, forgetting, pull, torch.full_like(rate, apart)], 1)
        return rates.to(self.state.device)

    def update(self, out: Tensor, slope: Tensor, rates: Tensor, together: bool = False) -> None:
        """Step down a loss of this `slope` in `out`; `together` sums over all processes."""
        gradients = torch.autograd.grad(out, self.parameters, slope, materialize_grads=True)
        gradient = parameters_to_vector(part.contiguous() for part in gradients)
        if together:
            distributed.all_reduce(gradient)
        adam_update(self.state, gradient, self.prior, rates, self.shared)
