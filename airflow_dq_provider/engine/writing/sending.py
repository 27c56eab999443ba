"""The rows that failed, for plugins that send them somewhere."""

import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

from pyspark import cloudpickle
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from airflow_dq_provider.checks.sql import Sql, quoted
from airflow_dq_provider.engine.dataset import Dataset
from airflow_dq_provider.engine.runtime.faults import blaming
from airflow_dq_provider.engine.runtime.session import run_settings
from airflow_dq_provider.engine.runtime.threads import JobTag
from airflow_dq_provider.engine.writing.failing import RULE_IDS, Failing, as_json, key_fields, with_reasons

_ROWS_A_BATCH = 5000


@dataclass(frozen=True)
class FailingRows:
    """They are read again from the source, and only when used. `listeners.FailingRows` describes the methods."""

    dataset: Dataset
    failing: Sequence[Failing]

    @property
    def table_name(self) -> str:
        return self.dataset.table.name

    @property
    def rule_ids(self) -> list[str]:
        return [each.rule.rule_id for each in self.failing]

    @property
    def frame(self) -> DataFrame:
        return with_reasons(self.dataset, self.failing)

    def of_rules(self, rule_ids: Collection[str]) -> Self:
        return replace(self, failing=[each for each in self.failing if each.rule.rule_id in rule_ids])

    def on_executors(self, send: Callable[..., str | None], *arguments: Any) -> list[str]:
        """A plain function over batches, as that needs no Arrow and can answer, unlike `foreachPartition`."""
        # A Connect server cannot import its module.
        cloudpickle.register_pickle_by_value(sys.modules[send.__module__])  # type: ignore[no-untyped-call]
        with blaming():
            frame = self.frame
            keys = [(name, self.dataset.table.column(name)) for name in key_fields(self.dataset)]
            cells = as_json([(name, Sql(quoted(name))) for name in frame.columns if name != RULE_IDS])
            key = as_json(keys).text if keys else "CAST(NULL AS STRING)"
            rows = frame.selectExpr(
                f"struct({RULE_IDS}, {key} AS key, {cells.text} AS cells) AS row",
                f"monotonically_increasing_id() DIV {_ROWS_A_BATCH} AS batch",
            )
            sending = F.udf(lambda batch: send(batch, *arguments), "string", useArrow=False).asNondeterministic()
            batches = rows.groupBy("batch").agg(F.collect_list("row").alias("rows"))
            return [answer for (answer,) in batches.select(sending("rows")).collect() if answer is not None]

    @contextmanager
    def reading(self) -> Iterator[Callable[[], None]]:
        tables = self.dataset.tables
        tag = JobTag(tables.spark)
        with run_settings(tables.spark, tables.settings):
            try:
                yield tag.add_to_this_thread
            finally:
                tag.cancel_jobs()
