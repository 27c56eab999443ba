"""What every other package may use: errors, limits, and the reading of JSON, YAML, spreadsheets and durations."""
