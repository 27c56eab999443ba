"""A checked table's rows as DataFrames: for callers of `validate`, and for listeners that send the failing ones."""

import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, Self

from pyspark import cloudpickle
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from airflow_dq_provider.checks.sql import dialect
from airflow_dq_provider.checks.sql.computed import Lookup
from airflow_dq_provider.checks.sql.elements import as_one_value
from airflow_dq_provider.checks.sql.tree import Sql, quoted
from airflow_dq_provider.engine.checking import failing_rows
from airflow_dq_provider.engine.checking.failing_rows import RULE_IDS, Failing, as_json, key_fields, with_reasons
from airflow_dq_provider.engine.checking.table_run import TableRun
from airflow_dq_provider.engine.reading.dataset import Dataset
from airflow_dq_provider.engine.runtime.copies import copy_of
from airflow_dq_provider.engine.runtime.session import needs_java_charsets, plans_under_other_settings, run_settings
from airflow_dq_provider.engine.runtime.spark_errors import blaming
from airflow_dq_provider.engine.runtime.threads import JobTag

_ROWS_A_BATCH = 5000


class SplitRows:
    """A checked table's rows, split so that each is in `passed` or in `failed`.

    The DataFrames are lazy, and read the source again when they are used. By then the run's session settings, such as
    its time zone, no longer apply. Where that would change the rows or make the read fail, the rows are instead copied,
    under those settings, when a DataFrame is first asked for.
    """

    def __init__(self, table_run: TableRun) -> None:
        self._dataset, self._drops = table_run.dataset, table_run.drops
        self._drop_rules = table_run.drop_rules
        self._others = [each for each in table_run.failing if each not in self._drops]

    @cached_property
    def passed(self) -> DataFrame:
        """The rows that failed no drop rule."""
        return self._built(lambda: failing_rows.passed(self._dataset, self._drop_rules))

    @cached_property
    def failed(self) -> DataFrame:
        """The rows that failed a drop rule, with those rules' ids in `dq_rule_ids`."""
        return self._built(lambda: failing_rows.with_reasons(self._dataset, self._drop_rules))

    @cached_property
    def warned(self) -> DataFrame:
        """The rows that passed the drop rules but failed another rule, with those rules' ids in `dq_rule_ids`."""
        return self._built(lambda: failing_rows.with_reasons(self._dataset, self._others, unless=self._drop_rules))

    def _built(self, build: Callable[[], DataFrame]) -> DataFrame:
        tables = self._dataset.tables
        nodes = (node for each in (*self._drop_rules, *self._others) for node in each.rows.flag.walk())
        read = [self._dataset, *(tables.of(node.other) for node in nodes if isinstance(node, Lookup))]
        would_differ = plans_under_other_settings(tables.spark, tables.settings)
        with run_settings(tables.spark, tables.settings):
            would_fail = not dialect.on_sail() and any(map(_has_rare_encoding, read))
            return copy_of(build()) if would_differ or would_fail else build()


def _has_rare_encoding(dataset: Dataset) -> bool:
    source = dataset.tables.source(dataset.table.name)
    return bool(source and needs_java_charsets(source)) or any(map(_has_rare_encoding, dataset.reading.parents))


@dataclass(frozen=True)
class RowsForSenders:
    """A table's failing rows, for the listeners that send them on to another system.

    The rows are read from the source again, and only when used. `listeners.FailingRows` describes the methods.
    """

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
        """Call `send` with each batch of rows, and return its answers that are not None.

        On Spark the calls run on the executors, in a plain UDF, which needs no Arrow and, unlike `foreachPartition`,
        can return an answer. On Sail they run in this process.
        """
        # A Connect server cannot import the module of `send`, so the function is pickled by value.
        cloudpickle.register_pickle_by_value(sys.modules[send.__module__])  # type: ignore[no-untyped-call]
        with blaming():
            frame = self.frame
            keys = [(name, as_one_value(self.dataset.table.column(name))) for name in key_fields(self.dataset)]
            cells = as_json(frame, [(name, Sql(quoted(name))) for name in frame.columns if name != RULE_IDS])
            key = as_json(frame, keys).text if keys else "CAST(NULL AS STRING)"
            rows = frame.selectExpr(
                f"struct({RULE_IDS}, {key} AS key, {cells.text} AS cells) AS row",
                f"monotonically_increasing_id() DIV {_ROWS_A_BATCH} AS batch",
            )
            if dialect.on_sail():  # Sail may have no PySpark for UDFs, so this process sends the rows.
                each_row = (row for (row,) in rows.select("row").toLocalIterator())
                answers = (send(batch, *arguments) for batch in iter(lambda: [*islice(each_row, _ROWS_A_BATCH)], []))
                return [answer for answer in answers if answer is not None]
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
