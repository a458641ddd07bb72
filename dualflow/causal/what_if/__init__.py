"""What happens, or would have happened, if some tags are set. `asking.what_if` is the way in."""
