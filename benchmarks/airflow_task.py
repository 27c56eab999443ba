"""Time one level of rules as a real Airflow task. Each run of the task is a new process, as on a worker."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from benchmarks.connect_server import connect_server
from benchmarks.work import BenchmarkError, Trial, Work, answer_of, repeated
from benchmarks.workspace import OUR_PROGRAMS, SOURCE, run


def over_connect(work: Work, repeats: int | None, folder: Path) -> list[Trial]:
    with connect_server(folder) as url:
        return _task_runs(url, work, repeats, folder)


def by_spark_submit(work: Work, repeats: int | None, folder: Path) -> list[Trial]:
    return _task_runs("local[*]", work, repeats, folder)


def _task_runs(spark_host: str, work: Work, repeats: int | None, folder: Path) -> list[Trial]:
    store, seconds, airflow = folder / "dq.db", folder / "seconds", OUR_PROGRAMS / "airflow"
    sources = {name: table.path for name, table in work.tables.items()}
    (folder / "dq.yaml").write_text(json.dumps({"fail_on": "never", "sources": sources}))
    (folder / "rules.json").write_text(json.dumps(work.rules))
    variables = {
        "AIRFLOW_HOME": str(folder),
        "AIRFLOW__CORE__DAGS_FOLDER": str(SOURCE / "dags"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW_CONN_DQ_DEFAULT": json.dumps({"conn_type": "sqlite", "host": str(store)}),
        "AIRFLOW_CONN_SPARK": json.dumps({"conn_type": "spark", "host": spark_host}),
    }
    run(OUR_PROGRAMS / "dqctl", "rules", "import", "rules.json", folder=folder)
    run(airflow, "db", "migrate", folder=folder, variables=variables)

    def trial() -> Trial:
        seconds.unlink(missing_ok=True)
        log = run(airflow, "tasks", "test", "benchmark", "level", folder=folder, variables=variables)
        if not seconds.exists():
            raise BenchmarkError(f"{log[-6000:]}\nThe task failed.")
        with closing(sqlite3.connect(store)) as database, database:
            database.row_factory = sqlite3.Row
            # The results are deleted as they are read, so that a later run that stores nothing cannot be credited with
            # them.
            results = database.execute("DELETE FROM dq_results RETURNING *").fetchall()
        answers = {row["rule_id"]: answer_of(dict(row)) for row in results}
        return Trial(answers, {"seconds": float(seconds.read_text())})

    return repeated(trial, repeats)
