"""Dates, durations, calendars and the regular grid of a table."""
