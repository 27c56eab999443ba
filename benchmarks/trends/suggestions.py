"""Suggest rules from January's flights, then count their false alarms in each month and the planted faults caught."""

import calendar
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from airflow_dq_provider import load_rules, validate
from airflow_dq_provider.engine.suggestions import suggested
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.rule_files.suggestions import suggested_file
from airflow_dq_provider.settings.settings import Settings

_ONE_IN = "pmod(hash(day, flight, sched_dep_time), {}) = 0"
CHANGES = {
    "nulls in 1% of origin": ("origin", f"IF({_ONE_IN.format(100)}, NULL, origin)"),
    "nulls in 10% of dep_time, which has some": ("dep_time", f"IF({_ONE_IN.format(10)}, NULL, dep_time)"),
    "a new carrier in 0.1% of rows": ("carrier", f"IF({_ONE_IN.format(1000)}, 'ZZ', carrier)"),
    "a new dest, one of about 100, in 1% of rows": ("dest", f"IF({_ONE_IN.format(100)}, 'ZZZ', dest)"),
    "distance in kilometres": ("distance", "int(distance * 1.609)"),
    "air_time in hours": ("air_time", "air_time / 60"),
    "dep_delay in seconds": ("dep_delay", "dep_delay * 60"),
}


def measure(flights: DataFrame, folder: Path) -> Iterator[str]:
    spark, path = flights.sparkSession, folder / "suggested.yaml"
    flights.repartition("month").write.parquet(str(folder / "flights"))
    flights = spark.read.parquet(str(folder / "flights"))
    january = Settings.model_validate(
        {"sources": {"flights": {"path": str(folder / "flights"), "filter": "month = 1"}}}
    )
    path.write_text(suggested_file(suggested(spark, Run(reference_date=_end_of(1)), ["flights"], january)))
    rules = load_rules(path)

    def alarms(rows: DataFrame, month: int) -> set[str]:
        results = validate(rules, {"flights": rows}, spark=spark, reference_date=_end_of(month)).results
        return {result.rule_id.removeprefix("flights.") for result in results if not result.success}

    false = {month: alarms(flights.where(f"month = {month}"), month) for month in range(1, 13)}
    for month, found in false.items():
        yield f"{calendar.month_name[month]}: {len(found)} of {len(rules)} rules alarm {sorted(found) or ''}"
    february = flights.where("month = 2")
    planted = {fault: february.withColumn(column, F.expr(value)) for fault, (column, value) in CHANGES.items()}
    planted["0.1% of rows twice"] = february.union(february.where(_ONE_IN.format(1000)))
    for fault, rows in planted.items():
        caught = sorted(alarms(rows, 2) - false[2])
        yield f"February with {fault}: {'caught by ' + ', '.join(caught) if caught else 'MISSED'}"


def _end_of(month: int) -> datetime:
    return datetime(2013 + month // 12, month % 12 + 1, 1, 6, tzinfo=UTC)
