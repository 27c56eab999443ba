"""Computing a table's row of `dq_stats`: how many rows it had, and how many of them failed or were dropped."""

from collections.abc import Sequence

from airflow_dq_provider.checks.measures.kinds import ALL_ROWS, Count
from airflow_dq_provider.checks.sql.tree import any_of
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.checking.failing_rows import Failing
from airflow_dq_provider.engine.checking.measurer import MOST_IN_A_UNION, Measurer
from airflow_dq_provider.results.result import TableStats
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.rules.partitions import Partition

# Counting the rows that failed any rule may take a scan of its own. A larger table gets that scan only if it has rows
# to drop, and otherwise has no `error_count`.
_MOST_ROWS_FOR_AN_EXTRA_PASS = 1_000_000


def table_stats(
    run: Run,
    measurer: Measurer,
    partition: Partition | None,
    failing: Sequence[Failing],
    drops: Sequence[Failing] | None,
) -> TableStats | None:
    """A table's statistics, or None if its rows were not counted.

    `drops` are the drop rules that some row failed. It is None if the run did not run all of the table's drop rules,
    and then the output count is unknown.
    """
    rows = measurer.values.get(ALL_ROWS)
    if rows is None or isinstance(rows, RuleError):
        return None
    is_cheap = rows <= _MOST_ROWS_FOR_AN_EXTRA_PASS and len(failing) <= MOST_IN_A_UNION
    wanted = [failing if is_cheap or drops else (), drops or ()]
    measurer.take(_any_of(measurer, each) for each in wanted if _rows_failing(measurer, each) is None)
    errors, dropped = _rows_failing(measurer, failing), None if drops is None else _rows_failing(measurer, drops)

    def percent(count: int | None) -> float | None:
        return None if count is None else count / rows * 100 if rows else 0.0

    output, threshold = None if dropped is None else rows - dropped, measurer.dataset.tables.settings.drop_threshold
    return TableStats(
        run_id=run.run_id,
        table_name=measurer.dataset.table.name,
        input_count=rows,
        error_count=errors,
        output_count=output,
        error_percentage=percent(errors),
        success_percentage=percent(None if errors is None else rows - errors),
        output_percentage=percent(output),
        dropped_percentage=percent(dropped),
        drop_threshold_reached=bool(dropped) and threshold is not None and (dropped or 0) * 100 >= threshold * rows,
        partition_column=partition.column if partition else None,
        partition_format=partition.format if partition else None,
        partition_value=partition.value if partition else None,
        reference_date=run.reference_date,
        execution_date=run.started_at,
    )


def _any_of(measurer: Measurer, failing: Sequence[Failing]) -> Count:
    return Count(any_of(*(each.flag(measurer.dataset) for each in failing)))


def _rows_failing(measurer: Measurer, failing: Sequence[Failing]) -> int | None:
    """How many rows failed at least one of these rules, or None if the counts computed so far do not tell."""
    measures = {each.rows for each in failing}
    if len(measures) < 2:
        return failing[0].count if failing else 0
    unions = [union for union, parts in measurer.unions.items() if {p for p in parts if measurer.values[p]} == measures]
    values = (measurer.values.get(union) for union in [*unions, _any_of(measurer, failing)])
    return next((value for value in values if isinstance(value, int)), None)
