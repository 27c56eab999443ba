"""Opening a source as a frame, as its writer meant it."""
