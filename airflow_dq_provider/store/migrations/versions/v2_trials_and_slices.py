"""The migration to schema version 2, which adds columns, indexes and tables, and redefines `dq_latest_results`.

The additions record trial runs, the variables of a table's source (such as `region=eu`), the results of `group_by`
rules, accepted levels of trends, the history of monitors, and why runs withheld their outputs.

Runs and results also get columns for states that version 1 recorded only in the text of messages. The defaults of the
new columns mark each existing result as not from a trial, and as from a source with no variables.
"""

from typing import Any

from alembic import context, op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, String, column, false, inspect

from airflow_dq_provider.store.column_types import LONG_TEXT, TABLE_OPTIONS, TIMESTAMP, key_prefixes

revision = "2"
down_revision = "1"

_COLUMNS = """run_id, rule_id, rule_level, table_name, column_name, expectation_type, severity, status, success,
    element_count, unexpected_count, unexpected_percent, missing_count, observed_value, kwargs, message, reference_date,
    execution_date, partition_value, muted, description, owner, tags, metric_value, expected_min, expected_max,
    series_key, action, stage, runbook_url, ordinal, source_variables, is_trial, is_held_back, is_warning_only,
    causes, unfilled_kwargs"""
_FAULTS = """'expect_records_to_parse', 'expect_table_to_have_rows', 'expect_rows_to_have_a_partition',
    'expect_table_to_be_readable', 'expect_rows_to_have_an_event_time', 'expect_event_times_not_to_be_in_the_future'"""

# SQL conditions from which the view `dq_latest_results` is built. In them, `r` is a row of `dq_results`, and `s` is
# another row that may replace `r` as the current result.
_R_WAS_RUN, _S_WAS_RUN = (f"({each}.status <> 'skipped' OR {each}.metric_value IS NOT NULL)" for each in "rs")
_SAME_PARTITION = "s.partition_value = r.partition_value"
_SAME_DATE = "r.partition_value IS NULL AND s.partition_value IS NULL AND s.reference_date = r.reference_date"
_RAN_LATER = "(s.execution_date > r.execution_date OR s.execution_date = r.execution_date AND s.run_id > r.run_id)"
_REPLACES = f"""s.rule_id = r.rule_id AND s.run_id <> r.run_id
        AND CASE WHEN {_R_WAS_RUN}
            THEN {_S_WAS_RUN} AND {_RAN_LATER}
            ELSE {_S_WAS_RUN} OR {_RAN_LATER} END"""
_ENDS_THE_FAULT = f"s.execution_date > r.execution_date AND s.status <> 'error' AND {_S_WAS_RUN}"


def _there_is_none(same_part: str, condition: str) -> str:
    """SQL that is true if no result `s` about the same data as the result `r` meets `condition`.

    `same_part` is the SQL for "`s` has the partition of `r`", or for "`s` has the reference date of `r`". The two cases
    get separate subqueries, so that each can use its own index.
    """
    return f"""NOT EXISTS (
    SELECT 1 FROM dq_results s
    WHERE {same_part}
        AND NOT s.is_trial AND LOWER(s.table_name) = LOWER(r.table_name)
        AND (s.source_variables = r.source_variables OR r.source_variables = '')
        AND {condition}
)"""


# The view of the current results: for each rule and each partition or date of a table, the result that no rerun has
# replaced. The module `results.slices` has the same logic in Python.
_LATEST_RESULTS = f"""dq_latest_results AS
SELECT {_COLUMNS}
FROM dq_results r
WHERE NOT r.is_trial
AND {_there_is_none(_SAME_PARTITION, _REPLACES)}
AND {_there_is_none(_SAME_DATE, _REPLACES)}
AND (r.expectation_type NOT IN ({_FAULTS})
OR {_there_is_none(_SAME_PARTITION, _ENDS_THE_FAULT)}
AND {_there_is_none(_SAME_DATE, _ENDS_THE_FAULT)})"""

_STATES_FROM_MESSAGES = (
    "UPDATE dq_runs SET ending = 'held_back' WHERE SUBSTR(error, 1, 10) = 'Held back:'",
    "UPDATE dq_runs SET ending = 'lost' WHERE SUBSTR(error, 1, 20) = 'Its process is gone,'",
    """UPDATE dq_results SET is_held_back = TRUE
    WHERE status = 'skipped' AND SUBSTR(message, 1, 10) IN ('not run, a', 'Held back:')""",
)


