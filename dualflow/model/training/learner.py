"""The epochs of the attention flow: how many there are, and what each one does."""

import copy
import math

import torch
from torch import Tensor
from torch.nn.utils import vector_to_parameters

from dualflow.model.core import CoreModel
from dualflow.model.problem import Problem
from dualflow.model.training.blend import Blender
from dualflow.model.training.optimiser import Optimiser

# The default length of training. The validation error of the development sets was level by then.
_STEPS, _FEWEST_EPOCHS, _MOST_EPOCHS = 2000, 3, 100
# Beside a step decoder the flow has less to add, and found its best within these steps on every
# development set. They are for up to so many weights, and fewer in proportion beyond.
_DECODED_STEPS, _DECODED_WEIGHTS, _FEWEST_STEPS = 1200, 2**17, 120
_LEAST_PATIENCE = 8  # epochs; the error of a short epoch often rises for a few by chance
TRIAL_SHARE = 0.1  # of the epochs, which are run from both starts


class Learner:
    """Trains a copy of the problem's network on `device`, toward `goals` as `Optimiser` takes them.

    Alike edges with few rows do best by first learning together, through the weights they share;
    unlike edges are held back by that. So the first epochs are run both ways, and the validation
    rows choose which start to go on from.

    Attributes:
        steps: in one epoch.
        patience: the epochs without a new best, after which training stops.
        trial_epochs: how many are run both ways.
    """

    def __init__(self, problem: Problem, goals: Tensor, device: torch.device) -> None:
        self.model = model = problem.model
        config, train = model.config.train, problem.train
        self.samples = len(goals)
        self.batch_size = min(config.batch_size, self.samples)
        self.steps = self.samples // self.batch_size

        usual_epochs = round(_usual_steps(model) / self.steps)
        usual_epochs = min(_MOST_EPOCHS, max(_FEWEST_EPOCHS, usual_epochs))
        self.epochs = config.epochs or math.ceil(usual_epochs * problem.effort)
        self.patience = config.patience or max(_LEAST_PATIENCE, self.epochs // 3)
        self.trial_epochs = 0
        if model.config.model.kind == "edge":  # only its edges have weights of their own
            self.trial_epochs = int(min(TRIAL_SHARE * self.epochs, self.patience / 2))

        self.optimiser = Optimiser(
            copy.deepcopy(model.network).to(device).train(),
            train.series,
            train.origins,
            goals,
            config.lr,
            steps=self.epochs * self.steps,
            steps_without_prior=self.trial_epochs * self.steps,
        )
        self.blender = Blender(model, problem.val)
        self._untrained = self.optimiser.state.clone()

    def epoch(self, done: int) -> tuple[float, float]:
        """Train one more epoch after `done`, and return its loss and its validation error.

        The model gets the new weights. The last epoch of the trial also tries the other start.
        """
        loss = self._train(done, train_all=done >= self.trial_epochs)
        error = self._validate()
        if done + 1 != self.trial_epochs:
            return loss, error

        state = self.optimiser.state
        after_shared_start = state.clone()
        state.copy_(self._untrained)
        other_losses = [self._train(again, train_all=True) for again in range(self.trial_epochs)]
        other_error = self._validate()
        if other_error < error:
            return other_losses[-1], other_error
        state.copy_(after_shared_start)
        return loss, self._validate()

    def adopt(self, weights: Tensor | None) -> float:
        """Give the model these weights of the attention flow, and return its validation error."""
        if weights is not None:
            vector_to_parameters(weights.to("cpu", copy=True), self.model.network.flow.parameters())
        return self.blender.fit()

    def _train(self, done: int, train_all: bool) -> float:
        """Pass over the samples once, in a random order, and return the mean loss.

        Each epoch draws from its own seed, so that resumed training takes the same steps.
        """
        state = self.optimiser.state
        with torch.random.fork_rng(devices=[state.device] if state.is_cuda else []):
            seed = self.model.config.train.seed * 1_000_003 + done + 1  # apart for each run's seed
            torch.default_generator.manual_seed(seed)
            if state.is_cuda:
                torch.cuda.manual_seed(seed)
            order = torch.randperm(self.samples)
            batches = order[: self.steps * self.batch_size].view(self.steps, self.batch_size)
            return self.optimiser.run(batches, done * self.steps, train_all)

    def _validate(self) -> float:
        return self.adopt(self.optimiser.average)


def _usual_steps(model: CoreModel) -> int:
    """Return how many steps training takes unless `train.epochs` is set."""
    if not model.task.decoded:
        return _STEPS
    weights = sum(map(torch.numel, model.network.flow.parameters()))
    return max(_FEWEST_STEPS, _DECODED_STEPS * _DECODED_WEIGHTS // max(weights, _DECODED_WEIGHTS))
