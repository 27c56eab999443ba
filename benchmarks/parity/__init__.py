"""Compares the verdicts of imported rules with those of the tool for which they were written."""
