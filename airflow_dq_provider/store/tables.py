"""The store's tables in the current schema. A change here needs a migration, and a higher SCHEMA_VERSION."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Index,
    Integer,
    MetaData,
    Table,
    UniqueConstraint,
    column,
    false,
    func,
    table,
)

from airflow_dq_provider.store.column_types import (
    TABLE_OPTIONS,
    CommaText,
    FiniteDouble,
    JsonText,
    LongText,
    ShortText,
    UtcTimestamp,
    key_prefixes,
)

SCHEMA_VERSION = 2
VERSION_TABLE = "dq_alembic_version"

_NAME = ShortText(255)
_WORD = ShortText(32)

metadata = MetaData()

dq_rules = Table(
    "dq_rules",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("rule_id", _NAME),
    Column("rule_level", Integer),
    Column("table_name", _NAME, nullable=False),
    Column("column_name", _NAME),
    Column("expectation_type", _NAME, nullable=False),
    Column("kwargs", JsonText),
    Column("severity", _WORD),
    Column("action", _WORD),
    Column("stage", _WORD),
    Column("scope", _WORD),
    Column("enabled", Boolean),
    Column("description", LongText),
    Column("owner", _NAME),
    Column("tags", CommaText),
    Column("runbook_url", LongText),
    # A digest of the rule as it was last imported. If the row's digest now differs, someone has edited the rule since.
    Column("imported_digest", _NAME),
    UniqueConstraint("rule_id", name="dq_rules_rule_id"),
    **TABLE_OPTIONS,
)

dq_levels = Table(
    "dq_levels",
    metadata,
    Column("rule_level", Integer, primary_key=True, autoincrement=False),
    Column("name", _NAME),
    Column("depends_on", CommaText),
    **TABLE_OPTIONS,
)

dq_tables = Table(
    "dq_tables",
    metadata,
    Column("table_name", _NAME, primary_key=True),
    Column("allow_empty", Boolean),
    Column("partition_column", _NAME),
    Column("partition_format", _NAME),
    Column("partition_offset", _NAME),
    Column("owner", _NAME),
    Column("rule_sets", CommaText),
    Column("lookback", _NAME),
    Column("monitor", Boolean),
    Column("monitor_severity", _WORD),
    Column("monitor_columns", CommaText),
    Column("monitor_ignore", CommaText),
    **TABLE_OPTIONS,
)

dq_runs = Table(
    "dq_runs",
    metadata,
    Column("run_id", _NAME, primary_key=True),
    Column("attempt", Integer, nullable=False, server_default="1"),
    Column("status", _WORD, nullable=False),
    Column("levels", CommaText),
    Column("fail_on", _WORD, nullable=False, server_default="critical"),
    Column("dag_id", _NAME),
    Column("dag_run_id", _NAME),
    Column("task_id", _NAME),
    Column("map_index", Integer),
    Column("try_number", Integer),
    Column("task_url", LongText),
    Column("is_backfill", Boolean, nullable=False, server_default=false()),
    Column("started_at", UtcTimestamp, nullable=False, server_default=func.now()),
    Column("reference_date", UtcTimestamp, nullable=False, server_default=func.now()),
    Column("finished_at", UtcTimestamp),
    Column("error", LongText),
    Column("process", _NAME),
    Column("heartbeat_at", UtcTimestamp),
    Column("listener_errors", JsonText),
    Column("given_tables", JsonText),
    Column("settings", JsonText),
    Column("is_trial", Boolean, nullable=False, server_default=false()),
    Column("withheld_outputs", JsonText),
    Column("source_variables", JsonText),
    Column("ending", _WORD),
    Column("table_versions", JsonText),
    Column("later_levels", CommaText),
    Column("range_start", UtcTimestamp),
    Column("range_end", UtcTimestamp),
    Column("rechecked_for", UtcTimestamp),
    Column("lead_run_id", _NAME),
    Column("lead_attempt", Integer),
    Column("fingerprints", JsonText),
    Index("dq_runs_lead", "lead_run_id"),
    Index("dq_runs_status", "status"),
    Index("dq_runs_started_at", "started_at"),
    Index("dq_runs_finished_at", "finished_at"),
    Index("dq_runs_reference_date", "reference_date"),
    Index("dq_runs_dag_run", "dag_id", "dag_run_id"),
    **TABLE_OPTIONS,
)

dq_results = Table(
    "dq_results",
    metadata,
    Column("run_id", _NAME, primary_key=True),
    # This column is longer than other names, because a result's id may be a table's name plus a suffix, as in
    # `<table>:empty`.
    Column("rule_id", ShortText(512), primary_key=True),
    Column("rule_level", Integer, nullable=False),
    Column("table_name", _NAME, nullable=False),
    Column("column_name", LongText),
    Column("expectation_type", _NAME, nullable=False),
    Column("severity", _WORD, nullable=False),
    Column("status", _WORD, nullable=False),
    Column("success", Boolean),
    Column("element_count", BigInteger),
    Column("unexpected_count", BigInteger),
    Column("unexpected_percent", FiniteDouble, nullable=False),
    Column("missing_count", BigInteger),
    Column("observed_value", JsonText),
    Column("kwargs", JsonText, nullable=False),
    Column("message", LongText),
    Column("reference_date", UtcTimestamp, nullable=False),
    Column("execution_date", UtcTimestamp, nullable=False),
    Column("partition_value", _NAME),
    Column("muted", Boolean, nullable=False, server_default=false()),
    Column("description", LongText),
    Column("owner", _NAME),
    Column("tags", CommaText),
    Column("metric_value", FiniteDouble),
    Column("expected_min", FiniteDouble),
    Column("expected_max", FiniteDouble),
    Column("series_key", _NAME),
    Column("action", _WORD, nullable=False, server_default="report"),
    Column("stage", _WORD, nullable=False, server_default="source"),
    Column("runbook_url", LongText),
    Column("ordinal", Integer, nullable=False, server_default="0"),
    Column("source_variables", _NAME, nullable=False, server_default=""),
    Column("is_trial", Boolean, nullable=False, server_default=false()),
    Column("is_held_back", Boolean, nullable=False, server_default=false()),
    Column("is_warning_only", Boolean, nullable=False, server_default=false()),
    Column("causes", JsonText),
    Column("unfilled_kwargs", JsonText),
    Index("dq_results_reference_date", "reference_date"),
    Index("dq_results_series", "series_key", "reference_date"),
    Index("dq_results_rule", "rule_id", "reference_date", "execution_date", "status"),
    # The web pages look for recent failures. On PostgreSQL this index holds all the columns that they need for that, so
    # the table itself is not read.
    Index(
        "dq_results_status",
        "status",
        "execution_date",
        postgresql_include=["rule_id", "table_name", "source_variables", "is_trial"],
        postgresql_where=column("status") != "passed",
    ),
    Index("dq_results_partition", "partition_value", "rule_id", "execution_date", **key_prefixes(rule_id=255)),
    Index(
        "dq_results_source", "table_name", "source_variables", "rule_id", "reference_date", **key_prefixes(rule_id=250)
    ),
    **TABLE_OPTIONS,
)

# A view of the current results: for each rule and each partition or date of a table, the result that no rerun has
# replaced. A migration defines its SQL.
dq_latest_results = table("dq_latest_results", *(column(each.name, each.type) for each in dq_results.columns))

# A row for each group that a rule with `group_by` judged, such as `country = DE`. Only a result's worst 1,000 groups
# are stored, except that a trend rule stores all, as each group needs a history.
dq_groups = Table(
    "dq_groups",
    metadata,
    Column("run_id", _NAME, primary_key=True),
    Column("rule_id", ShortText(512), primary_key=True),
    Column("ordinal", Integer, primary_key=True, autoincrement=False),
    Column("group_key", JsonText, nullable=False),
    Column("status", _WORD, nullable=False),
    Column("is_warning_only", Boolean, nullable=False),
    Column("row_count", BigInteger, nullable=False),
    Column("element_count", BigInteger),
    Column("unexpected_count", BigInteger),
    Column("unexpected_percent", FiniteDouble, nullable=False),
    Column("missing_count", BigInteger),
    Column("observed_value", JsonText),
    Column("message", LongText),
    Column("metric_value", FiniteDouble),
    Column("expected_min", FiniteDouble),
    Column("expected_max", FiniteDouble),
    Column("series_key", _NAME),
    Column("reference_date", UtcTimestamp, nullable=False),
    Column("execution_date", UtcTimestamp, nullable=False),
    Column("partition_value", _NAME),
    Column("is_trial", Boolean, nullable=False),
    Index("dq_groups_series", "series_key", "reference_date"),
    **TABLE_OPTIONS,
)

# The values that new trend rules measured in old partitions, so as to have a history on their first run. They are kept
# apart from `dq_results`, because they neither passed nor failed.
dq_earlier_values = Table(
    "dq_earlier_values",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("run_id", _NAME, nullable=False),
    Column("rule_id", ShortText(512), nullable=False),
    Column("series_key", _NAME, nullable=False),
    Column("reference_date", UtcTimestamp, nullable=False),
    Column("partition_value", _NAME, nullable=False),
    Column("metric_value", FiniteDouble),
    Column("group_key", JsonText),
    Column("row_count", BigInteger),
    Index("dq_earlier_values_series", "series_key", "reference_date"),
    Index("dq_earlier_values_run", "run_id", "partition_value"),
    **TABLE_OPTIONS,
)

# The failures of a run's earlier attempts, whose rows of `dq_results` a later attempt has replaced. The scorecard needs
# them to count failures and time their recovery, because clearing a task is the usual way to check repaired data.
dq_replaced_failures = Table(
    "dq_replaced_failures",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("run_id", _NAME, nullable=False),
    Column("rule_id", ShortText(512), nullable=False),
    Column("rule_level", Integer, nullable=False),
    Column("table_name", _NAME, nullable=False),
    Column("owner", _NAME),
    Column("expectation_type", _NAME, nullable=False),
    Column("status", _WORD, nullable=False),
    Column("reference_date", UtcTimestamp, nullable=False),
    Column("execution_date", UtcTimestamp, nullable=False),
    Column("partition_value", _NAME),
    Column("source_variables", _NAME, nullable=False),
    Index("dq_replaced_failures_run", "run_id"),
    **TABLE_OPTIONS,
)

dq_stats = Table(
    "dq_stats",
    metadata,
    Column("run_id", _NAME, primary_key=True),
    Column("table_name", _NAME, primary_key=True),
    Column("input_count", BigInteger, nullable=False),
    Column("error_count", BigInteger),
    Column("output_count", BigInteger),
    Column("error_percentage", FiniteDouble),
    Column("success_percentage", FiniteDouble),
    Column("output_percentage", FiniteDouble),
    Column("dropped_percentage", FiniteDouble),
    Column("drop_threshold_reached", Boolean, nullable=False, server_default=false()),
    Column("late_count", BigInteger),
    Column("partition_column", _NAME),
    Column("partition_format", _NAME),
    Column("partition_value", _NAME),
    Column("reference_date", UtcTimestamp, nullable=False),
    Column("execution_date", UtcTimestamp, nullable=False),
    Column("ordinal", Integer, nullable=False, server_default="0"),
    Index("dq_stats_partition", "partition_value"),
    **TABLE_OPTIONS,
)

dq_publications = Table(
    "dq_publications",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("run_id", _NAME, nullable=False),
    Column("table_name", _NAME, nullable=False),
    Column("source_variables", _NAME, nullable=False),
    Column("partition_value", _NAME),
    Column("reference_date", UtcTimestamp, nullable=False),
    Column("decided_at", UtcTimestamp, nullable=False),
    Column("clean_count", BigInteger),
    Column("quarantined_count", BigInteger),
    Column("withheld_because", LongText),
    Index("dq_publications_run", "run_id"),
    Index("dq_publications_table", "table_name", "id"),
    **TABLE_OPTIONS,
)

# Each table's columns, as a run last saw them. The web form for rules suggests their names, and the next run compares
# its own columns with them to fill `dq_schema_changes`.
dq_columns = Table(
    "dq_columns",
    metadata,
    Column("table_name", _NAME, primary_key=True),  # The table's name is stored in lower case.
    Column("source_variables", _NAME, primary_key=True),
    Column("is_of_partition", Boolean, primary_key=True),
    Column("column_types", JsonText, nullable=False),
    Column("reference_date", UtcTimestamp, nullable=False),
    Column("is_trial", Boolean, nullable=False),
    **TABLE_OPTIONS,
)

dq_schema_changes = Table(
    "dq_schema_changes",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("run_id", _NAME, nullable=False),
    Column("table_name", _NAME, nullable=False),  # The table's name is stored in lower case.
    Column("source_variables", _NAME, nullable=False),
    Column("partition_value", _NAME),
    Column("reference_date", UtcTimestamp, nullable=False),
    Column("column_name", LongText, nullable=False),
    Column("change_kind", _WORD, nullable=False),
    Column("old_type", LongText),
    Column("new_type", LongText),
    Index("dq_schema_changes_run", "run_id"),
    Index("dq_schema_changes_table", "table_name", "id"),
    **TABLE_OPTIONS,
)

dq_mutes = Table(
    "dq_mutes",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("rule_id", ShortText(512)),
    Column("table_name", _NAME),
    Column("until", UtcTimestamp, nullable=False),
    Column("reason", LongText, nullable=False),
    Column("muted_by", _NAME),
    **TABLE_OPTIONS,
)

dq_acceptances = Table(
    "dq_acceptances",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("series_key", _NAME, nullable=False),
    Column("since", UtcTimestamp, nullable=False),
    Column("partition_value", _NAME),
    Column("old_level", FiniteDouble, nullable=False),
    Column("new_level", FiniteDouble, nullable=False),
    Column("is_proportional", Boolean, nullable=False),
    Column("is_of_one_season", Boolean, nullable=False),
    Column("accepted_at", UtcTimestamp, nullable=False),
    **TABLE_OPTIONS,
)

# The monitors' history: a summary of each checked partition or run of a table. There is no unique key, so that two runs
# which measure the same partition at once do not clash.
dq_profiles = Table(
    "dq_profiles",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("series_key", _NAME, nullable=False),
    Column("table_name", _NAME, nullable=False),
    Column("moment", UtcTimestamp, nullable=False),
    Column("profile", JsonText, nullable=False),
    Column("findings", JsonText),
    Column("accepted_monitor", _WORD, nullable=False),
    Column("judged_by", _NAME),
    Column("accepted_from", UtcTimestamp),
    Index("dq_profiles_series", "series_key", "moment"),
    **TABLE_OPTIONS,
)

dq_errors = Table(
    "dq_errors",
    metadata,
    Column("run_id", _NAME, primary_key=True),
    Column("ordinal", Integer, primary_key=True, autoincrement=False),
    Column("rule_id", ShortText(512), nullable=False),
    Column("table_name", _NAME, nullable=False),
    Column("row_data", JsonText, nullable=False),
    **TABLE_OPTIONS,
)

# The alerts that were sent, so that a retry does not repeat them, and the failures that still await a recovery message.
dq_notices = Table(
    "dq_notices",
    metadata,
    Column("notice_key", _NAME, primary_key=True),
    Column("run_id", _NAME, nullable=False),
    Column("listener", _NAME, nullable=False),
    Column("event", _WORD, nullable=False),
    Column("subject", _NAME, nullable=False),
    Column("is_open", Boolean, nullable=False),
    Column("details", JsonText),
    Column("reference_date", UtcTimestamp, nullable=False),
    Column("sent_at", UtcTimestamp, nullable=False),
    Index("dq_notices_run", "run_id"),
    Index("dq_notices_open", "is_open", "listener"),
    **TABLE_OPTIONS,
)

dq_changes = Table(
    "dq_changes",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("rule_id", ShortText(512)),
    Column("table_name", _NAME),
    Column("event", _WORD, nullable=False),
    Column("old_values", JsonText, nullable=False),
    Column("new_values", JsonText, nullable=False),
    Column("changed_by", _NAME, nullable=False),
    Column("changed_in", _WORD, nullable=False),
    Column("changed_at", UtcTimestamp, nullable=False),
    Index("dq_changes_rule", "rule_id"),
    **TABLE_OPTIONS,
)
