"""Fitting the linear flow: a ridge regression for each target, solved in closed form."""
