"""Forecast sensor data on a causal graph, and see which causes matter."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dualflow.api.backtest import backtest
    from dualflow.api.discovery import discover
    from dualflow.api.project import init
    from dualflow.api.run import Run, load
    from dualflow.api.training import fit, train
    from dualflow.errors import DualFlowError
    from dualflow.nn.gat import GAT
    from dualflow.nn.gat_layer import GATLayer
    from dualflow.ops.graph import Graph

__version__ = "0.2.0"
__all__ = [
    "GAT",
    "DualFlowError",
    "GATLayer",
    "Graph",
    "Run",
    "backtest",
    "discover",
    "fit",
    "init",
    "load",
    "train",
]

# Imported on first use, so that `dualflow --help` does not wait for torch.
_HOMES = {
    "GAT": "nn.gat",
    "DualFlowError": "errors",
    "GATLayer": "nn.gat_layer",
    "Graph": "ops.graph",
    "Run": "api.run",
    "backtest": "api.backtest",
    "discover": "api.discovery",
    "fit": "api.training",
    "init": "api.project",
    "load": "api.run",
    "train": "api.training",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dualflow' has no attribute '{name}'")
    return getattr(import_module(f"dualflow.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
