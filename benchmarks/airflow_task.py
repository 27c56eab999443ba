"""Runners that check a level as an Airflow task. As on a worker, each run of the task is a new process."""

import json
import socket
import sqlite3
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks.work import BenchmarkError, Trial, Work, answer_of, repeated
from benchmarks.workspace import OUR_PROGRAMS, SOURCE, run, variables_for

SERVER_START_SECONDS = 120


def over_connect(work: Work, repeats: int | None, folder: Path) -> list[Trial]:
    with _connect_server(folder) as url:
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
            # Taken out, so that the next run cannot pass on this one's results.
            results = database.execute("DELETE FROM dq_results RETURNING *").fetchall()
        answers = {row["rule_id"]: answer_of(dict(row)) for row in results}
        return Trial(answers, {"seconds": float(seconds.read_text())})

    return repeated(trial, repeats)


@contextmanager
def _connect_server(folder: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    submit, log = OUR_PROGRAMS / "spark-submit", folder / "connect.log"
    command = [
        str(submit),
        "--class=org.apache.spark.sql.connect.service.SparkConnectServer",
        f"--conf=spark.connect.grpc.binding.port={address[1]}",
    ]
    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=folder, env=variables_for(submit), stdout=output, stderr=output) as server,
    ):
        try:
            deadline = time.monotonic() + SERVER_START_SECONDS
            while not _is_listening(address):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise BenchmarkError(f"{log.read_text()[-3000:]}\nThe Spark Connect server did not start.")
                time.sleep(0.2)
            yield f"sc://127.0.0.1:{address[1]}"
        finally:
            server.terminate()


def _is_listening(address: tuple[str, int]) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0
