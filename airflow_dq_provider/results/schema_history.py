"""The changes of a table's schema, from the results of its schema monitors."""

from collections.abc import Iterable
from typing import NamedTuple

from airflow_dq_provider.results.result import Result
from airflow_dq_provider.results.slices import in_slice_order


class SchemaChange(NamedTuple):
    first_seen: Result
    column: str
    change: str  # The kind of change: "added", "removed", "renamed", "retyped" or "moved".
    old_type: str | None = None
    new_type: str | None = None
    new_name: str | None = None


def schema_changes_in(failures: Iterable[Result]) -> list[SchemaChange]:
    """The distinct schema changes in the failures of a table's schema monitors, newest first.

    A monitor reports the same change in every run until it accepts the change as normal, so only the first report is
    kept.
    """
    changes: list[SchemaChange] = []
    reported: dict[tuple[str, str], list[object]] = {}
    for failure in in_slice_order(failures):
        monitor = failure.rule_id, failure.source_variables
        findings = failure.observed_value if isinstance(failure.observed_value, list) else []
        changes += [
            SchemaChange(failure, *(finding.get(name) for name in SchemaChange._fields[1:]))
            for finding in reversed(findings)
            if finding not in reported.get(monitor, [])
        ]
        reported[monitor] = findings
    return changes[::-1]
