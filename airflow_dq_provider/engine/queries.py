"""Running whole queries that users wrote."""

import re
from collections.abc import Sequence

from pyspark.sql import DataFrame

from airflow_dq_provider.checks.guard import QUOTED_OR_COMMENT
from airflow_dq_provider.checks.measures import CommonRows, Query
from airflow_dq_provider.checks.sql import quoted
from airflow_dq_provider.engine.dataset import Dataset
from airflow_dq_provider.model.errors import RuleError

_PLACEHOLDER = re.compile(rf"{QUOTED_OR_COMMENT.pattern}|\{{(?P<table>[\w.]+)\}}", re.DOTALL)


def count_query(dataset: Dataset, measures: Sequence[Query | CommonRows]) -> list[int]:
    (measure,) = measures
    if isinstance(measure, Query):
        return [_frame(dataset, measure).count()]
    return [_frame(dataset, measure.first).intersectAll(_frame(dataset, measure.second)).count()]


def _frame(dataset: Dataset, query: Query) -> DataFrame:
    tables = dataset.tables
    if not tables.settings.allow_sql_queries:
        raise RuleError("whole queries are switched off; set `allow_sql_queries: true`, or use expect_rows_to_satisfy")
    named: dict[str, Dataset] = {}

    def as_name(found: re.Match[str]) -> str:
        if not found["table"]:
            return found[0]
        name = query.batch if found["table"] == "batch" else found["table"]
        alias = f"dq_table_{len(named)}"
        named[alias] = tables.open(name) if name else dataset
        return alias

    text = _PLACEHOLDER.sub(as_name, query.text)
    for name in tables.source_names:
        if re.search(rf"(?:from|join|table|,)\s*`?{re.escape(name)}(?![\w.])", text, re.IGNORECASE):
            named[name] = tables.open(name)
    # As a subquery it can only read, whatever it says.
    wrapped = f"SELECT * FROM (\n{text}\n)".replace("{", "{{").replace("}", "}}")
    definitions = ", ".join(f"{quoted(name)} AS (SELECT * FROM {{t{place}}})" for place, name in enumerate(named))
    frames = {f"t{place}": own_columns(each) for place, each in enumerate(named.values())}
    return tables.spark.sql(f"WITH {definitions} {wrapped}" if named else wrapped.format(), **frames)  # type: ignore[arg-type]


def own_columns(dataset: Dataset) -> DataFrame:
    """Never the frame itself: dropping a view of a frame would also drop it from its owner's cache."""
    return dataset.frame.selectExpr(*map(quoted, dataset.table.column_names)).where("true")
