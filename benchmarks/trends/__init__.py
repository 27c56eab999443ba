"""Measure how well trend rules and suggested rules do on the flights of 2013, and how fast history is read."""
