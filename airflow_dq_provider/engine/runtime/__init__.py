"""Spark itself: its start, settings, threads, time limit and errors."""
