# The textbook two-layer GAT, on the simulated example plant.
# It sees one reading per node and cannot tell one sensor from another, so on its own it
# does worse than repeating the last value. `linear: true` lets it correct a ridge
# regression instead; set it to false for the bare network.
# Paths are relative to this file. Keys that are left out take their defaults.

data:
  series: "../data/plant.csv"  # The table of readings: one file or a list.
  graph: "../data/plant_graph.csv"  # What drives what. Without it, a graph is discovered.

model:
  kind: gat                   # The attention flow: edge or gat.
  linear: true                # Add the linear flow, a ridge regression.
  nfeat: 1                    # Readings per node that the model sees; auto may add older means.
  nhid: 64                    # Hidden units per head.
  nheads: 4                   # Attention heads.
  noutput: 47                 # If given, the number of targets.
  dropout: 0.3                # Share of units dropped in training.
  alpha: 0.2                  # Negative slope of the LeakyReLU.
