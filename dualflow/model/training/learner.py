"""The epochs of the attention flow: how many there are, and what each one does."""

import copy
import math

import torch
from torch import Tensor
from torch.nn.utils import vector_to_parameters

from dualflow.model.problem import Problem
from dualflow.model.training.blend import Blender
from dualflow.model.training.optimiser import Optimiser

STEPS, FEWEST_EPOCHS, MOST_EPOCHS = 2000, 3, 100  # the default length of training
# Beside a step decoder the flow has less to add, and found its best within these steps on every
# development set. They are for up to so many weights, and fewer in proportion beyond.
DECODED_STEPS, DECODED_WEIGHTS, FEWEST_STEPS = 1200, 2**17, 120
NEAR = 4  # steps ahead, up to which the flow gains from its full length even so
TRIAL = 0.1  # share of the epochs


class Learner:
    """Trains a copy of the problem's network on `device`, toward `goals` as `Optimiser` takes them.

    Alike edges with few rows do best by first learning together, through the weights they share;
    unlike edges are held back by that. So the first `trial` epochs are run both ways, and the
    validation rows choose which start to go on from.
    """

    def __init__(self, problem: Problem, goals: Tensor, device: torch.device) -> None:
        model, train, config = problem.model, problem.train, problem.model.config.train
        self.problem, self.samples = problem, len(goals)
        self.size = min(config.batch_size, self.samples)
        self.steps = self.samples // self.size  # in an epoch
        length = STEPS
        if model.task.decoded and model.task.horizon > NEAR:
            weights = sum(map(torch.numel, model.network.flow.parameters()))
            length = max(
                FEWEST_STEPS, DECODED_STEPS * DECODED_WEIGHTS // max(weights, DECODED_WEIGHTS)
            )
        usual = min(MOST_EPOCHS, max(FEWEST_EPOCHS, round(length / self.steps)))
        self.epochs = config.epochs or math.ceil(usual * problem.effort)
        self.patience = config.patience or max(8, self.epochs // 3)
        trial = int(min(TRIAL * self.epochs, self.patience / 2))
        self.trial = trial if model.config.model.kind == "edge" else 0
        network = copy.deepcopy(model.network).to(device).train()
        steps = self.epochs * self.steps, self.trial * self.steps
        self.optimiser = Optimiser(network, train.series, train.origins, goals, config.lr, *steps)
        self.blender = Blender(model, problem.val)
        self.untrained = self.optimiser.state.clone()

    def epoch(self, done: int, noise: float) -> tuple[float, float]:
        """Train after `done` epochs, and update the model. Returns loss and validation error."""
        state = self.optimiser.state
        loss, error = self._train(done, noise, apart=done >= self.trial), self._validate()
        if done + 1 != self.trial:
            return loss, error
        together = state.clone()
        state.copy_(self.untrained)
        losses = [self._train(again, noise, apart=True) for again in range(self.trial)]
        if (other := self._validate()) < error:
            return losses[-1], other
        state.copy_(together)
        return loss, self._validate()

    def _train(self, done: int, noise: float, apart: bool) -> float:
        """Each epoch draws from its own seed, so resumed training takes the same steps."""
        state = self.optimiser.state
        with torch.random.fork_rng(devices=[state.device] if state.is_cuda else []):
            seed = self.problem.model.config.train.seed * 1_000_003 + done + 1
            torch.default_generator.manual_seed(seed)
            if state.is_cuda:
                torch.cuda.manual_seed(seed)
            order = torch.randperm(self.samples)[: self.steps * self.size].view(-1, self.size)
            return self.optimiser.run(order, done * self.steps, noise, apart)

    def adopt(self, weights: Tensor | None) -> float:
        """Give the model these weights of the attention flow, and return its validation error."""
        model = self.problem.model
        if weights is not None:
            vector_to_parameters(weights.to("cpu", copy=True), model.network.flow.parameters())
        return self.blender.fit()

    def _validate(self) -> float:
        return self.adopt(self.optimiser.average)
