"""From prepared readings to the forecaster's inputs and labels."""
