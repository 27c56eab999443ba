"""Picking out the rows that failed rules.

A rule's flag is the SQL condition that is true of its failing rows. Counts, samples and outputs all use that flag, so
they cannot disagree.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import cast

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from airflow_dq_provider.checks.measures.kinds import Count, RowMeasure
from airflow_dq_provider.checks.sql import dialect
from airflow_dq_provider.checks.sql.columns import ColumnType
from airflow_dq_provider.checks.sql.computed import Position
from airflow_dq_provider.checks.sql.sail.json_objects import CLOCK, json_object
from airflow_dq_provider.checks.sql.tree import Sql, all_of, any_of, listed, sql, untrue
from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.engine.measuring.computed_columns import rows_of
from airflow_dq_provider.engine.measuring.on_sail import has_stored_order
from airflow_dq_provider.engine.reading.dataset import RAW_RECORD, Dataset, Reading, own_columns
from airflow_dq_provider.engine.shortcuts import repeated_keys
from airflow_dq_provider.engine.shortcuts.plan import planned
from airflow_dq_provider.results.rule_results import TABLE_FAULTS
from airflow_dq_provider.rules.rule import Rule

RULE_IDS = "dq_rule_ids"
RUN_ID = "dq_run_id"
RAW_RECORD_SHOWN = "dq_raw_record"
DIFFERENCE = "dq_difference"

# Options for writing CSV and JSON that keep microseconds and nulls. By default Spark writes times to the millisecond,
# and leaves nulls out of JSON.
EXACT_TIMES = {"timestampFormat": f"{CLOCK}XXX", "timestampNTZFormat": CLOCK}
EXACT_JSON = {"ignoreNullFields": "false", **EXACT_TIMES}

_log = logging.getLogger("airflow_dq_provider.progress")


@dataclass(frozen=True)
class Failing:
    """The rows that fail one rule: `rows` holds the SQL condition that picks them out, and `count` is their number."""

    rule: Rule
    rows: RowMeasure
    count: int
    # Only those failing rows that are in groups which failed, from which samples are then taken. It is set for a rule
    # with `group_by` if groups that passed have some failing rows too, as `mostly` allows.
    in_failed_groups: "Failing | None" = None

    def flag(self, dataset: Dataset) -> Sql:
        return repeated_keys.flag_of(self.rows, self.count) if dataset.tables.settings.shortcuts else self.rows.flag


def flags_of(dataset: Dataset, failing: Sequence[Failing]) -> list[Sql]:
    """For each rule, the SQL condition that is true of its failing rows, rewritten to run faster where possible."""
    counts = [Count(each.flag(dataset)) for each in failing]
    forms = planned(dataset, [*counts]).forms if counts else {}
    return [cast(Count, forms[count]).where for count in counts]


def kept(dataset: Dataset, drops: Sequence[Failing]) -> Dataset:
    """The table without the rows that failed a drop rule."""
    positions = [Position()] if has_stored_order(dataset) else []
    rows = rows_of(dataset, untrue(any_of(*flags_of(dataset, drops))), positions)
    frame = rows.drop(*set(rows.columns) - {*dataset.frame.columns, Position().text})
    return dataset.tables.register(
        dataset.table.name,
        Reading(frame, as_written=dataset.reading.as_written, mixed_columns=dataset.reading.mixed_columns),
    )


def passed(dataset: Dataset, drops: Sequence[Failing]) -> DataFrame:
    return own_columns(rows_of(dataset, untrue(any_of(*flags_of(dataset, drops)))))


def with_reasons(dataset: Dataset, failing: Sequence[Failing], unless: Sequence[Failing] = ()) -> DataFrame:
    """The rows that failed a rule of `failing` and no rule of `unless`.

    The column `dq_rule_ids` lists the rules of `failing` that each row failed.
    """
    if taken := {RULE_IDS, RUN_ID}.intersection(name.lower() for name in dataset.table.column_names):
        raise UsageError(f"{dataset.table.name} has a column {taken.pop()}, which failed rows are given. Rename it.")
    flags = flags_of(dataset, [*failing, *unless])
    failing_flags, unless_flags = flags[: len(failing)], flags[len(failing) :]
    ids = listed(
        sql("IF({}, {}, NULL)", flag, each.rule.rule_id) for flag, each in zip(failing_flags, failing, strict=True)
    )
    rows = rows_of(dataset, all_of(any_of(*failing_flags), untrue(any_of(*unless_flags))))
    if any(each.rule.expectation_type == TABLE_FAULTS["malformed"] for each in failing if each.count):
        # Show the raw text too, as a malformed record's cells may have been read as nulls.
        rows = rows.withColumn(RAW_RECORD_SHOWN, F.col(RAW_RECORD))
    return own_columns(rows.withColumn(RULE_IDS, F.expr(f"CAST(array_compact(array({ids.text})) AS ARRAY<STRING>)")))


def key_fields(dataset: Dataset) -> list[str]:
    """The source's `key_fields` that the table really has.

    If any are missing, a warning names the first. That is not an error, so that the run keeps its results.
    """
    table, source = dataset.table, dataset.tables.source(dataset.table.name)
    named = source.key_fields if source else ()
    if missing := [name for name in named if not table.find(name)]:
        _log.warning("%s has no column %s, so rows are shown without it. Correct key_fields.", table.name, missing[0])
    return [name for name in named if name not in missing]


def as_json(frame: DataFrame, columns: Sequence[tuple[str, Sql]]) -> Sql:
    """SQL that turns these names and values of `frame` into a JSON object, keeping nulls and microseconds."""
    if dialect.on_sail():
        types = frame.selectExpr(*(f"{value.text} AS c{place}" for place, (_, value) in enumerate(columns))).schema
        return json_object([(*each, ColumnType.of(field.dataType)) for each, field in zip(columns, types, strict=True)])
    cells, options = listed(chain.from_iterable(columns)), listed(chain.from_iterable(EXACT_JSON.items()))
    return sql("to_json(named_struct({}), map({}))", cells, options)
