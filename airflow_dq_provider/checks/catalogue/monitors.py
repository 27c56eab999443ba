"""The check used by the rules that a table's option `monitor: true` adds, one rule for each monitor."""

from typing import ClassVar, Self

from pydantic import Field, model_validator

from airflow_dq_provider.checks.base import CheckConfig, Evaluation, Outcome
from airflow_dq_provider.checks.monitoring.columns import ColumnFilter
from airflow_dq_provider.checks.monitoring.findings import USUAL_SCHEMA_CHANGES, SchemaChange
from airflow_dq_provider.checks.registry import register_check_config
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.rules.monitors import MONITOR_CHECK, Monitor


@register_check_config(MONITOR_CHECK)
class LooksAsUsual(CheckConfig):
    """One [`monitor`](monitors.md), such as `schema`, finds nothing unusual in the `columns` that it watches."""

    monitor: Monitor
    columns: tuple[str, ...] = ()
    ignored_columns: tuple[str, ...] = ()
    # The kinds of change, such as "added" or "retyped", that the `schema` monitor reports. Other monitors refuse this
    # kwarg.
    changes: tuple[SchemaChange, ...] = Field(USUAL_SCHEMA_CHANGES, min_length=1)

    refuses_groups: ClassVar[str] = "a monitor finds a table's segments by itself; use a trend rule"

    @model_validator(mode="after")
    def _has_changes_only_for_the_schema(self) -> Self:
        if "changes" in self.model_fields_set and self.monitor is not Monitor.SCHEMA:
            raise ValueError("changes is only for the monitor schema; remove it")
        return self

    @property
    def column_filter(self) -> ColumnFilter:
        return ColumnFilter(self.columns, self.ignored_columns)

    @property
    def names_its_columns(self) -> bool:
        return False

    def evaluate(self, table: Table) -> Evaluation:
        """Skip the rule, because a monitor cannot be judged without the table's history.

        A real run does not call this method. It judges monitors in `engine/checking/monitoring.py`.
        """
        yield ()
        return Outcome(None, "a monitor is judged only in a run, which has the table's history")
