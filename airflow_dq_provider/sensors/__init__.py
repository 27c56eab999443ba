"""Tasks that wait for checked data."""
