"""What a skilled user would try in place of DualFlow, for every step up to a horizon."""

import time
from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from scripts.accuracy.boosting import lightgbm
from scripts.accuracy.features import Features, earlier, same_phase
from scripts.accuracy.networks import STID, GATv2Forecaster, Loss, fit_network, in_batches
from scripts.accuracy.panel import Forecast, Panel
from scripts.accuracy.zero_shot import chronos2

SECONDS = 60  # of CPU for each network and task: about what LightGBM takes
WINDOW = 336  # STID reads seven horizons, up to this many rows


def seasonal_naive(panel: Panel) -> Forecast:
    """Repeat the latest day, or the latest week if that does better on the validation rows."""
    origins, nodes = panel.held_out[:, None, None], panel.targets[:, None]

    def repeat(period: int) -> Forecast:
        then = earlier(panel.values, same_phase(origins, panel.steps, period), nodes)
        return Forecast(panel.held_out, np.nan_to_num(then - panel.last[origins, nodes]))

    def error(forecast: Forecast) -> float:
        return np.nansum((forecast.at(panel.origins("val")).change - panel.change("val")) ** 2)

    periods = [panel.day] + [7 * panel.day] * int(7 * panel.day <= panel.held_out[0])
    return min(map(repeat, periods), key=error)


def stid(panel: Panel, seed: int = 0) -> Forecast:
    """``STID`` on each target's own level and its window less that level, with its L1 loss."""
    start, window = time.process_time(), min(7 * len(panel.steps), WINDOW)
    torch.manual_seed(seed)
    own = np.pad(panel.last[:, panel.targets], ((window - 1, 0), (0, 0)), mode="edge")
    windows, scale = _tensor(own).unfold(0, window, 1), _tensor(_scales(panel)[panel.targets, None])
    slot = torch.arange(len(windows)) % panel.day
    weekday = torch.tensor(panel.times.day_of_week.to_numpy(), dtype=torch.long)
    model = STID(len(panel.targets), window, panel.day, len(panel.steps))

    def forward(origins: torch.Tensor) -> torch.Tensor:
        past, level = windows[origins].split([window - 1, 1], 2)
        return model(torch.cat([(past - level) / scale, level], 2), slot[origins], weekday[origins])

    return _trained(panel, model, forward, len(panel.targets), nn.functional.l1_loss, 0.002, start)


def gatv2(panel: Panel, seed: int = 0) -> Forecast:
    """``GATv2Forecaster`` on LightGBM's inputs. Every node is given the known columns' paths."""
    start, features = time.process_time(), Features(panel)
    torch.manual_seed(seed)
    rows, nodes = (np.arange(size) for size in panel.values.shape)
    seasons = features.seasons(rows[:, None, None], panel.steps, nodes[:, None])
    moves = [features.memory[..., 2:], seasons[:, :, 0, :, 0], seasons[..., 1]]
    moves = [m.reshape(len(rows), len(nodes), -1) / _scales(panel)[:, None] for m in moves]
    own = _tensor(np.concatenate([features.memory[..., :2], *moves], 2, dtype=np.float32))
    own.nan_to_num_()
    path = features.known(rows[:, None] + panel.steps).reshape(len(rows), -1)
    weekday = np.eye(7)[panel.times.day_of_week] * (panel.bounds["train"][1] >= 14 * panel.day)
    shared = _tensor(np.column_stack([features.clock[rows, :-2], weekday, path]))
    edges, width = torch.tensor(panel.adjacency).nonzero().T, own.shape[2] + shared.shape[1]
    model = GATv2Forecaster(edges, len(nodes), width, hidden=64, steps=len(panel.steps))

    def forward(origins: torch.Tensor) -> torch.Tensor:
        x = torch.cat([own[origins], shared[origins, None].expand(-1, len(nodes), -1)], 2)
        return model(x).view(len(x), len(nodes), -1)[:, panel.targets]

    return _trained(panel, model, forward, len(nodes), nn.functional.huber_loss, 0.003, start)


def _trained(
    panel: Panel,
    model: nn.Module,
    forward: Callable[[torch.Tensor], torch.Tensor],
    nodes: int,
    loss: Loss,
    rate: float,
    start: float,
) -> Forecast:
    scale = _scales(panel)[panel.targets, None]
    train, val = (
        (torch.tensor(panel.origins(part)), _tensor(panel.change(part) / scale))
        for part in ("train", "val")
    )
    batch = int(
        np.clip(1024 // nodes, 8, 128)
    )  # small on wide tables, for enough steps in the time
    fit_network(
        model,
        forward,
        train,
        val,
        loss=loss,
        rate=rate,
        batch=batch,
        epoch_samples=80 * batch,
        seconds=SECONDS,
    )
    seconds = time.process_time() - start
    change = in_batches(forward, torch.tensor(panel.held_out)).numpy() * scale
    return Forecast(panel.held_out, change, seconds)


def _scales(panel: Panel) -> np.ndarray:
    """Each column's root mean square change over the horizon, on the training rows."""
    train = panel.last[: panel.bounds["train"][1]]
    squares = [((train[step:] - train[:-step]) ** 2).mean(0) for step in panel.steps]
    return np.sqrt(np.mean(squares, 0)).clip(1e-3).astype(np.float32)


def _tensor(array: np.ndarray) -> torch.Tensor:
    return torch.tensor(array, dtype=torch.float32)


TRAINED = {"LightGBM": lightgbm, "STID": stid, "PyG GATv2": gatv2}
PEERS = {"seasonal naive": seasonal_naive, **TRAINED, "Chronos-2": chronos2}
