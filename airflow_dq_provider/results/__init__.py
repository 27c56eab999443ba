"""Runs and their results, and what is derived from many results: gates, history and scorecards."""
