"""Measure which faults the automatic monitors catch, how often they raise false alarms, and how long they take."""
