"""The built-in checks, which need no rule: that a table has rows, and that its records parse."""

from dataclasses import replace
from functools import partial
from itertools import compress

from airflow_dq_provider.checks.base import Allowance, Evaluation, Outcome
from airflow_dq_provider.checks.measures.kinds import ALL_ROWS, Count, Elsewhere, Measure
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import Sql, all_of
from airflow_dq_provider.engine.reading.csv_quotes import NEVER_CLOSED, unclosed_quotes
from airflow_dq_provider.engine.reading.dataset import Dataset, Reading, Search
from airflow_dq_provider.engine.reading.text.text_files import ENCODING_REMEDY, UNDECODED, raw_record_has
from airflow_dq_provider.rules.partitions import Partition


def has_rows(partition: Partition | None, _: Table) -> Evaluation:
    (count,) = yield (ALL_ROWS,)
    subject = f"the partition {partition.column}={partition.value}" if partition else "the table"
    remedy = f"{subject} has no rows; load it, or allow that with allow_empty in dq_tables"
    return Outcome(count > 0, remedy, count, element_count=count)


def records_parse(dataset: Dataset, checked: Table) -> Evaluation:
    """Check that the dataset has no malformed record. For a query, its CSV and JSON sources are checked too."""
    reading = dataset.reading
    for parent in reading.parents:
        if not (outcome := (yield from records_parse(parent, checked))).success:
            return replace(outcome, message=f"in {parent.table.name}, {outcome.message}", failing_rows=None)
    remedies = {ENCODING_REMEDY: raw_record_has(UNDECODED), **reading.remedies}
    searches = [*_search_for_quotes(reading), *reading.searches]
    measures: list[Measure] = [ALL_ROWS, Count(reading.malformed), *(Count(each.suspects) for each in searches)]
    measures += [Count(all_of(reading.malformed, applies)) for applies in remedies.values()]
    if dataset.table is not checked:
        if reading.file_format not in ("csv", "json"):
            return Outcome(True)
        measures = [Elsewhere(dataset.table, measure) for measure in measures]
    count, malformed, *rest = yield measures
    suspects, remedy_counts = rest[: len(searches)], rest[len(searches) :]
    for search, suspected in zip(searches, suspects, strict=True):
        # A CSV record with an unclosed quote swallows the records after it. The source's filter may have removed that
        # record, so the raw text of a filtered source is searched even if none of its rows looks suspect.
        is_hidden = search.hides_records and reading.is_filtered
        if not malformed and (suspected or is_hidden):
            faults = dataset.tables.register(f"the text of {dataset.table.name}", Reading(search.faults()))
            (found,) = yield (Elsewhere(faults.table, ALL_ROWS),)
            if found := found if is_hidden else min(found, suspected):
                return _parse_outcome(found, max(count, found), search.cause, search.suspects)
    cause = "have too few or too many cells, or a value of the wrong type"
    if remedy_counts[0] == malformed:
        cause = "have bytes that are not of the file's encoding"
    remedy = "; ".join(compress(remedies, remedy_counts)) or "repair the file"
    return _parse_outcome(malformed, count, f"{cause}; {remedy}", reading.malformed)


def _parse_outcome(malformed: int, count: int, cause: str, rows: Sql) -> Outcome:
    """The outcome of the built-in check that records parse, when `malformed` of `count` records do not.

    It is a success if `malformed` is 0. `cause` ends the message, and `rows` is the SQL that picks out those records.
    """
    outcome = Allowance().share_outcome(count, 0, malformed, Count(rows))
    return replace(outcome, message=f"{malformed:,} of {count:,} records {cause}")


def _search_for_quotes(reading: Reading) -> list[Search]:
    if reading.lines is None:
        return []
    faults = partial(unclosed_quotes, reading.lines, reading.dialect)
    return [Search(reading.may_hide_records, faults, NEVER_CLOSED, hides_records=True)]
