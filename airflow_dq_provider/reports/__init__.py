"""Presenting check results: as text for a terminal, as HTML, as JUnit XML and as CSV."""
