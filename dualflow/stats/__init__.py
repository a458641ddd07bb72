"""Regressions, scales and tests on plain arrays."""
