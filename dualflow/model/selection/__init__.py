"""Choosing what the forecaster reads: which causes, and how much of their past."""
