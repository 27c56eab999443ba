"""Count the false alarms and catches of a default seasonal trend rule on the daily number of flights in 2013."""

import random
from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path

from pyspark.sql import DataFrame

from airflow_dq_provider.checks.catalogue.trends import TREND_CHECK
from airflow_dq_provider.results.result import Status
from airflow_dq_provider.results.run import Report, Run
from airflow_dq_provider.store import Store
from benchmarks.trends.replay import judged

RULES = [
    {"table_name": "flights", "expectation_type": TREND_CHECK, "kwargs": {"metric": "row_count", "method": "seasonal"}}
]


def measure(flights: DataFrame, folder: Path) -> Iterator[str]:
    rows = flights.groupBy("year", "month", "day").count().collect()
    counts = dict(sorted((datetime(year, month, day, tzinfo=UTC), count) for year, month, day, count in rows))

    as_is, if_cut = _year(Store(f"sqlite:///{folder}/untouched.db"), counts, ())
    days = [day for day, status in as_is.items() if status is not Status.SKIPPED]
    yield f"Days judged: {len(days)} of {len(counts)}"
    yield f"Alarms on untouched days: {_share(as_is, days)}: " + ", ".join(
        f"{day:%b %d} ({counts[day]})" for day in days if as_is[day] is Status.FAILED
    )
    yield f"Caught, with each day cut in turn: {_share(if_cut, days)}"

    cut = random.Random(2013).sample(days, 20)
    mixed, _ = _year(Store(f"sqlite:///{folder}/mixed.db"), counts, cut)
    yield f"Caught, with 20 random days cut in one year: {_share(mixed, cut)}"
    yield f"Alarms on that year's other days: {_share(mixed, [day for day in days if day not in cut])}"


def _year(
    store: Store, counts: Mapping[datetime, int], cut: Collection[datetime]
) -> tuple[dict[datetime, Status], dict[datetime, Status]]:
    """Judge each day in turn, storing the days in `cut` with 30% fewer rows.

    Return two dicts by day: the status that was stored, and the status that the day gets with 30% fewer rows.
    """
    stored, if_cut = {}, {}
    for day, count in counts.items():
        run = store.begin_run(Run(reference_date=day))
        (whole,), (fewer,) = (judged(store, run, RULES, rows) for rows in (count, round(0.7 * count)))
        result = fewer if day in cut else whole
        store.finish_run(Report.judged(run, [result]))
        stored[day], if_cut[day] = result.status, fewer.status
    return stored, if_cut


def _share(statuses: Mapping[datetime, Status], days: Collection[datetime]) -> str:
    failed = sum(statuses[day] is Status.FAILED for day in days)
    return f"{failed} of {len(days)} ({failed / len(days):.1%})"
