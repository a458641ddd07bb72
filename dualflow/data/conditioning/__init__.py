"""What plant data holds besides measurements: upsets, counters, angles and made-up values."""
