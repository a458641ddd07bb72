"""Training: the linear flow in closed form, then epochs of the attention flow."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from dualflow.errors import DualFlowError
from dualflow.model.calibration import fit_centres, fit_intervals
from dualflow.model.learner import Learner
from dualflow.model.linear_fit import fit_linear
from dualflow.model.normal import describe_errors
from dualflow.model.problem import Problem, typical_change
from dualflow.model.same_row import describe_same_row
from dualflow.runs.checkpoint import Checkpoint
from dualflow.stats.weights import steady_weights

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
    best so far.
    """
    model, train = problem.model, problem.train
    learner = Learner(problem, prepare(problem), device)
    describe_errors(model, problem.series, train.rows | problem.choose.rows)
    describe_same_row(model, train)
    epochs, state = learner.epochs, learner.optimiser.state
    history = list(resumed.history) if resumed else []
    if resumed:
        state.copy_(resumed.optimiser["state"])

    glimpse = train.thinned(256)  # the finished model is centred on all training samples
    with tqdm(
        desc="Training", total=epochs, initial=len(history), unit="epoch", disable=not progress
    ) as bar:
        while len(history) < epochs and len(history) - best_epoch(history) < learner.patience:
            noise = min([1.0, *(entry["val_error"] ** 2 for entry in history)])
            loss, error = learner.epoch(len(history), noise)
            if not (loss < DIVERGED and math.isfinite(error)):
                raise DualFlowError(
                    f"Training diverged in epoch {len(history) + 1}: the loss is {loss:.3g}. Lower "
                    f"train.lr, now {model.config.train.lr:g}."
                )
            history.append({"epoch": len(history) + 1, "train_loss": loss, "val_error": error})
            fit_intervals(model, problem.calibrate)
            fit_centres(model, glimpse)
            checkpoint = Checkpoint(model, history, problem.digest, {"state": state})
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
    for batch, linear in model.batches(network.linear_forecast, train.series, train.origins):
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
