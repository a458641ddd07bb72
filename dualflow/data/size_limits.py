"""The largest inputs that are read."""

from dualflow.errors import DualFlowError

LIMITS = {"nodes": 5_000, "edges": 250_000, "cells": 1_000_000_000}


def within_limit(count: float, what: str, source: str) -> None:
    """Refuse `source` if it holds more nodes, edges or cells than the limit."""
    if count > LIMITS[what]:
        remedy = "Use fewer columns or a shorter period" if what == "cells" else "Split or prune it"
        raise DualFlowError(
            f"{source} comes to {count:,.0f} {what} or so; the limit is {LIMITS[what]:,}. {remedy}."
        )
