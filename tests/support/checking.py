"""Helpers that let a test write rules and small tables briefly, and check many rules in one Spark run."""

from contextlib import contextmanager
from uuid import uuid4

import pyarrow as pa
from pyspark.sql.pandas.types import to_arrow_schema

from airflow_dq_provider import validate
from airflow_dq_provider.checks.registry import registered_checks


def built_in_checks():
    """The names of the package's own checks. Other tests of the same process may have registered custom ones."""
    return {name for name, check in registered_checks().items() if check.__module__.startswith("airflow_dq_provider.")}


def rule(check, column=None, table="t", fields=None, **kwargs):
    name = check if check.startswith(("unexpected", "custom")) else f"expect_{check}"
    return {"table_name": table, "column_name": column, "expectation_type": name, "kwargs": kwargs, **(fields or {})}


def frame(spark, ddl, rows):
    """Build a DataFrame from a DDL schema and rows.

    It goes through Arrow, so Spark starts no Python worker, and the machine's time zone cannot shift the values.
    """
    schema = spark.createDataFrame([], ddl).schema
    columns = list(zip(*rows, strict=True)) or [[] for _ in schema]
    return spark.createDataFrame(pa.table(columns, schema=to_arrow_schema(schema, timezone="UTC")), schema)


def check(spark, rules, tables, **options):
    """Run the rules on the tables in one `validate` call, and return one result for each rule, in the rules' order."""
    numbered = [{**each, "rule_id": f"r{place}"} for place, each in enumerate(rules)]
    return validate(numbered, tables, spark=spark, **options).results[: len(rules)]


def mismatches(spark, cases, tables, **options):
    """Run (rule, expected result fields) pairs, and return a line of text for each field that is not as expected.

    An expected `message` need only be a part of the real message.
    """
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
    """Yield a list that, once the `with` block has ended, holds the ids of the Spark jobs that were started in it."""
    context, group, jobs = spark.sparkContext, uuid4().hex, []
    context.setLocalProperty("spark.jobGroup.id", group)
    try:
        yield jobs
    finally:
        context.setLocalProperty("spark.jobGroup.id", None)
    context._jsc.sc().listenerBus().waitUntilEmpty()
    jobs += context.statusTracker().getJobIdsForGroup(group)
