"""Training: the linear flow in closed form, then epochs of the attention flow."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from dualflow.budgets import BUDGETS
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

_DIVERGED = 1000  # a loss this large is no fit at all: predicting zero gives about 0.5
# A pause writes a checkpoint, which may take longer than a short epoch. So short epochs are
# grouped, up to a tenth of all or up to so many steps.
_FEWEST_PAUSES, _MOST_STEPS_UNSAVED = 10, 400
_FEWEST_SAMPLES = 1024  # are learned from, whatever the budget
_SAMPLES_FOR_SPREADS = 1024  # give a size to about 3%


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
    """Train `problem.model`, which ends with the weights of its best epoch, and return the record.

    Every so often `pause` is called, while the model is usable and has the latest weights.
    Without `causal`, the fits that only the causal questions need are left out.
    """
    model = problem.model
    floor = fit_linear_flow(problem)
    normal = NormalFit(model, problem.normal) if causal else None
    if normal:
        model.normal = normal.linear
    progress = _fit_networks(problem, floor, device, pause, resumed, show)
    calibrate(problem, is_final=True)
    if normal:
        model.normal = normal.with_network(problem.val)
    return progress


def _fit_networks(
    problem: Problem,
    floor: float,
    device: torch.device,
    pause: Callable[[Progress], None] | None,
    resumed: Progress | None,
    show: bool,
) -> Progress:
    """Train the attention flow and any step decoder on what the linear flow leaves."""
    model = problem.model
    learner = new_learner(problem, floor, device)
    progress = Progress(state=learner.optimiser.state)
    if resumed:
        progress.history = list(resumed.history)
        progress.best = resumed.best
        if resumed.state is not None:
            learner.optimiser.state.copy_(resumed.state)
    _run_epochs(problem, learner, progress, pause, show)
    learner.adopt(progress.best)

    blender = learner.blender
    del learner  # its goals are the largest array in training
    if model.network.decoder is not None:
        fit_decoder(model, model.network.decoder, problem.train)
        blender.fit(with_decoder=True)
    return progress


def best_epoch(history: list[dict[str, float]]) -> int:
    """Return the first epoch with the lowest validation error, or 0 before there is any."""
    return int(min(history, key=lambda entry: entry["val_error"])["epoch"]) if history else 0


def fit_linear_flow(problem: Problem) -> float:
    """Fit each input's size and the linear flow, and return the best floor of the row weights."""
    model, train = problem.model, problem.train
    scaling = model.scaling.of(model.task.channel_nodes)
    farthest = np.maximum(scaling.high - scaling.mean, scaling.mean - scaling.low) / scaling.scale
    inputs = train.series.inputs(affordable(train, _SAMPLES_FOR_SPREADS).origins)
    spreads = spreads_of(inputs, problem.change, train.series)
    model.network.adapt(spreads, torch.from_numpy(farthest).float())

    linear_fit = LinearFit(wiring_of(model.task), train, problem.val, problem.change)
    linear_fit.write(model.network.linear)
    fit_impulse_responses(model, train)
    return linear_fit.best_floor()


def new_learner(problem: Problem, floor: float, device: torch.device) -> Learner:
    """Return a learner of the linear flow's residuals, on as many samples as the budget allows.

    It binds only at long horizons, where neighbouring samples say nearly the same.
    """
    goals_per_sample = 2 * problem.model.network.scale.numel()
    train = problem.train.thinned(max(_FEWEST_SAMPLES, BUDGETS.kept_cells // goals_per_sample))
    problem = replace(problem, train=train)
    return Learner(problem, _goals(problem, floor), device)


def _goals(problem: Problem, floor: float) -> Tensor:
    """Return the linear flow's residuals and their weights, and set the network's `scale`.

    The residuals are divided by that scale, and the weights have the variance `floor`. Both are 0
    where there is no label. Shape (samples, 2, targets, horizons).
    """
    model, train = problem.model, problem.train
    network, series = model.network, train.series
    goals = torch.empty(len(train.origins), 2, *network.scale.shape[:2])
    residuals, weights = goals.permute(1, 2, 3, 0)

    done = 0
    for batch, linear in model.batches(network.linear, series, train.origins):
        labels = series.labels(batch, train.rows)
        residuals[..., done : done + len(batch)] = labels - linear * network.uses_linear
        done += len(batch)

    for target in range(len(residuals)):
        its_residuals = residuals[target].contiguous()
        its_weights = local_variance_weights(its_residuals, floor)
        mean_square = (its_weights * its_residuals.square()).nanmean(1, keepdim=True)
        network.scale[target] = mean_square.sqrt().nan_to_num(0.0)
        residuals[target] = (its_residuals / network.scale[target]).nan_to_num(0.0, 0.0, 0.0)
        weights[target] = its_weights
    return goals


def _run_epochs(
    problem: Problem,
    learner: Learner,
    progress: Progress,
    pause: Callable[[Progress], None] | None,
    show: bool,
) -> None:
    """Train until the epochs or the patience run out, and keep the record in `progress`."""
    history, epochs = progress.history, learner.epochs
    between_pauses = max(1, min(epochs // _FEWEST_PAUSES, _MOST_STEPS_UNSAVED // learner.steps))

    def is_finished() -> bool:
        return len(history) >= epochs or len(history) - best_epoch(history) >= learner.patience

    with progress_bar("Training", show, total=epochs, initial=len(history), unit="epoch") as bar:
        while not is_finished():
            epoch = len(history) + 1
            loss, error = learner.epoch(done=len(history))
            if not (loss < _DIVERGED and math.isfinite(error)):
                raise DualFlowError(
                    f"Training diverged in epoch {epoch}: the loss is {loss:.3g}. Lower "
                    f"train.lr, now {problem.model.config.train.lr:g}."
                )
            history.append({"epoch": epoch, "train_loss": loss, "val_error": error})
            if best_epoch(history) == epoch:
                progress.best = learner.optimiser.average.to("cpu", copy=True)
            if pause and (epoch % between_pauses == 0 or is_finished()):
                calibrate(problem, is_final=False)
                pause(progress)
            bar.set_postfix(loss=f"{loss:.4f}", val=f"{error:.4f}", refresh=False)
            bar.update()
