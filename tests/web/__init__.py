import tests.airflow_side  # noqa: F401  This import gives Airflow a home before Airflow is imported.
