"""Reading Parquet and ORC files."""
