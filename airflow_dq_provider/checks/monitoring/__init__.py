"""Monitors, which find unusual data without hand-written limits.

Each partition, or each run's data, is called a slice. It is summarised in a profile (its row count, nulls and so on),
which is compared with the profiles of earlier slices.

Read `profiling.py` for what is measured, `baselines.py` for what it is compared with, and `incidents.py` for the list
of monitors and how their findings become results.
"""
