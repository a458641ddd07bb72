"""Checkpoints of earlier formats, as the record that the current one holds."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from dualflow.data.lags import path_steps
from dualflow.data.scaling import Scaling
from dualflow.model.normal import SHORTEST
from dualflow.model.relations import Basis, Relations
from dualflow.model.residuals import STATISTICS, UNUSED, NormalBehaviour, Statistic
from dualflow.model.tracks import FARTHEST, Gauges
from dualflow.stats.tails import Tail


def from_format_1(header: dict[str, Any], tensors: dict[str, Tensor]) -> dict[str, Any]:
    """Its model read one window, held its short gaps, and had intervals of one width."""

    def group(name: str) -> dict[str, Tensor]:
        return {k.partition(".")[2]: v for k, v in tensors.items() if k.startswith(f"{name}.")}

    config, layout, statistics = header["config"], header["layout"], group("statistics")
    nfeat = config["model"]["nfeat"]
    config["model"]["seasons"] = []
    task: dict[str, Any] = {key: layout[key] for key in ("graph", "targets", "links", "unused")} | {
        "horizon": config["data"]["horizon"],
        "lags": {"window": nfeat, "least": nfeat},
        "layers": 2 if config["model"]["kind"] == "gat" else 1,
        "hidden": layout["targets"] if layout["soft"] else [],
        "held": config["data"]["max_gap"],
    }
    scaling = Scaling(**{name: tensor.numpy() for name, tensor in group("scaling").items()})
    nodes = sorted({*layout["graph"]["nodes"], *layout["targets"]})
    targets = np.array([nodes.index(name) for name in layout["targets"]])
    loops = [not hops for *_, hops in layout["links"]]
    model = {
        "config": config,
        "task": task,
        "scaling": scaling,
        "provenance": header["provenance"],
        "network": _network(group("network"), loops, nfeat, task["horizon"]),
        "intervals": {"errors": statistics["errors"], "count": statistics["error_count"]},
        "normal": _normal(statistics, scaling, targets),
    }
    record = {"model": model, "progress": {"history": header["history"]}}
    return record | {key: header[key] for key in ("digest", "series_nearby")}


def _normal(stored: dict[str, Tensor], scaling: Scaling, targets: np.ndarray) -> NormalBehaviour:
    """It kept each node's range, and the largest normal value of four statistics of two residuals.

    Each becomes a tail that alarms at nearly twice that value, as it did. Nothing was kept of how
    long a tag may stand still, so a frozen one shows only in its relations.
    """
    memory, missing, doubt, change, error = (
        stored[f"normal_{name}"].numpy()
        for name in ("memory", "missing", "doubt", "change", "error")
    )
    count, nodes, ones = len(memory), np.arange(len(memory)), np.ones_like(memory)
    relations = Relations(
        nodes.repeat(2),
        np.tile([Basis.MEAN, Basis.PAST], count),
        np.stack(
            [
                np.c_[2 * nodes, 2 * nodes + 1, 2 * nodes + 1].ravel(),
                np.c_[nodes, nodes, count + nodes].ravel(),
            ]
        ),
        np.c_[ones, ones, -memory].ravel(),
    ).with_forecasts(targets)
    reach = np.fmax(scaling.high - scaling.mean, scaling.mean - scaling.low) / scaling.scale
    level = np.fmax(0.8 * reach[:, None], 0.01) * doubt
    # The errors were the linear flow's, and a network without that flow may have done worse.
    worst = stored["errors"][:, 0].abs().nan_to_num(0.0).amax(1, keepdim=True).numpy()
    error = error * (worst / error[0]).clip(1, 20)
    kept, tails = [Statistic(1), Statistic(4), Statistic(16), Statistic(16, True)], []
    for statistic in STATISTICS:
        largest = np.full((len(relations.node), 1), UNUSED, np.float32)
        if statistic in kept:
            at = kept.index(statistic)
            largest[:] = np.r_[np.c_[level, change[at]].reshape(-1, 1), error[at]]
        tails.append(Tail(0.4 * largest, 0.13 * largest))
    runs = np.r_[np.where(missing > 0, UNUSED, SHORTEST), UNUSED * ones].astype(np.float32)
    gauges = Gauges(scaling, np.sqrt(2 - 2 * memory).clip(change[0] / 8), FARTHEST * ones)
    surprise = np.array([0.0, 8.0, 10.0])  # a threshold of 12 at the default rate
    return NormalBehaviour(gauges, relations, tuple(tails), Tail(0 * runs, runs), surprise, 1000)


def _network(
    weights: dict[str, Tensor], loops: list[bool], nfeat: int, horizon: int
) -> dict[str, Tensor]:
    """Without seasons, a clock or known columns, and with the self-loops' own weights first."""
    targets, horizons, _ = weights["linear.bias"].shape
    none = torch.zeros(targets, horizons, 0)
    weights |= {"linear.season_weight": none, "linear.clock_weight": none}
    weights["linear.path_weight"] = torch.zeros(0, horizons, len(path_steps(horizon)))
    if "flow.own_weight" in weights:
        own, loop = weights["flow.own_weight"], torch.tensor(loops)
        weights["flow.own_weight"] = torch.cat([own[loop], own[~loop]]).flatten(0, 1)
        weights["flow.shared_weight"] = weights["flow.shared_weight"].flatten(0, 1)
        weights["flow.gain"] = weights["flow.gain"].expand(-1, nfeat - 1, -1)
        weights["flow.context_gain"] = torch.ones(0, 1)
    return weights
