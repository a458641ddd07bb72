"""Graphs in the forms that people and other tools write."""
