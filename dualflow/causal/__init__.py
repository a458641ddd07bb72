"""Causal questions, one to a module."""
