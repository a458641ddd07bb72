"""A structural equation for each node, made to be rolled forward: the model behind `what-if`."""
