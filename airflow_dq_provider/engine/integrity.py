"""What is checked of every table, with no rule asking: that it has rows, and that its records parse."""

from airflow_dq_provider.checks.base import Evaluation, Outcome, share_outcome
from airflow_dq_provider.checks.measures import ALL_ROWS, Aggregate, Count, Elsewhere
from airflow_dq_provider.checks.sql import Sql
from airflow_dq_provider.checks.table import Table
from airflow_dq_provider.engine.dataset import Dataset, Reading

_QUOTES = Aggregate(Sql("""sum(length(value) - length(replace(value, '"')))"""))


def has_rows(_: Table) -> Evaluation:
    (count,) = yield (ALL_ROWS,)
    remedy = "the table has no rows; load it, or allow that with allow_empty in dq_tables"
    return Outcome(count > 0, remedy, count, element_count=count)


def records_parse(dataset: Dataset, _: Table) -> Evaluation:
    reading = dataset.reading
    count, malformed, suspects = yield ALL_ROWS, Count(reading.malformed), Count(reading.may_hide_records)
    cause = "have too few or too many cells, or a value of the wrong type"
    if suspects and not malformed and reading.lines is not None:
        lines = dataset.tables.register(f"the lines of {dataset.table.name}", Reading(reading.lines))
        (quotes,) = yield (Elsewhere(lines.table, _QUOTES),)
        malformed, cause = quotes % 2, "open a quote and never close it, which hides the records after them"
    counts = share_outcome(1, count, 0, malformed)
    message = f"{malformed:,} of {count:,} records {cause}{reading.missing_column_hint or '; repair the file'}"
    return Outcome(not malformed, message, None, count, malformed, counts.unexpected_percent)
