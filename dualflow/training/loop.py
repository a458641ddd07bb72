"""Training: the linear flow in closed form, then epochs of the attention flow."""

import copy
import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import vector_to_parameters
from tqdm import tqdm

from dualflow.errors import DualFlowError
from dualflow.training.calibration import fit_centres, fit_intervals, fit_shrink
from dualflow.training.checkpoint import Checkpoint
from dualflow.training.normal import describe_errors
from dualflow.training.optimiser import Optimiser
from dualflow.training.problem import Problem
from dualflow.training.ridge import fit_linear
from dualflow.training.weights import steady_weights, typical_change

STEPS, FEWEST_EPOCHS, MOST_EPOCHS = 2000, 3, 100  # the default length of training
HOLD = 0.1  # share of the epochs in which edges learn only together
DIVERGED = 1000  # a loss this large is no fit at all: predicting zero gives about 0.5


def fit(
    problem: Problem,
    device: torch.device,
    save: Callable[[Checkpoint, bool], None],
    resumed: Checkpoint | None = None,
    progress: bool = False,
) -> list[dict[str, float]]:
    """Train `problem.model`, and return the history.

    After each epoch `save` gets a usable model with the averaged weights, and whether it is the
    best so far. Each epoch draws from its own seed, so `resumed` training takes the same steps.
    """
    model, train, config = problem.model, problem.train, problem.model.config.train
    network = model.network
    goals = prepare(problem)
    describe_errors(model, problem.series, train.rows | problem.choose.rows)
    size = min(config.batch_size, len(goals))
    per_epoch = len(goals) // size
    epochs = config.epochs or min(MOST_EPOCHS, max(FEWEST_EPOCHS, round(STEPS / per_epoch)))
    patience = config.patience or max(8, epochs // 3)
    learner = copy.deepcopy(network).to(device).train()
    steps, hold = epochs * per_epoch, int(min(HOLD * epochs, patience / 2) * per_epoch)
    optimiser = Optimiser(learner, train.series, train.origins, goals, config.lr, steps, hold)
    history = list(resumed.history) if resumed else []
    if resumed:
        optimiser.state.copy_(resumed.optimiser["state"])

    glimpse = train.thinned(256)  # the finished model is centred on all training samples
    with tqdm(
        desc="Training", total=epochs, initial=len(history), unit="epoch", disable=not progress
    ) as bar:
        while len(history) < epochs and len(history) - best_epoch(history) < patience:
            with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
                torch.manual_seed(config.seed * 1_000_003 + len(history) + 1)
                order = torch.randperm(len(goals))[: per_epoch * size].view(-1, size)
                noise = min([1.0, *(entry["val_error"] ** 2 for entry in history)])
                loss = optimiser.run(order, len(history) * per_epoch, noise)
            vector_to_parameters(optimiser.average.to("cpu", copy=True), network.flow.parameters())
            error = fit_shrink(model, problem.choose)
            if not (loss < DIVERGED and math.isfinite(error)):
                raise DualFlowError(
                    f"Training diverged in epoch {len(history) + 1}: the loss is {loss:.3g}. Lower "
                    f"train.lr, now {config.lr:g}."
                )
            history.append({"epoch": len(history) + 1, "train_loss": loss, "val_error": error})
            fit_intervals(model, problem.calibrate)
            fit_centres(model, glimpse)
            checkpoint = Checkpoint(model, history, problem.digest, {"state": optimiser.state})
            save(checkpoint, best_epoch(history) == len(history))
            bar.set_postfix(loss=f"{loss:.4f}", val=f"{error:.4f}", refresh=False)
            bar.update()
    return history


def best_epoch(history: list[dict[str, float]]) -> int:
    """The first epoch with the lowest validation error; 0 before there is any."""
    return int(min(history, key=lambda entry: entry["val_error"])["epoch"]) if history else 0


def prepare(problem: Problem) -> Tensor:
    """Fit the linear flow and the fixed scales, and return the `goals` of `Optimiser`."""
    model, train = problem.model, problem.train
    network = model.network
    scaling = model.scaling
    change = typical_change(train) * torch.from_numpy(scaling.spread > 0)
    reach = np.maximum(scaling.high - scaling.mean, scaling.mean - scaling.low) / scaling.scale
    network.adapt(change, torch.from_numpy(reach).float())
    floor = fit_linear(network, train, problem.choose, change)

    goals = torch.empty(len(train.origins), 2, *network.scale.shape[:2])
    left, weights = goals.permute(1, 2, 3, 0)
    done = 0
    for batch, linear in model.batches(
        lambda windows: network.linear(network.align(windows)), train.series, train.origins
    ):
        labels = train.series.labels(batch, train.rows)
        left[..., done : done + len(batch)] = labels - linear * network.uses_linear
        done += len(batch)
    for k, errors in enumerate(left):
        errors = errors.contiguous()
        weights[k] = weight = steady_weights(errors, floor)
        scale = (weight * errors.square()).nanmean(1, keepdim=True).sqrt().nan_to_num(0.0)
        network.scale[k] = scale
        left[k] = (errors / scale).nan_to_num(0.0, 0.0, 0.0)
    return goals
