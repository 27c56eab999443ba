"""Measure how often `dqctl explain` finds a planted cause, how often it invents one, and how long it takes."""
