"""Fitting the linear flow: a ridge regression for each target, solved in closed form.

`terms` builds one target's regression, `candidates` solves it under rival priors, and `fit` does
that for all targets. A soft sensor with late lab values is refitted by `impulse_response`.
"""
