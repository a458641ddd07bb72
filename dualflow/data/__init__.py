"""Files in; a named table, a graph and model inputs out."""
