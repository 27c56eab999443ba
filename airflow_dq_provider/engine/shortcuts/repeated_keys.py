"""Picking out a table's few duplicate rows by a join with the repeated keys, which avoids sorting every whole row."""

from dataclasses import dataclass

from pyspark.sql import DataFrame

from airflow_dq_provider.checks.measures.kinds import Duplicates, RowMeasure
from airflow_dq_provider.checks.sql.tree import Sql, all_of, present
from airflow_dq_provider.engine.measuring.computed_columns import Broadcast, rows_of
from airflow_dq_provider.engine.measuring.planner import MOST_KEYS_TO_REJOIN
from airflow_dq_provider.engine.reading.dataset import Dataset

MOST_ROWS = 200_000


@dataclass(frozen=True, kw_only=True)
class _Repeated(Broadcast):
    duplicates: Duplicates
    nulls_match: bool = True

    def keys(self, dataset: Dataset) -> DataFrame:
        names = [f"key_{place}" for place in range(len(self.args))]
        rows = rows_of(dataset, self.duplicates.where).selectExpr(*(key.text for key in self.duplicates.keys))
        return rows.toDF(*names).groupBy(names).count().where("count > 1").drop("count")


def flag_of(rows: RowMeasure, count: int) -> Sql:
    """The SQL condition that picks out a rule's failing rows. `rows` describes them, and `count` is their number.

    Duplicates that are few, and whose key has few columns, are found by a broadcast join with the repeated keys. In any
    other case the ordinary condition, `rows.flag`, is returned.
    """
    if not isinstance(rows, Duplicates) or count > MOST_ROWS or len(rows.keys) > MOST_KEYS_TO_REJOIN:
        return rows.flag
    return all_of(rows.where, present(_Repeated(args=rows.keys, duplicates=rows)))
