"""Rules, levels and table options as Python objects, and how a run selects and orders its rules."""
