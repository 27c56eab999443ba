"""Optimisations that give the same measured values with less work. Each applies only where it can help."""
