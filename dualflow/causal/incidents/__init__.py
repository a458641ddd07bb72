"""When something broke, and what broke first."""
