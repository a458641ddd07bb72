"""Step 3 of reading a table: from each column's samples to one row per step."""
