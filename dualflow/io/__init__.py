"""Files and DataFrames to a `Table` and a `CausalGraph`, and results back to files."""
