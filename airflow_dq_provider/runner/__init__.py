"""The steps that every run goes through, whether Airflow, the command line or Python code starts it.

The run is recorded as started, its rules are chosen, and Spark checks them. Then the run gets its verdict, outputs are
written, results are stored, and alerts are sent.
"""
