"""Training the step decoder, on a few targets, samples and horizons at a time."""

import torch
from torch import Tensor
from torch.nn.utils import vector_to_parameters

from dualflow.data.windows.samples import Samples
from dualflow.model.model import Model
from dualflow.model.training.adam import FlatAdam
from dualflow.nn.decoder import StepDecoder, StepFeatures
from dualflow.nn.flow import inverse

STEPS, PASSES = 1000, 50  # fewer steps where they would pass over the samples more often than this
PAIRS, TARGETS, HORIZONS = 160, 16, 6  # in a step: (target, sample) pairs, targets, and horizons
RATE, HUBER = 0.006, 2.0
KEPT_CELLS = 2**26


def fit_decoder(model: Model, decoder: StepDecoder, train: Samples) -> None:
    """Set the decoder's weights. What it is worth is left to `calibration.fit_blend`."""
    one = decoder.features(train.series.inputs(train.origins[:1]))
    train = train.thinned(
        max(256, KEPT_CELLS // (sum(map(torch.numel, one)) + 3 * decoder.size.numel()))
    )
    goals = _goals(model, decoder, train)
    parts = [part for _, part in model.batches(decoder.features, train.series, train.origins)]
    axes = zip(zip(*parts, strict=True), (1, 1, 1, 0, 1), strict=True)
    features = StepFeatures(*(torch.cat(part, axis).contiguous() for part, axis in axes))
    del parts

    targets, samples, horizons, _ = goals.shape
    steps = max(20, min(STEPS, PASSES * targets * samples // PAIRS))
    adam = FlatAdam(decoder.parameters(), RATE, steps)
    random = torch.Generator().manual_seed(model.config.train.seed)
    for rates in adam.schedule(torch.arange(1, steps + 1), torch.zeros(steps)):
        some = torch.randperm(targets, generator=random)[:TARGETS]
        batch = torch.randint(samples, (PAIRS // len(some),), generator=random)
        ahead = torch.randperm(horizons, generator=random)[:HORIZONS]
        given = features.of(some, batch, ahead)
        out = decoder(given, some, ahead)
        goal = goals.flatten(0, 2)[
            (some[:, None, None] * samples + batch[:, None]) * horizons + ahead
        ]
        slope = (out.detach() - goal).nan_to_num_(0.0).clamp_(-HUBER, HUBER)
        adam.update(out, slope.div_(given.gain[..., None, None] * out.numel()), rates)
    vector_to_parameters(adam.average.clone(), decoder.parameters())


def _goals(model: Model, decoder: StepDecoder, train: Samples) -> Tensor:
    """(targets, samples, horizons, 2) in units of `decoder.size`, which is set here."""
    series, network, parts = train.series, model.network, []
    for batch, inputs in model.batches(lambda inputs: inputs, series, train.origins):
        labels, last = series.labels(batch, train.rows), inputs.windows[network.own, -1:]
        parts.append(torch.stack([labels - network.linear(inputs), labels - last]))
    goals = torch.cat(parts, 3)
    size = 1.25 * goals.abs().nanmean(3, keepdim=True).nan_to_num(0.0)  # a normal's RMS
    decoder.size.copy_(size * network.live[network.own])
    return goals.mul_(inverse(decoder.size)).permute(1, 3, 2, 0).contiguous()
