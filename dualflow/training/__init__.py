"""Fitting, saving and using a model."""
