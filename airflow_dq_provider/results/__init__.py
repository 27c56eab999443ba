"""Runs and their results, and what is derived from many results, such as pass rates and the history of trends."""
