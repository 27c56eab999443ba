"""Marks for trials, and the reasons for which runs withheld their outputs."""

from typing import Any

from alembic import context, op
from sqlalchemy import Boolean, Column, false, inspect

from airflow_dq_provider.store.column_types import LONG_TEXT

revision = "2"
down_revision = "1"


def upgrade() -> None:
    _add_column("dq_runs", Column("is_trial", Boolean, nullable=False, server_default=false()))
    _add_column("dq_runs", Column("withheld_outputs", LONG_TEXT))


def _add_column(table_name: str, column: Column[Any]) -> None:
    """MariaDB commits each statement, so an interrupted upgrade may already have added the column."""
    existing = [] if context.is_offline_mode() else inspect(op.get_bind()).get_columns(table_name)
    if column.name not in {each["name"] for each in existing}:
        op.add_column(table_name, column)
