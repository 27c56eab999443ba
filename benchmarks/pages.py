"""Time the Data Quality pages of a real API server on 5 million results in PostgreSQL, and print a Markdown table."""

import json
import math
import secrets
import socket
import statistics
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from sqlalchemy import Connection, text

from airflow_dq_provider.common import exact_json
from airflow_dq_provider.rules.monitors import Monitor, monitor_rules
from airflow_dq_provider.rules.rule import TableOptions
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.store import Store
from airflow_dq_provider.store.tables import dq_results
from benchmarks.work import BenchmarkError
from benchmarks.workspace import OUR_PROGRAMS, run, variables_for

RULES, TABLES, OWNERS = 2000, 300, 20
_RESULTS_OF_A_RUN = RULES + TABLES * len(Monitor)
RUNS = math.ceil(5_000_000 / _RESULTS_OF_A_RUN)
_REPEATS = 9
_START_SECONDS = 120
# Timing starts after this wait, because a new server first counts the last 90 days' results in the background.
_SETTLING_SECONDS = 10
_PAGES = {  # Each page to time has its path under /dq/, and a text that the response must contain.
    "Overview": ("", "rule_"),
    "Overview of 90 days": ("?days=90", "rule_"),
    "Overview of one owner": ("?owner=team_0", "rule_"),
    "Pass rates of all tables": ("rates?by=table", "table_299"),
    "Runs": ("runs", "more"),
    "A run of 2,000 rules and 2,700 monitors": ("run?id=run_0", "What is wrong"),
    "A task's button": ("dag-run?dag_id=nightly&dag_run_id=scheduled_0&task_id=dq", "What is wrong"),
    "Rules": ("rules", "rule_0"),
    "Rules, searched": ("rules?q=table_1&state=failing", "rule_"),
    "Rules, passing": ("rules?state=passing", "rule_"),
    "Rules, changed since their last run": ("rules?state=changed", "No rule matches"),
    "A rule with its chart": ("rule?id=rule_7", "Expected range"),
    "A failing rule with 400 results": ("rule?id=rule_99&days=3650", "What is wrong"),
    "A monitor with its chart": ("rule?id=table_7:monitor:volume", "Expected range"),
    "A table with its calendar": ("table?name=table_7", "table_7:monitor:schema"),
    "The rule form": ("edit?id=rule_7", "min_value"),
    "Changes": ("changes", "rule_"),
    "Run now": ("run-now", "rule_1999"),
}
_FILL_RUNS = """
    INSERT INTO dq_runs (run_id, status, levels, dag_id, dag_run_id, task_id, map_index, started_at, reference_date,
        finished_at)
    SELECT 'run_' || n, 'failed', '1,2,3', 'nightly', 'scheduled_' || n, 'dq', -1, at, at, at + interval '5 minutes'
    FROM generate_series(0, :runs - 1) AS n, LATERAL (SELECT now() - n * interval '1 day' / :runs_a_day AS at) AS t
"""
_COLLECT_RULES = """
    CREATE TEMPORARY TABLE running AS
    SELECT id, rule_id, rule_level, table_name, column_name, expectation_type, severity, kwargs, owner FROM dq_rules
"""
_ADD_MONITOR = """
    INSERT INTO running
    VALUES (:id, :rule_id, :rule_level, :table_name, NULL, :expectation_type, :severity, :kwargs, :owner)
"""
# In the made-up results, one in fifty fails at random, and one rule in a hundred always fails.
_FILL_RESULTS = """
    INSERT INTO dq_results (run_id, rule_id, rule_level, table_name, column_name, expectation_type, severity, status,
        success, unexpected_percent, observed_value, kwargs, message, reference_date, execution_date, owner,
        metric_value, expected_min, expected_max, series_key, ordinal)
    SELECT run_id, rule_id, rule_level, table_name, column_name, expectation_type, severity,
        CASE WHEN fails THEN 'failed' ELSE 'passed' END, NOT fails, 0, value, kwargs,
        CASE WHEN fails THEN 'observed ' || value || '; expected at least 50 and at most 150' END,
        reference_date, started_at, owner, value, 50, 150, md5(rule_id), id
    FROM (SELECT * FROM dq_runs ORDER BY started_at OFFSET 0) AS runs,
        LATERAL (SELECT *, id % 100 = 0 OR hashtext(run_id || rule_id) % 50 = 0 AS fails FROM running OFFSET 0) AS r,
        LATERAL (SELECT CASE WHEN fails THEN 20 ELSE 100 END + hashtext(rule_id || run_id) % 20 AS value) AS v
"""
_FILL_STATS = """
    INSERT INTO dq_stats (run_id, table_name, input_count, reference_date, execution_date, ordinal)
    SELECT run_id, 'table_' || n, 1000, reference_date, started_at, n
    FROM dq_runs, generate_series(0, :tables - 1) AS n ORDER BY started_at
"""


