"""A small equation for each node, which `what-if` fits on demand and simulates.

`system` holds a graph's equations. Each is chosen by `fitting` on a `regression`, may be refitted
to whole roll-outs by `refining`, and is run forward with the others by `rollout`.
"""
