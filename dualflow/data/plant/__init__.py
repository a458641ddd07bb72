"""A simulated water-treatment plant whose causes are known."""

from dualflow.data.plant.simulator import DAY, FAULT_KINDS, MAX_LAG, Fault, Plant

__all__ = ["DAY", "FAULT_KINDS", "MAX_LAG", "Fault", "Plant"]
