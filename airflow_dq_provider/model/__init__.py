"""Rules, results, runs and settings as plain data. Nothing here does I/O."""
