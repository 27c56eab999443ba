"""A demo of the web pages: it checks two weeks of New York's flights, then serves Airflow on loopback.

Usage: run_ui.py [FOLDER [PORT]]
"""

import csv
import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from datetime import UTC, date, datetime, timedelta
from functools import partial
from pathlib import Path

import psutil

from airflow_dq_provider.cli.options import read_settings, required_store
from airflow_dq_provider.engine.runtime.session import spark_session
from airflow_dq_provider.launchers.in_process import InProcess
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.rules.selection import Selection
from airflow_dq_provider.runner import runner
from airflow_dq_provider.runner.request import Request
from demo.run_demo import DEMO, environment, lay_out_flights, step

# The demo shows the flights of this day, when a blizzard hit New York, as today's, so that some checks fail.
BLIZZARD = date(2013, 2, 8)
DAYS = 14
# Data is written for this many past days, more than are checked, because trends and monitors build their history from
# the earlier ones.
DAYS_OF_HISTORY = 35
COLUMNS = ["carrier", "flight", "origin", "dest", "dep_time", "dep_delay"]
MORE_SETTINGS = """\
  departures:
    path: data/departures
    format: csv
    options: {nullValue: NA}
    key_fields: [day, carrier, flight, dest]
    clean: {path: out/clean}
    quarantine: {path: out/quarantine}
samples: {enabled: true, size: 20}
explain_failures: true
"""


def lay_out_departures(folder: Path, today: date) -> None:
    """Write the real flights from around the blizzard into a folder for each day, dated so that the blizzard is today.

    The files gain the column `air_time` two days before today, so that the pages have a schema change to show.
    """
    by_distance = defaultdict(list)
    with (folder / "data/flights.csv").open() as flights:
        for row in csv.DictReader(flights):
            by_distance[(date(int(row["year"]), int(row["month"]), int(row["day"])) - BLIZZARD).days].append(row)
    for distance in range(-DAYS_OF_HISTORY, DAYS + 1):
        columns = [*COLUMNS, "air_time"] if distance >= -2 else COLUMNS
        partition = folder / f"data/departures/day={today + timedelta(days=distance)}"
        partition.mkdir(parents=True, exist_ok=True)
        with (partition / "departures.csv").open("w") as departures:
            writer = csv.DictWriter(departures, columns, extrasaction="ignore")
            writer.writeheader()
            writer.writerows(by_distance[distance])


def check_past_days(config: Path, now: datetime) -> None:
    """Run the checks for each of the past days, so that the pages have a history to show.

    The table `departures` is checked on every day, and the other tables only on the last two. One trial run is added.
    """
    settings = read_settings(config, None)
    store = required_store(settings)
    with spark_session(None, settings) as spark:
        for days_ago in reversed(range(DAYS)):
            selection = Selection(tables=("departures",) if days_ago > 1 else ())
            run = Run(reference_date=now - timedelta(days=days_ago))
            report = runner.run(Request(run, settings, store, selection), InProcess(session=spark))
            print(f"   {run.reference_date:%Y-%m-%d} {report.status}", flush=True)
        trial = Run(reference_date=now - timedelta(days=1), is_trial=True)
        runner.run(
            Request(trial, settings, store, Selection(rule_ids=("few_cancellations",))), InProcess(session=spark)
        )


def prepare(folder: Path) -> bool:
    now, config = datetime.now(UTC), lay_out_flights(folder)
    config.write_text(config.read_text() + MORE_SETTINGS)
    lay_out_departures(folder, now.date())
    rules = [str(DEMO / name) for name in ("flights_rules.csv", "departures_rules.yaml")]
    if not step(folder, "Load the rules", "dqctl", "rules", "import", *rules):
        return False
    print(f"\n== Check the last {DAYS} days", flush=True)
    check_past_days(config, now)
    return step(folder, "Set up Airflow", "airflow", "db", "migrate", log="migrate.log")


def serve(folder: Path, port: int) -> int:
    """Run Airflow's API server, DAG processor and scheduler until one of them stops or the user presses Ctrl-C.

    `airflow standalone` is not used, because its log servers listen on every network interface.
    """
    url, password, passwords = f"http://127.0.0.1:{port}", secrets.token_urlsafe(9), folder / "passwords.json"
    passwords.touch(0o600)
    passwords.write_text(json.dumps({"admin": password, "viewer": password}))
    variables = environment(folder) | {
        "AIRFLOW__API__BASE_URL": url,
        "AIRFLOW__CORE__PARALLELISM": "2",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin,viewer:viewer",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(passwords),
    }
    parts = {
        "api-server": ["--host", "127.0.0.1", "--port", str(port)],
        "dag-processor": [],
        "scheduler": ["--skip-serve-logs"],
    }
    with ExitStack() as stack:
        started = {}
        for part, options in parts.items():
            command = [str(Path(sys.executable).with_name("airflow")), part, *options]
            log = stack.enter_context((folder / f"{part}.log").open("w"))
            started[part] = psutil.Popen(command, cwd=folder, env=variables, stdout=log, stderr=subprocess.STDOUT)
            stack.callback(partial(stop, started[part]))
        print("\n== Start Airflow", flush=True)
        is_announced = False
        while not (ended := [part for part, process in started.items() if process.poll() is not None]):
            if not is_announced and (is_announced := is_listening(port)):
                print(f"Open {url} and choose Data Quality. Log in as admin or viewer, with the password {password}")
                print("Stop with Ctrl-C.", flush=True)
            time.sleep(0.5)
    print(f"Airflow's {ended[0]} has stopped. See {folder / ended[0]}.log")
    return 1


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def stop(process: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()


def main(folder: Path, port: int) -> int:
    if is_listening(port):
        print(f"Port {port} is in use. Name another, as in: make ui PORT=8081")
        return 1
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if not (folder / "ready").exists():
        if not prepare(folder):
            return 1
        (folder / "ready").touch()
    with suppress(KeyboardInterrupt):
        return serve(folder, port)
    return 0


if __name__ == "__main__":
    given_folder, given_port = [*sys.argv[1:], None, None][:2]
    sys.exit(main(Path(given_folder or DEMO.parent / ".demo/ui").absolute(), int(given_port or 8080)))
