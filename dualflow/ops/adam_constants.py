"""Adam's constants (Kingma and Ba, 2015), which its definition and its kernel share."""

# The second moment forgets faster than the paper's 0.999, since training takes only 2,000 steps.
BETAS = (0.9, 0.99)
EPSILON = 1e-8
