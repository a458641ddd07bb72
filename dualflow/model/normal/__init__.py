"""How the plant behaves in normal times, which the monitor compares new rows with."""
