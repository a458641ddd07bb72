"""One training step: Huber loss, Adam with Gaussian priors, and a running average."""

from collections.abc import Callable

import torch
from torch import Tensor, distributed
from torch.nn.utils import parameters_to_vector

from dualflow.data.windows.series import Series
from dualflow.model.training.adam import FlatAdam
from dualflow.nn.forecaster import Forecaster

HUBER = 4.0  # errors beyond this many typical ones count linearly
# The prior sets in over this share of the steps, or so many: at once, it would stifle interactions.
RAMP, SHORTEST_RAMP = 0.1, 100
KEPT_CELLS = 2**26  # of features that are made once, where they take more than slicing a window


class Optimiser(FlatAdam):
    """Trains `network.flow`, on the device that it is on.

    Args:
        origins: (samples,) where each sample's window ends.
        goals: (samples, 2, targets, horizons) what the flow should give, and each label's weight.
        steps: how many steps there will be, over which the rate falls from `lr`.
        trial: how many of them have no prior.
    """

    def __init__(
        self,
        network: Forecaster,
        series: Series,
        origins: Tensor,
        goals: Tensor,
        lr: float,
        steps: int,
        trial: int = 0,
    ) -> None:
        super().__init__(network.flow.parameters(), lr, steps)
        self.network, self.trial = network, trial
        device, penalties = self.state.device, network.flow.penalties()
        self.series, self.origins, self.goals = (
            series.to(device),
            origins.to(device),
            goals.to(device),
        )
        self.prior = parameters_to_vector(
            torch.full_like(parameter, penalties.get(name, 0) / len(origins))
            for name, parameter in network.flow.named_parameters()
        )
        self.kept = (
            self._keep() if series.lags.reach > series.lags.least or len(series.known) else None
        )
        self.loss = torch.zeros((), device=device)
        self.shared = network.flow.shared_size()
        self._replay: Callable[[Tensor, Tensor], None] | None = None

    def run(self, batches: Tensor, done: int = 0, noise: float = 1.0, apart: bool = True) -> float:
        """Take a step for each row of sample numbers, and return the mean loss per label.

        `done` steps came before. `noise` is the share of the goal's variance that is thought to be
        noise: the less there is, the more the data counts against the prior. Unless `apart`, only
        the weights that edges share are trained.
        """
        step = done + 1 + torch.arange(len(batches))
        ramp = max(RAMP * self.steps, SHORTEST_RAMP)
        pull = noise * ((step - self.trial) / ramp).clamp(0, 1) ** 2
        batches, schedule = batches.to(self.state.device), self.schedule(step, pull, apart)
        if self.state.is_cuda and not distributed.is_initialized() and self._replay is None:
            self._replay = self._capture(batches[0].clone(), schedule[0].clone())
        self.loss.zero_()
        for batch, rates in zip(batches, schedule, strict=True):
            (self._replay or self._step)(batch, rates)
        if distributed.is_initialized():
            distributed.all_reduce(self.loss)
        return float(self.loss) / batches.numel() / self.goals[0, 0].numel()

    def _features(self, batch: Tensor) -> Tensor:
        return self.network.features(self.series.inputs(self.origins[batch]))

    def _keep(self) -> Tensor | None:
        """(samples, rows) every sample's features, if there is room."""
        every = torch.arange(len(self.origins), device=self.origins.device)
        if len(every) * (rows := len(self._features(every[:1]))) > KEPT_CELLS:
            return None
        kept = self.goals.new_empty(len(every), rows)
        for batch in every.split(max(64, 2**20 // rows)):
            kept[batch] = self._features(batch).T
        return kept

    def _step(self, batch: Tensor, rates: Tensor) -> None:
        size, shared = len(batch), distributed.is_initialized()
        if shared:
            batch = batch[distributed.get_rank() :: distributed.get_world_size()]
        if self.kept is None:
            out = self.network.flow(self._features(batch))
        else:
            out = self.network.flow(self.kept.index_select(0, batch).T.contiguous())
        goal, weight = self.goals.index_select(0, batch).permute(1, 2, 3, 0)
        error = out.detach() - goal
        capped = error.clamp(-HUBER, HUBER)
        slope = capped * weight
        self.loss += error.sub_(capped, alpha=0.5).mul_(slope).sum()
        self.update(out, slope.div_(size), rates, shared)

    def _capture(self, batch: Tensor, rates: Tensor) -> Callable[[Tensor, Tensor], None]:
        """`_step` as a CUDA graph, since launching its kernels costs more than running them."""
        before = self.state.clone()
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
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
