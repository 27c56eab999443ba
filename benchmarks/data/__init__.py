"""The tables. The `make_` scripts run in the environment that has DuckDB."""
