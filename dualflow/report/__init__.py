"""Charts, pages and exported files."""
