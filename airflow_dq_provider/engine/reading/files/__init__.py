"""Finding and loading a source's files, whatever their format."""
