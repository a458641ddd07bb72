"""Format 1, of DualFlow 0.1.0, as format 2.

Its model read one window, repeated the last reading across short gaps, and had intervals of one
width. Format 2 stored named tuples as lists, so this writes them so too.
"""

import numpy as np
import torch
from torch import Tensor

from dualflow.runs.packing import Record

# What format 2's numbers stand for.
_MEAN, _PAST, _FORECAST = 0, 1, 4  # what a residual compares a reading with
_NEVER_EXCEEDED = 1e9  # the scale of a tail that is not used
_SHORTEST_RUN_SCALE = 0.2
_NO_RESOLUTION = 1e4
_MOST_PATH_POINTS = 48
_FENCE_FIELDS = 7
# For each of format 2's seven statistics, its place among format 1's four, if it was one of them.
_STATISTIC_PLACES = (0, 1, None, 2, 3, None, None)


def to_format_2(old: Record) -> Record:
    """Return the record of format 2 that holds the same model."""
    config, layout = old["config"], old["layout"]
    statistics = _group(old["tensors"], "statistics")
    scaling = {name: part.numpy() for name, part in _group(old["tensors"], "scaling").items()}
    config["model"]["seasons"] = []
    model: Record = {
        "config": config,
        "task": _task(config, layout),
        "scaling": [scaling[name] for name in ("mean", "spread", "low", "high")],
        "provenance": _provenance(old["provenance"]),
        "network": _network(_group(old["tensors"], "network"), config, layout),
        "intervals": _intervals(statistics),
        "normal": _normal_behaviour(statistics, scaling, layout),
        "backcast": None,
        "excerpt": None,
        "conditioning": _no_conditioning(),
        "outages": None,
        "sparse": None,
        "drift": {"labs": [], "bias": None, "note": ""},
    }
    return {
        "model": model,
        "progress": {"history": old["history"], "state": None, "best": None},
        "digest": old["digest"],
        "series_nearby": old["series_nearby"],
    }


