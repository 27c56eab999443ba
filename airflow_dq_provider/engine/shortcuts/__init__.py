"""Optimisations that compute the same counts and aggregates with less work. Each applies only where it can help."""
