"""A checked table's rows as DataFrames, for callers of `validate`."""

from collections.abc import Callable
from functools import cached_property

from pyspark.sql import DataFrame

from airflow_dq_provider.engine.runtime.session import run_settings
from airflow_dq_provider.engine.table_run import TableRun
from airflow_dq_provider.engine.writing import failing


class SplitRows:
    """Each row is in `passed` or in `failed`. They read the source again, and only when used."""

    def __init__(self, table_run: TableRun) -> None:
        self._dataset, self._drops = table_run.dataset, table_run.drops
        self._drop_rules = table_run.drop_rules
        self._others = [each for each in table_run.failing if each not in self._drops]

    @cached_property
    def passed(self) -> DataFrame:
        """The rows that no drop rule failed."""
        return self._built(lambda: failing.passed(self._dataset, self._drop_rules))

    @cached_property
    def failed(self) -> DataFrame:
        """The others, with the drop rules that each failed in `dq_rule_ids`."""
        return self._built(lambda: failing.with_reasons(self._dataset, self._drop_rules))

    @cached_property
    def warned(self) -> DataFrame:
        """The passed rows that failed a rule which only reports, with those rules in `dq_rule_ids`."""
        return self._built(lambda: failing.with_reasons(self._dataset, self._others, unless=self._drop_rules))

    def _built(self, build: Callable[[], DataFrame]) -> DataFrame:
        with run_settings(self._dataset.tables.spark, self._dataset.tables.settings):
            return build()
