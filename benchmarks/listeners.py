"""Time what each kind of alert listener adds to a run, on a small and a very large project.

The alerts go to the same servers on loopback that the tests use.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from itertools import product
from typing import Any
from uuid import uuid4

from confluent_kafka import Producer

from airflow_dq_provider.listeners.announcer import Announcer
from airflow_dq_provider.results.result import Result
from airflow_dq_provider.results.run import Report, Run
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.rules.selection import Selection
from airflow_dq_provider.settings.settings import Settings, SettingsDocument
from airflow_dq_provider.store import Store
from airflow_dq_provider.store.notices import StoredNotices
from benchmarks.commands import (
    SIZES,
    made_up_report,
)
from benchmarks.projects import FEW, MOST, NONE, project
from benchmarks.work import BenchmarkError, medians

# The tests' module is imported by name so that mypy does not follow it, as tests have no type annotations.
servers = import_module("tests.listeners.servers")

# Each listener hears these three runs in this order, so that the last one is a recovery from the failures before it.
RUNS = {"1% fail": FEW, "90% fail": MOST, "all recover": NONE}
ALERTS = {"events": ["failure", "recovery"]}


@contextmanager
def entries() -> Iterator[dict[str, dict[str, Any]]]:
    """Start servers on loopback, and give the settings of each listener to time, keyed by its name in the report."""
    cluster = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = cluster.list_topics(timeout=30).brokers.values()
    kafka = {"type": "kafka", "bootstrap_servers": f"{broker.host}:{broker.port}"}
    with (
        servers.smtp_server() as inbox,
        servers.http_server(servers.Mattermost()) as mattermost,
        servers.http_server(lambda *_: (200, {})) as webhook,
        servers.http_server(servers.Registry()) as registry,
    ):
        teams = {f"team{number}": f"team{number}@example.com" for number in range(12)}
        bot = {"type": "mattermost", "host": mattermost, "token": servers.TOKEN, "to": "#data"}
        login = {"schema_registry_username": "dq", "schema_registry_password": "hunter2"}
        avro = {"schema_registry_url": registry, **login}
        yield {
            "Email": inbox.entry | ALERTS,
            "Email to each of twelve teams": inbox.entry | ALERTS | {"to_owners": teams},
            "Email with the run's report": inbox.entry | {"kind": "report"},
            "Mattermost": bot | ALERTS,
            "A service of apprise": {"type": "apprise", "to": webhook.replace("http:", "json:")},
            "A webhook": {"type": "webhook", "to": webhook},
            "Kafka, measurements of each table": kafka | {"topic": "control"},
            "Kafka, results as JSON": kafka | {"results_topic": "results"},
            "Kafka, results as Avro": kafka | avro | {"results_topic": "avro"},
        }


def of_each_table(report: Report) -> list[Report]:
    results: dict[str, list[Result]] = defaultdict(list)
    for result in report.results:
        results[result.table_name].append(result)
    return [Report(report.run, results[stats.table_name], [stats]) for stats in report.stats]


def seconds(settings: Settings, store: Store, rules: RuleBook, report: Report) -> float:
    """Return the seconds that a listener adds to a run, over the run's start, each finished table, and its end."""
    run = store.begin_run(Run())
    ended = Report(run.ended(report.status), report.results, report.stats)
    tables = of_each_table(ended)

    notices, start = StoredNotices(store), time.perf_counter()
    announcer = Announcer(run, settings, notices)
    announcer.start(rules)
    if on_checkpoint := announcer.on_checkpoint:
        for table in tables:
            on_checkpoint(table)
    errors = announcer.end(ended).run.listener_errors
    taken = time.perf_counter() - start
    if errors or not notices.sent_in(run.run_id):
        raise BenchmarkError(f"{settings.listeners[0].type} delivered nothing, or not all: {errors}")
    return taken


def series(
    entry: dict[str, Any], store: Store, rules: RuleBook, reports: dict[str, Report]
) -> Iterator[tuple[str, float]]:
    settings = SettingsDocument(content={"listeners": entry | {"name": uuid4().hex}}).resolve({})
    for name, report in reports.items():
        yield name, seconds(settings, store, rules, report)


def main() -> None:
    cells: dict[str, list[str]] = defaultdict(list)
    for size in SIZES.values():
        with project(*size) as folder, entries() as listeners:
            store = Store(f"sqlite:///{folder}/dq.db")
            rules = Selection().choose(store.read_rules(), (), {})
            reports = {name: made_up_report(Run(), rules, failing) for name, failing in RUNS.items()}
            for name, entry in listeners.items():
                cells[name] += [
                    f"{each:.2f} s" for each in medians(partial(series, entry, store, rules, reports)).values()
                ]
    headings = [f"{rule_count:,} rules, {run}" for (rule_count, _), run in product(SIZES.values(), RUNS)]
    print(f"| Listener | {' | '.join(headings)} |\n|---|{'--:|' * len(headings)}")
    for name, times in cells.items():
        print(f"| {name} | {' | '.join(times)} |")


if __name__ == "__main__":
    main()
