"""Monitors, which find unusual data without hand-written limits.

Each partition, or each run's data, is called a slice. It is summarised in a profile (its row count, nulls and so on),
which is compared with the profiles of earlier slices.
"""
