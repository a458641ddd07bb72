"""Fitting and forecasting, in memory."""
