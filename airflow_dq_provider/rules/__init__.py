"""The rows of the control tables, and how a run selects and orders rules."""
