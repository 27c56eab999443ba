"""Sampling a table's first rows, to guess whether an optimisation will pay.

The sample affects only speed, never a result.
"""

from collections.abc import Iterable, Sequence

from airflow_dq_provider.checks.sql.tree import Sql, listed, sql
from airflow_dq_provider.engine.measuring.computed_columns import with_computed
from airflow_dq_provider.engine.reading.dataset import Dataset
from airflow_dq_provider.engine.runtime.spark_errors import blame

# A sample of a table's first rows: for each SQL expression, its value on each row, as text. NULL is given as NO_VALUE.
FirstRows = dict[Sql, Sequence[str]]

NO_VALUE = "?"
_ROWS = 4000
_MOST_PROBES = 250


def sample(dataset: Dataset, probes: Iterable[Sql]) -> FirstRows:
    """Evaluate the SQL expressions `probes` on the table's first rows, and return each one's values as text.

    A row's values are fetched as one line with spaces between them, so no value may contain a space. The answers are
    cached for the dataset. An expression gets no answer if the table is empty, if the query fails, or if there are too
    many expressions.
    """
    seen: FirstRows = dataset.facts.setdefault(sample, {})
    new = [probe for probe in dict.fromkeys(probes) if probe not in seen][:_MOST_PROBES]
    if not new:
        return seen
    # A row's values are joined into one string, because PySpark is slow to convert many separate cells.
    line = sql("concat_ws(' ', {})", listed(sql("coalesce(CAST({} AS STRING), {})", probe, NO_VALUE) for probe in new))
    try:
        rows = with_computed(dataset, new).selectExpr(f"{line.text} AS line").take(_ROWS)
    except Exception as error:
        blame(error)
        # The sample only guides optimisations, so the run goes on without it. If the real query fails too, its error is
        # reported for the rule that caused it.
        return seen
    seen.update(zip(new, zip(*(row[0].split(" ") for row in rows), strict=True), strict=False))
    return seen
