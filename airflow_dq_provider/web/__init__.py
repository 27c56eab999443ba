"""The Data Quality pages in Airflow's UI."""
