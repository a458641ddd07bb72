"""Step 2 of reading a table: what each column of a sheet is, and its times or numbers."""
