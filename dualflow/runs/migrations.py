"""Checkpoints of earlier formats, as the record that the current one holds."""

from typing import Any

import torch
from torch import Tensor

from dualflow.data.lags import path_steps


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
    normal = {k.removeprefix("normal_"): v for k, v in statistics.items() if "normal_" in k}
    loops = [not hops for *_, hops in layout["links"]]
    model = {
        "config": config,
        "task": task,
        "scaling": {name: tensor.numpy() for name, tensor in group("scaling").items()},
        "provenance": header["provenance"],
        "network": _network(group("network"), loops, nfeat, task["horizon"]),
        "intervals": {"errors": statistics["errors"], "count": statistics["error_count"]},
        "normal": normal,
    }
    record = {"model": model, "progress": {"history": header["history"]}}
    return record | {key: header[key] for key in ("digest", "series_nearby")}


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
