"""Forecast sensor data on a causal graph, and see which causes matter."""
