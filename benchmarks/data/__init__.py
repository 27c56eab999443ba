"""Scripts that generate the benchmark's tables. They run in separate environments, which have DuckDB or the data."""
