"""Writing and reading `dq_columns`, the names of each table's columns as a run last saw them."""

from collections.abc import Collection
from datetime import UTC, datetime

from sqlalchemy import Connection, bindparam, select

from airflow_dq_provider.results.run import Report
from airflow_dq_provider.rules.rule import table_key
from airflow_dq_provider.store.tables import dq_columns

_UPDATE = dq_columns.update().where(dq_columns.c.table_name == bindparam("key"))


def record_columns(connection: Connection, report: Report) -> None:
    """Store each table's column names as this run saw them, so that the web form for rules can suggest them.

    Names from an ordinary run always win over names from a trial (a run with substituted data or rules). Between two
    runs of the same kind, the later reference date wins.
    """
    if not report.columns:
        return
    # A date in the future counts as now, or one mistyped year would keep every later run from being recorded.
    date, is_trial = min(report.run.reference_date, datetime.now(UTC)), report.run.is_trial
    # The tables are sorted, so that two runs lock their rows in the same order.
    seen = dict(sorted((table_key(name), names) for name, names in report.columns.items()))
    earlier = select(dq_columns.c.table_name, dq_columns.c.is_trial, dq_columns.c.reference_date)
    ranks = {
        row.table_name: (not row.is_trial, row.reference_date)
        for row in connection.execute(earlier.where(dq_columns.c.table_name.in_(seen)))
    }
    rows = {key: {"column_names": names, "reference_date": date, "is_trial": is_trial} for key, names in seen.items()}
    if newer := [
        row | {"key": key} for key, row in rows.items() if key in ranks and ranks[key] <= (not is_trial, date)
    ]:
        connection.execute(_UPDATE, newer)
    if new := [row | {"table_name": key} for key, row in rows.items() if key not in ranks]:
        connection.execute(dq_columns.insert(), new)


def seen_columns(connection: Connection, tables: Collection[str]) -> dict[str, list[str]]:
    """The stored column names of these tables, by lower-case table name. Tables that no run has read are left out."""
    query = select(dq_columns).where(dq_columns.c.table_name.in_({*map(table_key, tables)}))
    return {row.table_name: row.column_names for row in connection.execute(query)}


def last_checked_date(connection: Connection, table: str) -> datetime | None:
    """The latest reference date for which a run, other than a trial, stored this table's column names."""
    query = select(dq_columns.c.reference_date).where(dq_columns.c.table_name == table_key(table))
    date: datetime | None = connection.scalar(query.where(~dq_columns.c.is_trial))
    return date
