"""Monitors: summarising each slice of a table in a profile, and judging it by the profiles of earlier slices."""
