"""The online state: what a model learns in service from its own latest errors."""
