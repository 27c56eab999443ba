"""The script that `spark-submit` runs. It takes the options of `dqctl run`, or `--spec FILE` from the operator."""

from airflow_dq_provider.cli.run import script_main

if __name__ == "__main__":
    script_main()
