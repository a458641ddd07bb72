# The simulated example plant with every node forecast.
# Paths are relative to this file. Keys that are left out take their defaults.

data:
  series: "../data/plant.csv"  # The table of readings: one file or a list.
  graph: "../data/plant_graph.csv"  # What drives what. Without it, a graph is discovered.
  targets: all                # Columns to predict, or all. By default, every node that has a cause.
