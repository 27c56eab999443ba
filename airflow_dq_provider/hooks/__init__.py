"""Airflow connections, and the services behind them."""
