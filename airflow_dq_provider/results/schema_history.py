"""The changes of a table's schema, as runs recorded them and as the table's schema monitor reported them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from airflow_dq_provider.results.result import Result
from airflow_dq_provider.results.slices import in_slice_order

# A table's column names, in order, each with its Spark type. The type is None if it was guessed, as from a CSV file.
Columns = Mapping[str, str | None]


class SchemaChange(NamedTuple):
    """A row of `dq_schema_changes`: a change to one column, with the run and the data in which it was first seen."""

    run_id: str
    table_name: str
    source_variables: str
    partition_value: str | None
    reference_date: datetime
    column_name: str
    change_kind: str  # "added", "removed" or "retyped". A monitor also reports "renamed" and "moved".
    old_type: str | None = None
    new_type: str | None = None
    new_name: str | None = None  # Only a monitor finds a new name, so the store has no column for it.


def differences(old: Columns, new: Columns) -> Iterator[tuple[str, str, str | None, str | None]]:
    """For each column that was added, removed or retyped: its name, that word, its old type and its new type."""
    for name in {**old, **new}:
        before, now = old.get(name), new.get(name)
        if name not in old or name not in new:
            yield name, "added" if name in new else "removed", before, now
        elif before and now and before != now:
            yield name, "retyped", before, now


def schema_history(recorded: Sequence[SchemaChange], monitor_failures: Iterable[Result]) -> list[SchemaChange]:
    """The changes that runs recorded and those that the schema monitor reported, newest first.

    Where both have a change, the monitor's is kept, because the monitor also tells a renamed column from a new one.
    """

    def key(change: SchemaChange, column: str | None) -> tuple[object, ...]:
        # The monitor puts backticks around a name that needs them in SQL.
        return change.source_variables, change.partition_value or change.reference_date, (column or "").strip("`")

    reported = _first_reports(monitor_failures)
    known = {key(each, column) for each in reported for column in (each.column_name, each.new_name)}
    others = [each for each in recorded if key(each, each.column_name) not in known]
    return sorted([*reported, *others], key=lambda each: each.reference_date, reverse=True)


def _first_reports(failures: Iterable[Result]) -> list[SchemaChange]:
    """The changes in a schema monitor's failures, each only once, although it is reported until it is accepted."""
    changes: list[SchemaChange] = []
    reported: dict[tuple[str, str], list[object]] = {}
    for failure in in_slice_order(failures):
        monitor = failure.rule_id, failure.source_variables
        findings = failure.observed_value if isinstance(failure.observed_value, list) else []
        seen_in = [getattr(failure, name) for name in SchemaChange._fields[:5]]
        changes += [
            SchemaChange._make([*seen_in, *map(finding.get, ("column", "change", "old_type", "new_type", "new_name"))])
            for finding in findings
            if finding["column"] and finding not in reported.get(monitor, [])
        ]
        reported[monitor] = findings
    return changes
