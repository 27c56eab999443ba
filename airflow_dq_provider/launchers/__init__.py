"""Where the driver of a run executes. Each launcher is a `runner.Launcher`.

Only `in_process` and the archives are used where there is no Airflow.
"""
