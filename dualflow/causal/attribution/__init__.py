"""What each cause adds to a forecast."""
