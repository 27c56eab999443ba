"""Reading, reviewing and writing rule files."""
