"""Measures: descriptions of the values, such as counts and aggregates, that checks ask the engine to compute."""
