"""A small equation for each node, which `what-if` fits on demand and simulates."""
