"""Finding which of many columns a response depends on, and testing each one."""
