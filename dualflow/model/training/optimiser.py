"""One training step: Huber loss, Adam with Gaussian priors, and a running average."""

from collections.abc import Callable

import torch
from torch import Tensor, distributed
from torch.nn.utils import parameters_to_vector

from dualflow.budgets import BUDGETS
from dualflow.data.windows.series import Series
from dualflow.model.training.adam import FlatAdam
from dualflow.nn.forecaster import Forecaster

_HUBER = 4.0  # errors beyond this many typical ones count linearly, so that no glitch rules a step
# The prior sets in over this share of the steps, or so many: at once, it would stifle interactions.
_RAMP_SHARE, _SHORTEST_RAMP = 0.1, 100
_SMALLEST_BATCH = 64  # the kernels work in blocks of so many samples


class Optimiser(FlatAdam):
    """Trains `network.flow`, on the device that it is on.

    Args:
        origins: (samples,) where each sample's window ends.
        goals: (samples, 2, targets, horizons) what the flow should give, and each label's weight.
        steps: how many steps there will be, over which the rate falls from `lr`.
        steps_without_prior: how many of them come before the prior begins to set in.
    """

    def __init__(
        self,
        network: Forecaster,
        series: Series,
        origins: Tensor,
        goals: Tensor,
        lr: float,
        steps: int,
        steps_without_prior: int = 0,
    ) -> None:
        super().__init__(network.flow.parameters(), lr, steps)
        device = self.state.device
        precisions = network.flow.penalties()
        self.network = network
        self.series = series.to(device)
        self.origins = origins.to(device)
        self.goals = goals.to(device)
        self.steps_without_prior = steps_without_prior
        self.shared = network.flow.shared_size()
        self.prior = parameters_to_vector(
            torch.full_like(parameter, precisions.get(name, 0) / len(origins))
            for name, parameter in network.flow.named_parameters()
        )

        # A plain window is sliced as quickly as it is looked up. Anything more is made only once.
        is_plain_window = series.lags.reach == series.lags.least and not len(series.known)
        self._kept_features = None if is_plain_window else self._all_features()
        self._loss = torch.zeros((), device=device)
        self._replay: Callable[[Tensor, Tensor], None] | None = None

    def run(self, batches: Tensor, done: int = 0, train_all: bool = True) -> float:
        """Take a step for each row of sample numbers, and return the mean loss per label.

        `done` steps came before. Unless `train_all`, only the weights that edges share are trained.
        """
        steps = done + 1 + torch.arange(len(batches))
        ramp = max(_RAMP_SHARE * self.steps, _SHORTEST_RAMP)
        prior_strength = ((steps - self.steps_without_prior) / ramp).clamp(0, 1) ** 2
        schedule = self.schedule(steps, prior_strength, train_all)
        batches = batches.to(self.state.device)
        if self.state.is_cuda and not distributed.is_initialized() and self._replay is None:
            self._replay = self._capture(batches[0].clone(), schedule[0].clone())

        step = self._replay or self._step
        self._loss.zero_()
        for batch, rates in zip(batches, schedule, strict=True):
            step(batch, rates)
        if distributed.is_initialized():
            distributed.all_reduce(self._loss)
        return float(self._loss) / batches.numel() / self.goals[0, 0].numel()

    def _features(self, batch: Tensor) -> Tensor:
        return self.network.features(self.series.inputs(self.origins[batch]))

    def _all_features(self) -> Tensor | None:
        """Return every sample's features (samples, features), or None if they exceed the budget."""
        samples = torch.arange(len(self.origins), device=self.origins.device)
        count = len(self._features(samples[:1]))
        if len(samples) * count > BUDGETS.kept_cells:
            return None
        features = self.goals.new_empty(len(samples), count)
        for batch in samples.split(max(_SMALLEST_BATCH, BUDGETS.chunk_cells // count)):
            features[batch] = self._features(batch).T
        return features

    def _step(self, batch: Tensor, rates: Tensor) -> None:
        """Take one step on the samples numbered in `batch`, of which each process takes a part."""
        batch_size = len(batch)
        is_distributed = distributed.is_initialized()
        if is_distributed:
            batch = batch[distributed.get_rank() :: distributed.get_world_size()]
        if self._kept_features is None:
            features = self._features(batch)
        else:
            features = self._kept_features.index_select(0, batch).T.contiguous()
        out = self.network.flow(features)

        # The weighted Huber loss and its slope, written out to save autograd's passes.
        goal, weight = self.goals.index_select(0, batch).permute(1, 2, 3, 0)
        error = out.detach() - goal
        capped = error.clamp(-_HUBER, _HUBER)
        slope = capped * weight
        self._loss += error.sub_(capped, alpha=0.5).mul_(slope).sum()
        self.update(out, slope.div_(batch_size), rates, is_distributed)

    def _capture(self, batch: Tensor, rates: Tensor) -> Callable[[Tensor, Tensor], None]:
        """Return `_step` as a CUDA graph, since launching its kernels costs more than running them.

        The graph reads the tensors `batch` and `rates`, so each replay first copies into those.
        """
        before = self.state.clone()
        stream = torch.cuda.Stream()
        graph = torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.random.fork_rng([before.device]), torch.cuda.stream(stream):
            self._step(batch, rates)  # libraries set themselves up outside the capture
        with torch.cuda.graph(graph, stream=stream):
            self._step(batch, rates)
        self.state.copy_(before)

        def replay(new_batch: Tensor, new_rates: Tensor) -> None:
            batch.copy_(new_batch)
            rates.copy_(new_rates)
            graph.replay()

        return replay
