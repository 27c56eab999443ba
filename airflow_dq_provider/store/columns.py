"""Writing and reading `dq_columns`, each table's columns as a run last saw them, and their changes over time."""

from collections.abc import Collection
from datetime import UTC, datetime

from sqlalchemy import Connection, bindparam, func, select

from airflow_dq_provider.results.run import Report
from airflow_dq_provider.results.schema_history import SchemaChange, differences
from airflow_dq_provider.rules.rule import table_key
from airflow_dq_provider.store.tables import dq_columns, dq_schema_changes

_KEY = ("table_name", "source_variables", "is_of_partition")
_UPDATE = dq_columns.update().where(*(dq_columns.c[name] == bindparam(f"old_{name}") for name in _KEY))


def record_columns(connection: Connection, report: Report) -> None:
    """Store each table's columns as this run saw them, and how they differ from those that were stored before.

    Only like is compared with like. So a table has a row for each set of source variables, such as `region=eu`, and
    separate rows for reading one partition and reading all, since old partitions may still have a dropped column.

    Columns from an ordinary run always win over those from a trial (a run with substituted data or rules). Between two
    runs of the same kind, the later reference date wins.
    """
    run = report.run
    if not report.columns or run.rechecked_for:
        return
    # A date in the future counts as now, or one mistyped year would keep every later run from being recorded.
    date = min(run.reference_date, datetime.now(UTC))
    seen = {table_key(name): columns for name, columns in report.columns.items()}
    stats = {table_key(each.table_name): each for each in report.stats}
    # The rows are locked, in a fixed order, so that two runs which end together do not both record the same change.
    query = select(dq_columns).where(dq_columns.c.table_name.in_(seen)).order_by(*_KEY).with_for_update()
    stored = {tuple(getattr(row, name) for name in _KEY): row for row in connection.execute(query)}
    inserts, updates, changes = [], [], []
    # The tables are sorted, so that two runs which insert the same rows cannot deadlock.
    for table, columns in sorted(seen.items()):
        source = (run.source_variables or {}).get(table, "")
        partition = stats[table].partition_value if table in stats else None
        key = table, source, partition is not None
        # The columns are stored as pairs, so that their order is kept.
        row = {"column_types": [*map(list, columns.items())], "reference_date": date, "is_trial": run.is_trial}
        if not (old := stored.get(key)):
            inserts.append(row | dict(zip(_KEY, key, strict=True)))
            continue
        # The columns of a missing or empty partition may be borrowed from another partition, so they show no change.
        is_empty = table in stats and not stats[table].input_count
        if is_empty or (not run.is_trial, date) < (not old.is_trial, old.reference_date):
            continue
        updates.append(row | {f"old_{name}": value for name, value in zip(_KEY, key, strict=True)})
        if not old.is_trial:
            seen_in = run.run_id, table, source, partition, run.reference_date
            changes += [
                SchemaChange(*seen_in, *each)._asdict() for each in differences(dict(old.column_types), columns)
            ]
    for statement, rows in ((_UPDATE, updates), (dq_columns.insert(), inserts), (dq_schema_changes.insert(), changes)):
        if rows:
            connection.execute(statement, rows)


def seen_columns(connection: Connection, tables: Collection[str]) -> dict[str, list[str]]:
    """The column names that runs last saw, by lower-case table name. Tables that no run has read are left out."""
    rows = dq_columns.c
    query = select(dq_columns).where(rows.table_name.in_({*map(table_key, tables)}))
    best_last = query.order_by(rows.is_trial.desc(), rows.reference_date, rows.is_of_partition)
    return {row.table_name: [name for name, _ in row.column_types] for row in connection.execute(best_last)}


def last_checked_date(connection: Connection, table: str) -> datetime | None:
    """The latest reference date for which a run, other than a trial, stored this table's columns."""
    query = select(func.max(dq_columns.c.reference_date)).where(dq_columns.c.table_name == table_key(table))
    date: datetime | None = connection.scalar(query.where(~dq_columns.c.is_trial))
    return date
