"""The check behind each monitor of `monitor: true`."""

from typing import ClassVar

from airflow_dq_provider.checks.base import CheckConfig, Evaluation, Outcome
from airflow_dq_provider.checks.monitoring.columns import Narrowing
from airflow_dq_provider.checks.registry import register_check_config
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.rules.monitors import MONITOR_CHECK, Monitor


@register_check_config(MONITOR_CHECK)
class LooksAsUsual(CheckConfig):
    """One [`monitor`](monitors.md), such as `schema`, finds nothing unusual in the `columns` that it watches."""

    monitor: Monitor
    columns: tuple[str, ...] = ()
    ignored_columns: tuple[str, ...] = ()

    refuses_groups: ClassVar[str] = "a monitor finds a table's segments by itself; use a trend rule"

    @property
    def narrowing(self) -> Narrowing:
        return Narrowing(self.columns, self.ignored_columns)

    @property
    def names_its_columns(self) -> bool:
        return False

    def evaluate(self, table: Table) -> Evaluation:
        """Only a run can give a monitor the table's history, and the run then judges in place of this method."""
        yield ()
        return Outcome(None, "a monitor is judged only in a run, which has the table's history")
