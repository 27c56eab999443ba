"""Running the checks of a run's tables, round by round, and picking out the rows that failed."""
