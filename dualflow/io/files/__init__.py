"""Step 1 of reading a table: from a file or a DataFrame to sheets of cells."""
