"""Fetching the rows to show for a failed rule that is a whole SQL query.

They are the query's own rows, and need not be rows of the rule's table.
"""

import logging
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, cast

from pyspark.sql import DataFrame, Row

from airflow_dq_provider.checks.measures.kinds import CommonRows, Query
from airflow_dq_provider.checks.sql.tree import Sql, literal
from airflow_dq_provider.common import exact_json
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.common.names import distinct_names
from airflow_dq_provider.engine.checking.failing_rows import DIFFERENCE, as_json
from airflow_dq_provider.engine.measuring.isolation import isolating
from airflow_dq_provider.engine.reading.dataset import Dataset
from airflow_dq_provider.engine.reading.queries import query_frame, unshared_rows
from airflow_dq_provider.engine.runtime.slow_reader import with_either_reader
from airflow_dq_provider.results.result import Sample
from airflow_dq_provider.rules.rule import Rule

_log = logging.getLogger("airflow_dq_provider.progress")


@dataclass(frozen=True)
class RowsApart(ABC):
    """The rows that explain a failure but are not rows of the rule's table, such as those that its query gives.

    `count` is the rule's `unexpected_count`.
    """

    rule: Rule
    dataset: Dataset
    count: int

    @abstractmethod
    def json_rows(self) -> DataFrame:
        """A DataFrame of the rows to show, each as one JSON text. The method `row` turns such a text into a dict."""

    def row(self, text: str) -> dict[str, Any]:
        return cast(dict[str, Any], exact_json.loads(text))

    def samples(self, run_id: str) -> list[Sample]:
        tables, rule = self.dataset.tables, self.rule

        def first_rows(_: object) -> list[list[Row]]:
            return [with_either_reader(tables.spark, self.json_rows().take, tables.settings.samples.size)]

        # An error here is logged and not raised, so that the run keeps its results. The rule was judged by counting its
        # query's rows, which computes none of their cells. So a cell, such as a division by zero, may fail only now.
        (rows,) = isolating(first_rows, [self])
        if isinstance(rows, RuleError):
            _log.warning("The rule %s has no samples: %s.", rule.rule_id, rows)
            return []
        return [
            Sample(run_id=run_id, rule_id=rule.rule_id, table_name=rule.table_name, row_data=self.row(text))
            for (text,) in rows
        ]


@dataclass(frozen=True)
class FailingQuery(RowsApart):
    """The rows to show for a rule that failed because its query gave rows, or because its two queries differ."""

    query: Query | CommonRows

    def json_rows(self) -> DataFrame:
        """The rows, each as one JSON text.

        For two queries, these are the rows that only one of them gives, under the first query's column names.
        """
        if isinstance(self.query, Query):
            frame = query_frame(self.dataset, self.query)
            return _json_rows(frame, frame.columns)
        first, second = (query_frame(self.dataset, each) for each in (self.query.first, self.query.second))
        here, there = unshared_rows(first, second)
        return _json_rows(here, first.columns, "only_here").union(_json_rows(there, first.columns, "only_there"))


def _json_rows(frame: DataFrame, names: list[str], difference: str = "") -> DataFrame:
    # The columns are found by position, because a query may give two of them the same name.
    places = [f"c{place}" for place in range(len(names))]
    rows, cells = frame.toDF(*places), [*map(Sql, places)]
    if difference:
        names, cells = [DIFFERENCE, *names], [literal(difference), *cells]
    return rows.selectExpr(f"{as_json(rows, [*zip(distinct_names(names), cells, strict=True)]).text} AS row")