def upgrade() -> None:
    _add_column("dq_runs", Column("is_trial", Boolean, nullable=False, server_default=false()))
    _add_column("dq_runs", Column("withheld_outputs", LONG_TEXT))
    _add_column("dq_runs", Column("source_variables", LONG_TEXT))
    _add_column("dq_results", Column("source_variables", String(255), nullable=False, server_default=""))
    _add_column("dq_results", Column("is_trial", Boolean, nullable=False, server_default=false()))
    _add_column("dq_runs", Column("ending", String(32)))
    _add_column("dq_runs", Column("table_versions", LONG_TEXT))
    _add_column("dq_runs", Column("later_levels", LONG_TEXT))
    _add_column("dq_results", Column("is_held_back", Boolean, nullable=False, server_default=false()))
    _add_column("dq_results", Column("is_warning_only", Boolean, nullable=False, server_default=false()))
    _add_column("dq_results", Column("causes", LONG_TEXT))
    _add_column("dq_results", Column("unfilled_kwargs", LONG_TEXT))
    _add_column("dq_tables", Column("lookback", String(255)))
    _add_column("dq_tables", Column("monitor", Boolean))
    _add_column("dq_tables", Column("monitor_severity", String(32)))
    _add_column("dq_tables", Column("monitor_columns", LONG_TEXT))
    _add_column("dq_tables", Column("monitor_ignore", LONG_TEXT))
    for name in ("range_start", "range_end", "rechecked_for"):
        _add_column("dq_runs", Column(name, TIMESTAMP))
    _add_column("dq_runs", Column("lead_run_id", String(255)))
    _add_column("dq_runs", Column("lead_attempt", Integer))
    _add_column("dq_runs", Column("fingerprints", LONG_TEXT))
    _add_index("dq_runs", "lead", ["lead_run_id"])
    _add_index("dq_stats", "partition", ["partition_value"])
    for statement in _STATES_FROM_MESSAGES:
        op.execute(statement)
    _add_index("dq_runs", "finished_at", ["finished_at"])
    _add_index(
        "dq_results",
        "status",
        ["status", "execution_date"],
        postgresql_include=["rule_id", "table_name", "source_variables", "is_trial"],
        postgresql_where=column("status") != "passed",
    )
    _add_index("dq_results", "partition", ["partition_value", "rule_id", "execution_date"], **key_prefixes(rule_id=255))
    _add_index(
        "dq_results",
        "source",
        ["table_name", "source_variables", "rule_id", "reference_date"],
        **key_prefixes(rule_id=250),
    )
    op.create_table(
        "dq_acceptances",
        Column("id", Integer, primary_key=True),
        Column("series_key", String(255), nullable=False),
        Column("since", TIMESTAMP, nullable=False),
        Column("partition_value", String(255)),
        Column("old_level", Double, nullable=False),
        Column("new_level", Double, nullable=False),
        Column("is_proportional", Boolean, nullable=False),
        Column("is_of_one_season", Boolean, nullable=False),
        Column("accepted_at", TIMESTAMP, nullable=False),
        if_not_exists=True,
        **TABLE_OPTIONS,
    )
    op.create_table(
        "dq_replaced_failures",
        Column("id", Integer, primary_key=True),
        Column("run_id", String(255), nullable=False),
        Column("rule_id", String(512), nullable=False),
        Column("rule_level", Integer, nullable=False),
        Column("table_name", String(255), nullable=False),
        Column("owner", String(255)),
        Column("expectation_type", String(255), nullable=False),
        Column("status", String(32), nullable=False),
        Column("reference_date", TIMESTAMP, nullable=False),
        Column("execution_date", TIMESTAMP, nullable=False),
        Column("partition_value", String(255)),
        Column("source_variables", String(255), nullable=False),
        if_not_exists=True,
        **TABLE_OPTIONS,
    )
    _add_index("dq_replaced_failures", "run", ["run_id"])
    op.create_table(
        "dq_publications",
        Column("id", Integer, primary_key=True),
        Column("run_id", String(255), nullable=False),
        Column("table_name", String(255), nullable=False),
        Column("source_variables", String(255), nullable=False),
        Column("partition_value", String(255)),
        Column("reference_date", TIMESTAMP, nullable=False),
        Column("decided_at", TIMESTAMP, nullable=False),
        Column("clean_count", BigInteger),
        Column("quarantined_count", BigInteger),
        Column("withheld_because", LONG_TEXT),
        if_not_exists=True,
        **TABLE_OPTIONS,
    )
    _add_index("dq_publications", "run", ["run_id"])
    _add_index("dq_publications", "table", ["table_name", "id"])
    op.create_table(
        "dq_groups",
        Column("run_id", String(255), primary_key=True),
        Column("rule_id", String(512), primary_key=True),
        Column("ordinal", Integer, primary_key=True, autoincrement=False),
        Column("group_key", LONG_TEXT, nullable=False),
        Column("status", String(32), nullable=False),
        Column("is_warning_only", Boolean, nullable=False),
        Column("row_count", BigInteger, nullable=False),
        Column("element_count", BigInteger),
        Column("unexpected_count", BigInteger),
        Column("unexpected_percent", Double, nullable=False),
        Column("missing_count", BigInteger),
        Column("observed_value", LONG_TEXT),
        Column("message", LONG_TEXT),
        Column("metric_value", Double),
        Column("expected_min", Double),
        Column("expected_max", Double),
        Column("series_key", String(255)),
        Column("reference_date", TIMESTAMP, nullable=False),
        Column("execution_date", TIMESTAMP, nullable=False),
        Column("partition_value", String(255)),
        Column("is_trial", Boolean, nullable=False),
        if_not_exists=True,
        **TABLE_OPTIONS,
    )
    _add_index("dq_groups", "series", ["series_key", "reference_date"])
    op.create_table(
        "dq_earlier_values",
        Column("id", Integer, primary_key=True),
        Column("run_id", String(255), nullable=False),
        Column("rule_id", String(512), nullable=False),
        Column("series_key", String(255), nullable=False),
        Column("reference_date", TIMESTAMP, nullable=False),
        Column("partition_value", String(255), nullable=False),
        Column("metric_value", Double),
        Column("group_key", LONG_TEXT),
        Column("row_count", BigInteger),
        if_not_exists=True,
        **TABLE_OPTIONS,
    )
    _add_index("dq_earlier_values", "series", ["series_key", "reference_date"])
    _add_index("dq_earlier_values", "run", ["run_id", "partition_value"])
    op.create_table(
        "dq_columns",
        Column("table_name", String(255), primary_key=True),
        Column("source_variables", String(255), primary_key=True),
        Column("is_of_partition", Boolean, primary_key=True),
        Column("column_types", LONG_TEXT, nullable=False),
        Column("reference_date", TIMESTAMP, nullable=False),
        Column("is_trial", Boolean, nullable=False),
        if_not_exists=True,
        **TABLE_OPTIONS,
    )
    op.create_table(
        "dq_schema_changes",
        Column("id", Integer, primary_key=True),
        Column("run_id", String(255), nullable=False),
        Column("table_name", String(255), nullable=False),
        Column("source_variables", String(255), nullable=False),
        Column("partition_value", String(255)),
        Column("reference_date", TIMESTAMP, nullable=False),
        Column("column_name", LONG_TEXT, nullable=False),
        Column("change_kind", String(32), nullable=False),
        Column("old_type", LONG_TEXT),
        Column("new_type", LONG_TEXT),
        if_not_exists=True,
        **TABLE_OPTIONS,
    )
    _add_index("dq_schema_changes", "run", ["run_id"])
    _add_index("dq_schema_changes", "table", ["table_name", "id"])
    op.create_table(
        "dq_profiles",
        Column("id", Integer, primary_key=True),
        Column("series_key", String(255), nullable=False),
        Column("table_name", String(255), nullable=False),
        Column("moment", TIMESTAMP, nullable=False),
        Column("profile", LONG_TEXT, nullable=False),
        Column("findings", LONG_TEXT),
        Column("accepted_monitor", String(32), nullable=False),
        Column("judged_by", String(255)),
        Column("accepted_from", TIMESTAMP),
        if_not_exists=True,
        **TABLE_OPTIONS,
    )
    _add_index("dq_profiles", "series", ["series_key", "moment"])
    if op.get_bind().dialect.name == "postgresql":
        # Without ANALYZE, PostgreSQL's planner would have no statistics of the new columns until many rows had changed.
        op.execute("ANALYZE dq_results")
    if op.get_bind().dialect.name == "sqlite":
        op.execute("DROP VIEW IF EXISTS dq_latest_results")
        op.execute(f"CREATE VIEW {_LATEST_RESULTS}")
    else:  # Replacing the view, instead of dropping it, keeps its grants and the views that are built on it.
        op.execute(f"CREATE OR REPLACE VIEW {_LATEST_RESULTS}")


def _add_column(table_name: str, column: Column[Any]) -> None:
    """Add a column unless it exists. MariaDB commits each statement, so an interrupted upgrade may have added it."""
    existing = [] if context.is_offline_mode() else inspect(op.get_bind()).get_columns(table_name)
    if column.name not in {each["name"] for each in existing}:
        op.add_column(table_name, column)


def _add_index(table_name: str, name: str, columns: list[str], **options: Any) -> None:
    """Add an index unless it exists. Existence is checked first, because MySQL has no CREATE INDEX IF NOT EXISTS."""
    index_name = f"{table_name}_{name}"
    if context.is_offline_mode() or not inspect(op.get_bind()).has_index(table_name, index_name):
        op.create_index(index_name, table_name, columns, **options)
