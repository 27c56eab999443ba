import tests.airflow_side  # noqa: F401  It gives Airflow a home before Airflow is imported.
