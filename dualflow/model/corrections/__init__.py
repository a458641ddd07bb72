"""Changes to the network's forecast for outages, sparse targets, drift and limits."""
