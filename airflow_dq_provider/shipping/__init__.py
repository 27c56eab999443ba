"""The files that a cluster needs. Nothing here imports Airflow."""
