"""The control tables and the result tables."""

from alembic import context, op
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    MetaData,
    String,
    Table,
    UniqueConstraint,
    false,
    func,
)

from airflow_dq_provider.store.column_types import LONG_TEXT, TABLE_OPTIONS, TIMESTAMP

revision = "1"
down_revision = None

# A fault of a whole table has a result only when it fails, so any later check of that table supersedes it.
_LATEST_RESULTS = """dq_latest_results AS
SELECT {columns} FROM (
    SELECT r.*,
        ROW_NUMBER() OVER (PARTITION BY reference_date, rule_id ORDER BY execution_date DESC, run_id DESC) AS recency,
        MAX(CASE WHEN status IN ('passed', 'failed') THEN execution_date END)
            OVER (PARTITION BY reference_date, LOWER(table_name)) AS table_checked
    FROM dq_results r
) ranked
WHERE recency = 1 AND (
    expectation_type NOT IN (
        'expect_records_to_parse', 'expect_table_to_have_rows',
        'expect_rows_to_have_an_event_time', 'expect_event_times_not_to_be_in_the_future'
    ) OR execution_date >= table_checked
)"""


def upgrade() -> None:
    metadata = MetaData()
    _define_tables(metadata)
    # MariaDB commits each statement, so an interrupted upgrade may have left any part behind.
    for table in metadata.sorted_tables:
        table.create(op.get_bind(), checkfirst=True)
        # When the migration only prints its SQL, the indexes are printed with their table, and are not added here.
        for index in () if context.is_offline_mode() else table.indexes:
            index.create(op.get_bind(), checkfirst=True)
    create = "CREATE VIEW IF NOT EXISTS" if op.get_bind().dialect.name == "sqlite" else "CREATE OR REPLACE VIEW"
    op.execute(f"{create} {_LATEST_RESULTS.format(columns=', '.join(metadata.tables['dq_results'].c.keys()))}")


