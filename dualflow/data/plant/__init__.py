"""A simulated water-treatment plant whose causes are known, and the troubles of its record."""

from dualflow.data.plant.simulator import DAY, FAULT_KINDS, MAX_LAG, Fault, Plant
from dualflow.data.plant.troubles import (
    Angle,
    Bias,
    Clipped,
    Counter,
    Frozen,
    Held,
    Interpolated,
    Outage,
    Shutdown,
    Sparse,
    Stuck,
    Switch,
    Trouble,
    record,
)

__all__ = [
    "DAY",
    "FAULT_KINDS",
    "MAX_LAG",
    "Angle",
    "Bias",
    "Clipped",
    "Counter",
    "Fault",
    "Frozen",
    "Held",
    "Interpolated",
    "Outage",
    "Plant",
    "Shutdown",
    "Sparse",
    "Stuck",
    "Switch",
    "Trouble",
    "record",
]
