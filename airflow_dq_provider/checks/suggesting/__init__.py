"""Profiling a table's data, and suggesting rules that the data passes."""
