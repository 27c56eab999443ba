"""The rules of other tools, read as ours."""
