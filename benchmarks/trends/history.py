"""Time reading the history of 2,000 trend rules from a PostgreSQL store that holds 5 million results."""

import statistics
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Engine, event, text

from airflow_dq_provider.checks.catalogue.trends import TREND_CHECK, Trend
from airflow_dq_provider.checks.trending.baselines import METHODS
from airflow_dq_provider.engine.checking.preparation import Prepared
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.settings.settings import Settings
from airflow_dq_provider.store import Store
from benchmarks.trends.replay import prepared
from benchmarks.work import BenchmarkError

RULES, DAYS = 2000, 2500
_TODAY = datetime(2026, 1, 1, tzinfo=UTC)
_MIXES: dict[str, list[Any]] = {
    "averages of 7 runs": [{"window": 7}],
    "all six methods with their default windows": [{"method": method} for method in METHODS],
    "windows of 5 to 54 runs or days": [{"window": size} for n in range(5, 55) for size in (n, f"{n}d")],
}
# The results are inserted day by day, as real runs store them. One rule's history is thus scattered over many disk
# pages, which is the slow case.
_FILL = """
    INSERT INTO dq_results (run_id, rule_id, rule_level, table_name, expectation_type, severity, status, success,
        unexpected_percent, kwargs, reference_date, execution_date, muted, metric_value, series_key, action, stage,
        ordinal)
    SELECT 'run ' || day, 'r' || n - 1, 1, 't' || n - 1, :check, 'critical', 'passed', true, 0,
        '{"metric": "row_count"}', day, day, false, 1000 + n % 50, key, 'report', 'source', n
    FROM generate_series(:first, :last, interval '24 hours') AS day,
        unnest(CAST(:keys AS text[])) WITH ORDINALITY AS series (key, n)
    ORDER BY day, n
"""


def measure(url: str) -> Iterator[str]:
    store = Store(url)
    if store.read(lambda connection: connection.dialect.name) != "postgresql" or store.recent_runs(1):
        raise BenchmarkError("--store must name a PostgreSQL database that no run has used.")
    keys = [trend.series_key for trend in _trends(store, _book([{}]))]
    store.write(lambda connection: _fill(connection, keys))
    queries: list[str] = []
    event.listen(Engine, "before_cursor_execute", lambda _, __, statement, *___: queries.append(statement))
    for name, mix in _MIXES.items():
        book, seconds = _book(mix), []
        for _ in range(5):
            queries.clear()
            start = time.perf_counter()
            trends = _trends(store, book)
            seconds.append(time.perf_counter() - start)
        values = sum(len(trend.past.recent) for trend in trends if trend.past)
        yield (
            f"{RULES:,} rules, {name}: {len(queries)} queries for {values:,} values; "
            f"first {seconds[0]:.2f} s, median of five {statistics.median(seconds):.2f} s"
        )


def _fill(connection: Connection, keys: list[str | None]) -> None:
    """Insert the made-up results, unless the store already has some, so that a filled database can be reused."""
    if not connection.scalar(text("SELECT EXISTS (SELECT FROM dq_results)")):
        days = {"first": _TODAY - timedelta(days=DAYS), "last": _TODAY - timedelta(days=1)}
        connection.execute(text(_FILL), {"check": TREND_CHECK, "keys": keys, **days})
        connection.execute(text("ANALYZE dq_results"))


def _book(mix: list[Any]) -> RuleBook:
    return RuleBook(
        {"rule_id": f"r{n}", "table_name": f"t{n}", "expectation_type": TREND_CHECK}
        | {"kwargs": {"metric": "row_count", **mix[n % len(mix)]}}
        for n in range(RULES)
    )


def _trends(store: Store, book: RuleBook) -> list[Trend]:
    """Do the timed work: validate the rules, connect to the store, and read each trend rule's window of history."""
    ready = prepared(store, Run(reference_date=_TODAY), book, Settings()).values()
    return [each.trend for each in ready if isinstance(each, Prepared) and each.trend]
