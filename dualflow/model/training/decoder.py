"""Training the step decoder, on a few targets, samples and horizons at a time."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import vector_to_parameters

from dualflow.budgets import BUDGETS
from dualflow.data.windows.samples import Samples
from dualflow.model.core import CoreModel
from dualflow.model.training.adam import FlatAdam
from dualflow.nn.decoder import StepDecoder, StepFeatures
from dualflow.nn.flow import inverse

# These were chosen on the validation rows of the development sets.
_FEWEST_STEPS, _MOST_STEPS = 20, 1000
_MOST_PASSES = 50  # over the samples; more would learn them by heart
_PAIRS, _TARGETS, _HORIZONS = 160, 16, 6  # in a step: (target, sample) pairs, targets, horizons
_RATE = 0.006
_HUBER = 2.0  # errors beyond this many typical ones count linearly

_FEWEST_SAMPLES = 256  # are kept, whatever the budget
_RMS_PER_MEAN_SIZE = 1.25  # of a normal variable


def fit_decoder(model: CoreModel, decoder: StepDecoder, train: Samples) -> None:
    """Set the decoder's weights by Adam on a Huber loss. `Blender` then decides its worth."""
    one_sample = decoder.features(train.series.inputs(train.origins[:1]))
    cells = sum(map(torch.numel, one_sample)) + 3 * decoder.size.numel()  # with the goals' copies
    train = train.thinned(max(_FEWEST_SAMPLES, BUDGETS.kept_cells // cells))
    goals = _goals(model, decoder, train)
    features = StepFeatures.joined(
        [part for _, part in model.batches(decoder.features, train.series, train.origins)]
    )

    targets, samples, horizons, _ = goals.shape
    steps = int(np.clip(_MOST_PASSES * targets * samples // _PAIRS, _FEWEST_STEPS, _MOST_STEPS))
    adam = FlatAdam(decoder.parameters(), _RATE, steps)
    random = torch.Generator().manual_seed(model.config.train.seed)
    for rates in adam.schedule(torch.arange(1, steps + 1), prior_strength=torch.zeros(steps)):
        some_targets = torch.randperm(targets, generator=random)[:_TARGETS]
        batch = torch.randint(samples, (_PAIRS // len(some_targets),), generator=random)
        some_horizons = torch.randperm(horizons, generator=random)[:_HORIZONS]
        given = features.of(some_targets, batch, some_horizons)
        cells_of_goals = (some_targets[:, None, None] * samples + batch[:, None]) * horizons
        goal = goals.flatten(0, 2)[cells_of_goals + some_horizons]

        out = decoder(given, some_targets, some_horizons)
        slope = (out.detach() - goal).nan_to_num_(0.0).clamp_(-_HUBER, _HUBER)
        slope /= given.gain[..., None, None] * out.numel()  # rough periods count for less
        adam.update(out, slope, rates)
    vector_to_parameters(adam.average.clone(), decoder.parameters())


def _goals(model: CoreModel, decoder: StepDecoder, train: Samples) -> Tensor:
    """Return what the decoder's two outputs should give, and set their usual `size`.

    They are the linear flow's residual and the change from the last reading, each over that size.
    Shape (targets, samples, horizons, 2).
    """
    series, network = train.series, model.network
    parts = []
    for batch, inputs in model.batches(lambda inputs: inputs, series, train.origins):
        labels = series.labels(batch, train.rows)
        last = inputs.windows[network.own, -1:]
        parts.append(torch.stack([labels - network.linear(inputs), labels - last]))
    goals = torch.cat(parts, 3)
    size = _RMS_PER_MEAN_SIZE * goals.abs().nanmean(3, keepdim=True).nan_to_num(0.0)
    decoder.size.copy_(size * network.live[network.own])
    return goals.mul_(inverse(decoder.size)).permute(1, 3, 2, 0).contiguous()
