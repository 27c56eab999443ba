"""What is checked of every table, with no rule asking: that it has rows, and that its records parse."""

from dataclasses import replace
from itertools import compress

from airflow_dq_provider.checks.base import Evaluation, Outcome, share_outcome
from airflow_dq_provider.checks.measures import ALL_ROWS, Aggregate, Count, Elsewhere, Measure
from airflow_dq_provider.checks.sql import all_of, sql
from airflow_dq_provider.checks.table import Table
from airflow_dq_provider.engine.dataset import Dataset, Reading
from airflow_dq_provider.engine.reading.text_files import ENCODING_REMEDY, UNDECODED, raw_record_has
from airflow_dq_provider.model.partition import Partition

_IN_QUOTES = '(?:[^"]++|"")*+'


def has_rows(partition: Partition | None, _: Table) -> Evaluation:
    (count,) = yield (ALL_ROWS,)
    subject = f"the partition {partition.column}={partition.value}" if partition else "the table"
    remedy = f"{subject} has no rows; load it, or allow that with allow_empty in dq_tables"
    return Outcome(count > 0, remedy, count, element_count=count)


def records_parse(dataset: Dataset, checked: Table) -> Evaluation:
    """Those of the files that a query reads, too."""
    reading = dataset.reading
    for parent in reading.parents:
        if not (outcome := (yield from records_parse(parent, checked))).success:
            return replace(outcome, message=f"in {parent.table.name}, {outcome.message}", failing_rows=None)
    failing = Count(reading.malformed)
    remedies = {ENCODING_REMEDY: raw_record_has(UNDECODED), **reading.remedies}
    measures: list[Measure] = [ALL_ROWS, failing, Count(reading.may_hide_records)]
    measures += [Count(all_of(reading.malformed, applies)) for applies in remedies.values()]
    if dataset.table is not checked:
        if reading.file_format not in ("csv", "json"):
            return Outcome(True)
        measures = [Elsewhere(dataset.table, measure) for measure in measures]
    count, malformed, suspects, *helped = yield measures
    remedy = "; ".join(compress(remedies, helped)) or "repair the file"
    cause = "have too few or too many cells, or a value of the wrong type"
    if helped[0] == malformed:
        cause = "have bytes that are not of the file's encoding"
    if suspects and not malformed and reading.lines is not None:
        lines = dataset.tables.register(f"the lines of {dataset.table.name}", Reading(reading.lines))
        (unclosed,) = yield (Elsewhere(lines.table, _unclosed_quotes(reading.separator)),)
        malformed, cause = (
            min(max(unclosed, 0), suspects),
            "open a quote and never close it, which hides the records after them",
        )
        failing = Count(reading.may_hide_records)
    message = f"{malformed:,} of {count:,} records {cause}; {remedy}"
    return replace(share_outcome(1, count, 0, malformed, failing), message=message)


def _unclosed_quotes(separator: str) -> Aggregate:
    """The lines that end inside a quoted cell, less those that could close one: never above 0 for a valid file."""
    closes = rf'^{_IN_QUOTES}"\s*(?:{separator}|\z)'
    cell = rf'(?:"{_IN_QUOTES}"|(?!"))(?:(?!{separator}).)*+(?>{separator})'
    opens = rf'(?s)^(?:{cell})*+"{_IN_QUOTES}\z'
    return Aggregate(sql("sum(CASE WHEN value RLIKE {} THEN -1 WHEN value RLIKE {} THEN 1 ELSE 0 END)", closes, opens))
