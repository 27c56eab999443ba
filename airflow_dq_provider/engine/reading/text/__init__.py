"""What the readers of CSV and JSON share: malformed records, and turning text into numbers and times."""
