"""Running the checks of a run's rules on their tables, and picking out the rows that failed."""
