"""Runs and their results, and what many of them say together."""
