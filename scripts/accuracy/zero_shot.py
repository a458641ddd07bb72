"""Chronos-2 (Ansari and others, 2025), a pretrained forecaster, on a sample of the test origins."""

import numpy as np
import torch

from scripts.accuracy.panel import Forecast, Panel

CONTEXT = 1024
SERIES = 1440  # the series that it may read per task, which sets the size of the sample
WIDE = 12  # up to this many columns are read together; beyond, this many targets are sampled
CAUSES = 2  # covariates for each sampled target


def chronos2(panel: Panel) -> Forecast:
    """Its median and its 5% and 95% quantiles; NaN for the targets that were not sampled."""
    from chronos import Chronos2Pipeline  # for this benchmark only: pip install chronos-forecasting

    pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")
    encoder = pipeline.model.encoder  # three times as fast; inputs and outputs stay in float32
    encoder.forward = torch.autocast("cpu", torch.bfloat16)(encoder.forward)
    groups, origins = sample(panel)
    quantiles = np.full((3, len(origins), len(panel.targets), len(panel.steps)), np.nan)
    for chosen, covariates in groups:
        inputs = [_context(panel, origin, panel.targets[chosen], covariates) for origin in origins]
        found, _ = pipeline.predict_quantiles(
            inputs, len(panel.steps), quantile_levels=[0.05, 0.5, 0.95], batch_size=36
        )
        quantiles[:, :, chosen] = torch.stack(found).permute(3, 0, 1, 2).numpy()
    lower, median, upper = quantiles - panel.last[origins][:, panel.targets, None]
    return Forecast(origins, median, lower=lower, upper=upper)


def sample(panel: Panel) -> tuple[list[tuple[np.ndarray, np.ndarray]], np.ndarray]:
    """Groups of (places among the targets, covariate columns), and the origins.

    The test rows are cut into equal stretches, and one origin is drawn from each.
    """
    rng, columns = np.random.default_rng(0), np.arange(panel.values.shape[1])
    if len(columns) <= WIDE:
        groups = [(np.arange(len(panel.targets)), np.setdiff1d(columns, panel.targets))]
    else:
        chosen = rng.permutation(len(panel.targets))[:WIDE, None]
        groups = [(k, panel.closest_causes(panel.targets[k[0]], CAUSES)) for k in chosen]
    start, end = panel.bounds["test"]
    whole = np.arange(start - 1, end - len(panel.steps))
    count = SERIES // sum(len(targets) + len(covariates) for targets, covariates in groups)
    return groups, np.array([rng.choice(s) for s in np.array_split(whole, min(count, len(whole)))])


def _context(panel: Panel, origin: int, targets: np.ndarray, covariates: np.ndarray) -> dict:
    past = panel.values[max(origin + 1 - CONTEXT, 0) : origin + 1].T.astype(np.float32)
    future = panel.values[origin + panel.steps].T.astype(np.float32)
    return {
        "target": past[targets],
        "past_covariates": {str(c): past[c] for c in covariates},
        "future_covariates": {str(c): future[c] for c in covariates if c in panel.known},
    }
