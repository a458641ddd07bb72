"""Training the networks, and calibrating the model afterwards."""
