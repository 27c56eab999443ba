"""Replacing a folder of files safely, on whatever file system Spark writes to."""
