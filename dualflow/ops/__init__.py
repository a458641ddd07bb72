"""Attention operators: each in plain torch, with its CPU kernel beside it."""
