"""The Spark query for an aggregate of aggregates (`OverGroups`), such as the greatest of the customers' totals.

Only the final value reaches the driver, however many groups there are.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from airflow_dq_provider.checks.measures.kinds import Groups, OpaqueAggregate, OverGroups
from airflow_dq_provider.checks.sql import user_sql
from airflow_dq_provider.checks.sql.tree import TRUE
from airflow_dq_provider.engine.measuring.computed_columns import rows_of
from airflow_dq_provider.engine.measuring.expression_validation import column_of, refusals
from airflow_dq_provider.engine.measuring.scans import one_row
from airflow_dq_provider.engine.reading.dataset import Dataset, Reading


def summarise(dataset: Dataset, measures: Sequence[OverGroups]) -> list[Any]:
    """Compute aggregates of per-group aggregates, such as the greatest of the customers' totals, in one query.

    All `measures` must have the same groups and per-group aggregates, and differ only in the outer one, `summary`.
    """
    here, there = measures[0].here, measures[0].there
    groups = _grouped(dataset, here, "here")
    if there:
        # To put each group's aggregates from the two tables side by side, the groups of both are stacked and grouped
        # again. Unlike a full join, this matches null keys.
        theirs = _grouped(dataset.tables.of(there.table), there, "there")
        no_here, no_there = (F.lit(None).cast(each.schema[-1].dataType) for each in (groups, theirs))
        keys = _key_names(here)
        stacked = groups.withColumn("there", no_there).union(theirs.select(*keys, no_here, "there"))
        groups = stacked.groupBy(*keys).agg(*(F.max(name).alias(name) for name in ("here", "there")))
    groups = groups.drop(*_key_names(here))
    table = replace(dataset.table, schema=groups.schema, exact_schema=None)
    summaries = [user_sql.expression(each.summary, "summary", table) for each in measures]
    of_groups = replace(dataset, reading=Reading(groups), table=table, validated={}, facts={})
    _require_sound(of_groups, [OpaqueAggregate(each, TRUE) for each in summaries])
    return one_row(of_groups, groups, [*map(column_of, summaries)])


def _grouped(dataset: Dataset, groups: Groups, name: str) -> DataFrame:
    _require_sound(dataset, [groups.aggregate])
    keys = (F.expr(key.text).alias(each) for key, each in zip(groups.keys, _key_names(groups), strict=True))
    rows = rows_of(dataset, groups.aggregate.where, groups.keys)
    return rows.groupBy(*keys).agg(column_of(groups.aggregate.value).alias(name))


def _key_names(groups: Groups) -> list[str]:
    return [f"key_{place}" for place in range(len(groups.keys))]


def _require_sound(dataset: Dataset, aggregates: Sequence[OpaqueAggregate]) -> None:
    if errors := refusals(dataset, aggregates):
        raise next(iter(errors.values()))
