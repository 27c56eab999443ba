"""Checking streams: rows wait in a checkpoint by window, and each closed window is an ordinary run."""
