"""Rule files and settings files in, reports out."""
