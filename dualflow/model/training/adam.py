"""Adam on one flat vector, with a falling rate and a running average of the weights."""

from collections.abc import Iterable

import torch
from torch import Tensor, distributed, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from dualflow.ops.adam import adam_update
from dualflow.ops.adam_constants import BETAS

_RATE_LOST = 0.95  # the share of the rate that is gone by the last step
_AVERAGE_DECAY = 0.98  # per step: an average over about 50 steps evens out the batches' noise
_AVERAGE_START = 10  # steps; before so many, the average forgets its untrained start quickly


class FlatAdam:
    """The parameters become views of one vector, so that an update is one kernel.

    Args:
        steps: how many there will be, over which the rate falls from `lr`.

    Attributes:
        state: the weights, their average and Adam's moments. Copy into it to resume.
        prior: the precision of each weight's zero-mean Gaussian prior, per sample.
        shared: how many of the leading weights train even while the others are held.
    """

    def __init__(self, parameters: Iterable[nn.Parameter], lr: float, steps: int) -> None:
        self.parameters = list(parameters)
        self.lr = lr
        self.steps = steps
        weights = parameters_to_vector(self.parameters).detach()
        self.state = torch.stack([weights, weights, *weights.new_zeros(2, len(weights))])
        vector_to_parameters(self.state[0], self.parameters)
        self.prior = torch.zeros_like(weights)
        self.shared = len(weights)

    @property
    def average(self) -> Tensor:
        """The running average of the weights, which is what a trained model keeps."""
        return self.state[1]

    def schedule(self, steps: Tensor, prior_strength: Tensor, train_all: bool = True) -> Tensor:
        """Return the `rates` that `update` takes at each of these `steps`, counted from 1.

        `prior_strength` is each step's factor on the prior. Unless `train_all`, only the `shared`
        weights are trained. Shape (steps, 4).
        """
        rate = self.lr * (1 - _RATE_LOST * steps / self.steps)
        rate *= (1 - BETAS[1] ** steps).sqrt() / (1 - BETAS[0] ** steps)  # Adam's bias correction
        forgetting = 1 - (steps / (steps + _AVERAGE_START)).clamp(max=_AVERAGE_DECAY)
        rates = torch.stack([rate, forgetting, prior_strength, torch.full_like(rate, train_all)], 1)
        return rates.to(self.state.device)

    def update(
        self, out: Tensor, slope: Tensor, rates: Tensor, all_processes: bool = False
    ) -> None:
        """Take one step down a loss whose gradient with respect to the network's `out` is `slope`.

        With `all_processes`, the gradients of every process in the group are summed first.
        """
        gradients = torch.autograd.grad(out, self.parameters, slope, materialize_grads=True)
        gradient = parameters_to_vector(part.contiguous() for part in gradients)
        if all_processes:
            distributed.all_reduce(gradient)
        adam_update(self.state, gradient, self.prior, rates, self.shared)