def _define_tables(metadata: MetaData) -> None:
    Table(
        "dq_rules",
        metadata,
        Column("id", Integer, primary_key=True),
        Column("rule_id", String(255)),
        Column("rule_level", Integer),
        Column("table_name", String(255), nullable=False),
        Column("column_name", String(255)),
        Column("expectation_type", String(255), nullable=False),
        Column("kwargs", LONG_TEXT),
        Column("severity", String(32)),
        Column("action", String(32)),
        Column("stage", String(32)),
        Column("scope", String(32)),
        Column("enabled", Boolean),
        Column("description", LONG_TEXT),
        Column("owner", String(255)),
        Column("tags", LONG_TEXT),
        Column("runbook_url", LONG_TEXT),
        Column("imported_digest", String(255)),
        UniqueConstraint("rule_id", name="dq_rules_rule_id"),
        **TABLE_OPTIONS,
    )

    Table(
        "dq_levels",
        metadata,
        Column("rule_level", Integer, primary_key=True, autoincrement=False),
        Column("name", String(255)),
        Column("depends_on", LONG_TEXT),
        **TABLE_OPTIONS,
    )

    Table(
        "dq_tables",
        metadata,
        Column("table_name", String(255), primary_key=True),
        Column("allow_empty", Boolean),
        Column("partition_column", String(255)),
        Column("partition_format", String(255)),
        Column("partition_offset", String(255)),
        Column("owner", String(255)),
        Column("rule_sets", LONG_TEXT),
        **TABLE_OPTIONS,
    )

    Table(
        "dq_runs",
        metadata,
        Column("run_id", String(255), primary_key=True),
        Column("attempt", Integer, nullable=False, server_default="1"),
        Column("status", String(32), nullable=False),
        Column("levels", LONG_TEXT),
        Column("fail_on", String(32), nullable=False, server_default="critical"),
        Column("dag_id", String(255)),
        Column("dag_run_id", String(255)),
        Column("task_id", String(255)),
        Column("map_index", Integer),
        Column("try_number", Integer),
        Column("task_url", LONG_TEXT),
        Column("is_backfill", Boolean, nullable=False, server_default=false()),
        Column("started_at", TIMESTAMP, nullable=False, server_default=func.now()),
        Column("reference_date", TIMESTAMP, nullable=False, server_default=func.now()),
        Column("finished_at", TIMESTAMP),
        Column("error", LONG_TEXT),
        Column("process", String(255)),
        Column("heartbeat_at", TIMESTAMP),
        Column("listener_errors", LONG_TEXT),
        Column("given_tables", LONG_TEXT),
        Column("settings", LONG_TEXT),
        Index("dq_runs_status", "status"),
        Index("dq_runs_started_at", "started_at"),
        Index("dq_runs_reference_date", "reference_date"),
        Index("dq_runs_dag_run", "dag_id", "dag_run_id"),
        **TABLE_OPTIONS,
    )

    Table(
        "dq_results",
        metadata,
        Column("run_id", String(255), primary_key=True),
        Column("rule_id", String(512), primary_key=True),
        Column("rule_level", Integer, nullable=False),
        Column("table_name", String(255), nullable=False),
        Column("column_name", LONG_TEXT),
        Column("expectation_type", String(255), nullable=False),
        Column("severity", String(32), nullable=False),
        Column("status", String(32), nullable=False),
        Column("success", Boolean),
        Column("element_count", BigInteger),
        Column("unexpected_count", BigInteger),
        Column("unexpected_percent", Double, nullable=False),
        Column("missing_count", BigInteger),
        Column("observed_value", LONG_TEXT),
        Column("kwargs", LONG_TEXT, nullable=False),
        Column("message", LONG_TEXT),
        Column("reference_date", TIMESTAMP, nullable=False),
        Column("execution_date", TIMESTAMP, nullable=False),
        Column("partition_value", String(255)),
        Column("muted", Boolean, nullable=False, server_default=false()),
        Column("description", LONG_TEXT),
        Column("owner", String(255)),
        Column("tags", LONG_TEXT),
        Column("metric_value", Double),
        Column("expected_min", Double),
        Column("expected_max", Double),
        Column("series_key", String(255)),
        Column("action", String(32), nullable=False, server_default="report"),
        Column("stage", String(32), nullable=False, server_default="source"),
        Column("runbook_url", LONG_TEXT),
        Column("ordinal", Integer, nullable=False, server_default="0"),
        Index("dq_results_reference_date", "reference_date"),
        Index("dq_results_series", "series_key", "reference_date"),
        Index("dq_results_rule", "rule_id", "reference_date", "execution_date", "status"),
        **TABLE_OPTIONS,
    )

    Table(
        "dq_stats",
        metadata,
        Column("run_id", String(255), primary_key=True),
        Column("table_name", String(255), primary_key=True),
        Column("input_count", BigInteger, nullable=False),
        Column("error_count", BigInteger),
        Column("output_count", BigInteger),
        Column("error_percentage", Double),
        Column("success_percentage", Double),
        Column("output_percentage", Double),
        Column("dropped_percentage", Double),
        Column("drop_threshold_reached", Boolean, nullable=False, server_default=false()),
        Column("late_count", BigInteger),
        Column("partition_column", String(255)),
        Column("partition_format", String(255)),
        Column("partition_value", String(255)),
        Column("reference_date", TIMESTAMP, nullable=False),
        Column("execution_date", TIMESTAMP, nullable=False),
        Column("ordinal", Integer, nullable=False, server_default="0"),
        **TABLE_OPTIONS,
    )

    Table(
        "dq_mutes",
        metadata,
        Column("id", Integer, primary_key=True),
        Column("rule_id", String(512)),
        Column("table_name", String(255)),
        Column("until", TIMESTAMP, nullable=False),
        Column("reason", LONG_TEXT, nullable=False),
        Column("muted_by", String(255)),
        **TABLE_OPTIONS,
    )

    Table(
        "dq_errors",
        metadata,
        Column("run_id", String(255), primary_key=True),
        Column("ordinal", Integer, primary_key=True, autoincrement=False),
        Column("rule_id", String(512), nullable=False),
        Column("table_name", String(255), nullable=False),
        Column("row_data", LONG_TEXT, nullable=False),
        **TABLE_OPTIONS,
    )

    Table(
        "dq_notices",
        metadata,
        Column("notice_key", String(255), primary_key=True),
        Column("run_id", String(255), nullable=False),
        Column("listener", String(255), nullable=False),
        Column("event", String(32), nullable=False),
        Column("subject", String(255), nullable=False),
        Column("is_open", Boolean, nullable=False),
        Column("details", LONG_TEXT),
        Column("reference_date", TIMESTAMP, nullable=False),
        Column("sent_at", TIMESTAMP, nullable=False),
        Index("dq_notices_run", "run_id"),
        Index("dq_notices_open", "is_open", "listener"),
        **TABLE_OPTIONS,
    )

    Table(
        "dq_changes",
        metadata,
        Column("id", Integer, primary_key=True),
        Column("rule_id", String(512)),
        Column("table_name", String(255)),
        Column("event", String(32), nullable=False),
        Column("old_values", LONG_TEXT, nullable=False),
        Column("new_values", LONG_TEXT, nullable=False),
        Column("changed_by", String(255), nullable=False),
        Column("changed_in", String(32), nullable=False),
        Column("changed_at", TIMESTAMP, nullable=False),
        Index("dq_changes_rule", "rule_id"),
        **TABLE_OPTIONS,
    )
