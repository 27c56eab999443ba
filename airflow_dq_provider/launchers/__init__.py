"""The ways to start a run's Spark driver. Each has the method `launch` of `runner.Launcher`.

The modules `in_process` and `archives` must not import Airflow, because `dqctl` also runs where Airflow is not
installed.
"""
