"""Training: the linear flow in closed form, then epochs of the attention flow."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from dualflow.errors import DualFlowError
from dualflow.model.core import wiring_of
from dualflow.model.linear.fit import LinearFit
from dualflow.model.linear.impulse_response import fit_impulse_responses
from dualflow.model.linear.terms import spreads_of
from dualflow.model.normal.fit import NormalFit
from dualflow.model.problem import Problem
from dualflow.model.training.calibration import affordable, calibrate
from dualflow.model.training.decoder import fit_decoder
from dualflow.model.training.learner import Learner
from dualflow.progress import progress_bar
from dualflow.stats.robust import local_variance_weights

DIVERGED = 1000  # a loss this large is no fit at all: predicting zero gives about 0.5
PAUSES, PAUSE_STEPS = 10, 400  # short epochs are grouped up to a tenth of all, or so many steps


@dataclass
class Progress:
    """How far training has come: all that it takes to go on.

    Attributes:
        history: one entry per epoch: `epoch`, `train_loss`, `val_error`.
        state: the optimiser's.
        best: the attention flow's weights at the best epoch.
    """

    history: list[dict[str, float]] = field(default_factory=list)
    state: Tensor | None = None
    best: Tensor | None = None


def fit(
    problem: Problem,
    device: torch.device,
    pause: Callable[[Progress], None] | None = None,
    resumed: Progress | None = None,
    show: bool = False,
    causal: bool = True,
) -> Progress:
    """Train `problem.model`, which ends with the weights of its best epoch.

    Every so often `pause` is called, while the model is usable and has the latest weights.
    Without `causal`, the fits that only the causal questions need are left out.
    """
    model, train = problem.model, problem.train
    learner = Learner(problem, prepare(problem), device)
    if causal:
        normal = NormalFit(model, problem.normal)
        model.normal = normal.linear
    epochs, state = learner.epochs, learner.optimiser.state
    progress = (
        Progress(list(resumed.history), state, resumed.best) if resumed else Progress([], state)
    )
    history, group = progress.history, max(1, min(epochs // PAUSES, PAUSE_STEPS // learner.steps))
    if resumed and resumed.state is not None:
        state.copy_(resumed.state)

    def going_on() -> bool:
        return len(history) < epochs and len(history) - best_epoch(history) < learner.patience

    with progress_bar("Training", show, total=epochs, initial=len(history), unit="epoch") as bar:
        while going_on():
            noise = min([1.0, *(entry["val_error"] ** 2 for entry in history)])
            loss, error = learner.epoch(len(history), noise)
            if not (loss < DIVERGED and math.isfinite(error)):
                raise DualFlowError(
                    f"Training diverged in epoch {len(history) + 1}: the loss is {loss:.3g}. Lower "
                    f"train.lr, now {model.config.train.lr:g}."
                )
            history.append({"epoch": len(history) + 1, "train_loss": loss, "val_error": error})
            if best_epoch(history) == len(history):
                progress.best = learner.optimiser.average.to("cpu", copy=True)
            if pause and not (len(history) % group and going_on()):
                calibrate(problem, finished=False)
                pause(progress)
            bar.set_postfix(loss=f"{loss:.4f}", val=f"{error:.4f}", refresh=False)
            bar.update()
    learner.adopt(progress.best)
    if model.network.decoder is not None:
        fit_decoder(model, model.network.decoder, train)
        learner.blender.fit(decoding=True)
    calibrate(problem, finished=True)
    if causal:
        model.normal = normal.with_network(problem.val)
    return progress


def best_epoch(history: list[dict[str, float]]) -> int:
    """The first epoch with the lowest validation error; 0 before there is any."""
    return int(min(history, key=lambda entry: entry["val_error"])["epoch"]) if history else 0


def prepare(problem: Problem) -> Tensor:
    """Fit the linear flow and the fixed scales, and return the `goals` of `Optimiser`."""
    model, train = problem.model, problem.train
    network, series = model.network, train.series
    scaling = model.scaling.of(model.task.channel_nodes)
    reach = np.maximum(scaling.high - scaling.mean, scaling.mean - scaling.low) / scaling.scale
    inputs = series.inputs(affordable(train, 1024).origins)
    network.adapt(spreads_of(inputs, problem.change, series), torch.from_numpy(reach).float())
    linear_fit = LinearFit(wiring_of(model.task), train, problem.val, problem.change)
    linear_fit.write(network.linear)
    fit_impulse_responses(model, train)
    floor = linear_fit.floor()

    goals = torch.empty(len(train.origins), 2, *network.scale.shape[:2])
    left, weights = goals.permute(1, 2, 3, 0)
    done = 0
    for batch, linear in model.batches(network.linear, series, train.origins):
        labels = series.labels(batch, train.rows)
        left[..., done : done + len(batch)] = labels - linear * network.uses_linear
        done += len(batch)
    for k, errors in enumerate(left):
        errors = errors.contiguous()
        weights[k] = weight = local_variance_weights(errors, floor)
        scale = (weight * errors.square()).nanmean(1, keepdim=True).sqrt().nan_to_num(0.0)
        network.scale[k] = scale
        left[k] = (errors / scale).nan_to_num(0.0, 0.0, 0.0)
    return goals
