"""Short ways to write rules and small tables, and to check many at once."""

from contextlib import contextmanager
from uuid import uuid4

import pyarrow as pa
from pyspark.sql.pandas.types import to_arrow_schema

from airflow_dq_provider import validate


def rule(check, column=None, table="t", fields=None, **kwargs):
    name = check if check.startswith(("unexpected", "custom")) else f"expect_{check}"
    return {"table_name": table, "column_name": column, "expectation_type": name, "kwargs": kwargs, **(fields or {})}


def frame(spark, ddl, rows):
    """Through Arrow, which starts no Python worker and reads no time zone."""
    schema = spark.createDataFrame([], ddl).schema
    columns = list(zip(*rows, strict=True)) or [[] for _ in schema]
    return spark.createDataFrame(pa.table(columns, schema=to_arrow_schema(schema, timezone="UTC")), schema)


def check(spark, rules, tables, **options):
    """A result for each rule, in order."""
    numbered = [{**each, "rule_id": f"r{place}"} for place, each in enumerate(rules)]
    return validate(numbered, tables, spark=spark, **options).results[: len(rules)]


def mismatches(spark, cases, tables, **options):
    """`cases` are (rule, expected fields). An expected `message` is a part of the real one."""
    results = check(spark, [each for each, _ in cases], tables, **options)
    return [
        f"{each['expectation_type']} {each['table_name']}.{each['column_name']} {each['kwargs']}: "
        f"{key} is {getattr(result, key)!r}, not {value!r} ({result.message})"
        for (each, expected), result in zip(cases, results, strict=True)
        for key, value in expected.items()
        if not (value in (result.message or "") if key == "message" else getattr(result, key) == value)
    ]


def unexpected(count):
    return {"status": "failed" if count else "passed", "unexpected_count": count}


def error(message):
    return {"status": "error", "success": False, "message": message}


PASSED = {"status": "passed"}
FAILED = {"status": "failed"}


@contextmanager
def counting_jobs(spark):
    """Gives a list, which afterwards holds the ids of the Spark jobs that were started."""
    context, group, jobs = spark.sparkContext, uuid4().hex, []
    context.setLocalProperty("spark.jobGroup.id", group)
    try:
        yield jobs
    finally:
        context.setLocalProperty("spark.jobGroup.id", None)
    context._jsc.sc().listenerBus().waitUntilEmpty()
    jobs += context.statusTracker().getJobIdsForGroup(group)