def main() -> int:
    parser = ArgumentParser(prog="python -m benchmarks.pages", description=__doc__)
    parser.add_argument("--store", required=True, metavar="URL", help="An empty PostgreSQL database. It takes 4 GB.")
    parser.add_argument("--runs-a-day", type=int, default=4, metavar="N", help="Of every rule. Default: 4.")
    options = parser.parse_args()
    try:
        _prepare(Store(options.store), options.runs_a_day)
        with TemporaryDirectory() as folder, _logged_in(options.store, Path(folder)) as client:
            print(
                "| Page | First request | Median of the next nine | Slowest of those |", "|---|--:|--:|--:|", sep="\n"
            )
            for name, (path, shows) in _PAGES.items():
                first, *later = (_milliseconds(client, path, shows) for _ in range(1 + _REPEATS))
                print(f"| {name} | {first:.0f} ms | {statistics.median(later):.0f} ms | {max(later):.0f} ms |")
    except BenchmarkError as error:
        print(error, file=sys.stderr)
        return 1
    return 0


def _prepare(store: Store, runs_a_day: int) -> None:
    """Fill an empty PostgreSQL store with made-up rules, monitors and results, unless this script did so before."""
    runs = store.recent_runs(1)
    if runs and runs[0].run_id == "run_0":
        return
    if runs or store.read_rules() or store.read(lambda connection: connection.dialect.name) != "postgresql":
        raise BenchmarkError("--store must name an empty PostgreSQL database.")
    check = {"expectation_type": "expect_column_mean_to_be_between", "kwargs": {"min_value": 50, "max_value": 150}}
    tables = [TableOptions(table_name=f"table_{n}", owner=f"team_{n % OWNERS}", monitor=True) for n in range(TABLES)]
    rules = [
        {"rule_id": f"rule_{n}", "rule_level": 1 + n // TABLES % 3, "table_name": f"table_{n % TABLES}", **check}
        | {"column_name": f"column_{n // TABLES}", "owner": f"team_{n % OWNERS}"}
        for n in range(RULES)
    ]
    book = RuleBook(rules, tables=tables)
    store.import_rules(book)
    monitors = [
        monitor.model_dump(mode="json") | {"id": number, "kwargs": exact_json.dumps(monitor.kwargs)}
        for number, monitor in enumerate(monitor_rules(book, [table.table_name for table in tables]), RULES + 1)
    ]

    def fill(connection: Connection) -> None:
        # The indexes are dropped during the load, because building them afterwards is several times faster.
        for index in dq_results.indexes:
            index.drop(connection)
        connection.execute(text(_FILL_RUNS), {"runs": RUNS, "runs_a_day": runs_a_day})
        connection.execute(text(_COLLECT_RULES))
        connection.execute(text(_ADD_MONITOR), monitors)
        connection.execute(text(_FILL_RESULTS))
        connection.execute(text(_FILL_STATS), {"tables": TABLES})
        for index in dq_results.indexes:
            index.create(connection)
        connection.execute(text("ANALYZE"))

    print(f"Filling the store with {_RESULTS_OF_A_RUN * RUNS:,} results", file=sys.stderr)
    store.write(fill)


@contextmanager
def _logged_in(store_url: str, folder: Path) -> Iterator[httpx.Client]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    airflow, log, password = OUR_PROGRAMS / "airflow", folder / "api-server.log", secrets.token_hex()
    (folder / "simple_auth_manager_passwords.json.generated").write_text(json.dumps({"admin": password}))
    variables = {
        "AIRFLOW_HOME": str(folder),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW_CONN_DQ_DEFAULT": json.dumps({"conn_type": "dq", "host": store_url}),
        "DQ_CONFIG": "",
    }
    run(airflow, "db", "migrate", folder=folder, variables=variables)
    command, env = (
        [str(airflow), "api-server", "--host=127.0.0.1", f"--port={port}"],
        variables_for(airflow) | variables,
    )
    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=folder, env=env, stdout=output, stderr=output) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client,
    ):
        try:
            deadline = time.monotonic() + _START_SECONDS
            while "_token" not in client.cookies:
                if server.poll() is not None or time.monotonic() > deadline:
                    raise BenchmarkError(f"{log.read_text()[-3000:]}\nThe API server did not start.")
                time.sleep(0.5)
                with suppress(httpx.TransportError):
                    reply = client.post("/auth/token", json={"username": "admin", "password": password})
                    client.cookies["_token"] = reply.json()["access_token"]
            time.sleep(_SETTLING_SECONDS)
            yield client
        finally:
            server.terminate()


def _milliseconds(client: httpx.Client, path: str, shows: str) -> float:
    start = time.perf_counter()
    reply = client.get(f"/dq/{path}")
    seconds = time.perf_counter() - start
    if not reply.is_success or shows not in reply.text:
        raise BenchmarkError(f"{reply.text[-1000:]}\n/dq/{path} answered {reply.status_code}, or lacks {shows!r}.")
    return 1000 * seconds


if __name__ == "__main__":
    sys.exit(main())