def _group(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """Return the tensors whose names begin with `prefix` and a dot, under the rest of the name."""
    return {
        name.partition(".")[2]: tensor
        for name, tensor in tensors.items()
        if name.startswith(f"{prefix}.")
    }


def _task(config: Record, layout: Record) -> Record:
    """Return the record of a format-1 run's task."""
    window = config["model"]["nfeat"]
    return {
        "graph": layout["graph"] | {"discovered": False},
        "targets": layout["targets"],
        "links": layout["links"],
        "horizon": config["data"]["horizon"],
        "lags": {"window": window, "least": window, "blocks": [], "seasons": [], "zone": None},
        "layers": 2 if config["model"]["kind"] == "gat" else 1,
        "unused": layout["unused"],
        "hidden": layout["targets"] if layout["soft"] else [],
        "known": [],
        "delays": {},
        "angles": [],
        "held": config["data"]["max_gap"],
        "decoded": False,
    }


def _provenance(old: Record) -> Record:
    settled = {
        "time_format": old["settled"].get("time_format"),
        "decimal": old["settled"].get("decimal"),
        "good_quality": old["settled"].get("good_quality"),
        "zone": None,
        "calendar": None,
        "sentinels": {},
        "inputs": [],
    }
    return old | {"settled": settled, "discovered": False}


def _intervals(statistics: dict[str, Tensor]) -> Record:
    return {
        "errors": statistics["errors"],
        "count": statistics["error_count"],
        "size": None,
        "memory": 0,
        "read": 1.0,
        "narrowest": 0.2,
        "short": None,
    }


def _no_conditioning() -> Record:
    return {
        "interpolated": {},
        "held": [],
        "counters": [],
        "angles": [],
        "limits": {},
        "gaps": {},
        "fences": {"names": [], "values": np.empty((0, _FENCE_FIELDS)), "shutdowns": True},
        "notes": [],
    }


def _normal_behaviour(
    statistics: dict[str, Tensor], scaling: dict[str, np.ndarray], layout: Record
) -> Record:
    """Return what the monitor needs, from each node's range and its largest normal residuals.

    Each largest value becomes a tail that alarms at nearly twice that value, as format 1 did.
    Nothing was kept of how long a tag may stand still, so a frozen one shows only in its relations.
    """
    autocorrelation = statistics["normal_memory"].numpy()
    largest_change = statistics["normal_change"].numpy()
    had_gaps = statistics["normal_missing"].numpy() > 0
    ones = np.ones_like(autocorrelation)

    silence_scale = np.where(had_gaps, _NEVER_EXCEEDED, _SHORTEST_RUN_SCALE)
    run_scales = np.r_[silence_scale, _NEVER_EXCEEDED * ones].astype(np.float32)
    gauges = {
        "scaling": [scaling[name] for name in ("mean", "spread", "low", "high")],
        "step": np.sqrt(2 - 2 * autocorrelation).clip(largest_change[0] / 8),
        "resolution": _NO_RESOLUTION * ones,
    }
    return {
        "gauges": gauges,
        "relations": _relations(autocorrelation, layout),
        "tails": _tails(statistics, scaling),
        "runs": [0 * run_scales, run_scales],
        "surprise": np.array([0.0, 8.0, 10.0]),  # a threshold of 12 at the default rate
        "count": 1000,
    }


def _relations(autocorrelation: np.ndarray, layout: Record) -> Record:
    """Return each node against its mean and its last reading; then each target's forecast."""
    names = sorted({*layout["graph"]["nodes"], *layout["targets"]})
    targets = [names.index(name) for name in layout["targets"]]
    count = len(names)
    nodes = np.arange(count)
    ones = np.ones_like(autocorrelation)
    relation_of_entry = np.c_[2 * nodes, 2 * nodes + 1, 2 * nodes + 1].ravel()
    term_of_entry = np.c_[nodes, nodes, count + nodes].ravel()
    return {
        "node": np.r_[nodes.repeat(2), targets],
        "basis": np.r_[np.tile([_MEAN, _PAST], count), np.full(len(targets), _FORECAST)],
        "places": np.stack([relation_of_entry, term_of_entry]),
        "weights": np.c_[ones, ones, -autocorrelation].ravel(),
    }


def _tails(statistics: dict[str, Tensor], scaling: dict[str, np.ndarray]) -> list[list[np.ndarray]]:
    """Return the start and the scale of each statistic's tail, with a row per relation."""
    mean, spread = scaling["mean"], scaling["spread"]
    unit = np.where(spread > 0, spread, np.where(abs(mean) > 0, abs(mean), 1))
    farthest = np.fmax(scaling["high"] - mean, mean - scaling["low"]) / unit
    largest_level = np.fmax(0.8 * farthest[:, None], 0.01) * statistics["normal_doubt"].numpy()
    largest_change = statistics["normal_change"].numpy()

    # These errors were the linear flow's, and a network without that flow may have done worse.
    largest_error = statistics["normal_error"].numpy()
    network_error = statistics["errors"][:, 0].abs().nan_to_num(0.0).amax(1, keepdim=True).numpy()
    largest_error = largest_error * (network_error / largest_error[0]).clip(1, 20)

    tails = []
    relations = 2 * len(mean) + largest_error.shape[1]
    for place in _STATISTIC_PLACES:
        largest = np.full((relations, 1), _NEVER_EXCEEDED, np.float32)
        if place is not None:
            of_nodes = np.c_[largest_level, largest_change[place]].reshape(-1, 1)
            largest[:] = np.r_[of_nodes, largest_error[place]]
        tails.append([0.4 * largest, 0.13 * largest])
    return tails


def _network(weights: dict[str, Tensor], config: Record, layout: Record) -> dict[str, Tensor]:
    """Return the weights without seasons, clock or known columns, and with self-loops first."""
    targets, horizons, _ = weights["linear.bias"].shape
    path_points = min(config["data"]["horizon"], _MOST_PATH_POINTS)
    weights["linear.season_weight"] = torch.zeros(targets, horizons, 0)
    weights["linear.clock_weight"] = torch.zeros(targets, horizons, 0)
    weights["linear.path_weight"] = torch.zeros(0, horizons, path_points)
    if "flow.own_weight" in weights:
        own = weights["flow.own_weight"]
        is_loop = torch.tensor([hops == 0 for _, _, hops in layout["links"]])
        weights["flow.own_weight"] = torch.cat([own[is_loop], own[~is_loop]]).flatten(0, 1)
        weights["flow.shared_weight"] = weights["flow.shared_weight"].flatten(0, 1)
        weights["flow.gain"] = weights["flow.gain"].expand(-1, config["model"]["nfeat"] - 1, -1)
        weights["flow.context_gain"] = torch.ones(0, 1)
    return weights
