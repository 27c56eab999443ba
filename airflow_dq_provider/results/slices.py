"""A slice is the data that a result is about. This module says which of a slice's results count.

The view `dq_latest_results` says the same in SQL, and a test holds the two together.
"""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from airflow_dq_provider.results.result import Result, Status
from airflow_dq_provider.results.rule_results import TABLE_FAULTS, was_not_run
from airflow_dq_provider.rules.rule import table_key

if TYPE_CHECKING:
    from airflow_dq_provider.results.health import ResultPoint
    from airflow_dq_provider.results.history import SeriesPoint


R = TypeVar("R", bound="Result | ResultPoint")

# The source has no variables, or the result was stored without them. It may be about any of the table's sources.
ANY_SOURCE = ""

_FAULT_CHECKS = frozenset(TABLE_FAULTS.values())


class Slice(NamedTuple):
    table: str
    source: str
    part: str | datetime | None

    @staticmethod
    def of(result: "Result | ResultPoint") -> "Slice":
        return Slice(table_key(result.table_name), result.source_variables, part_of(result))

    @staticmethod
    def undated(result: "Result | ResultPoint") -> "Slice":
        """For a caller that has chosen the reference dates which stand for the same data."""
        return Slice(table_key(result.table_name), result.source_variables, result.partition_value)


def part_of(result: "Result | ResultPoint | SeriesPoint") -> str | datetime:
    """The partition, or else the reference date, which is also a window's start."""
    return result.partition_value or result.reference_date


def running_order(result: "Result | ResultPoint | SeriesPoint") -> tuple[datetime, str]:
    return result.execution_date, result.run_id


def last_of_each_slice(results: Iterable[R], slice_of: Callable[[R], Slice] = Slice.of) -> list[R]:
    """Of each slice's results for one rule, the one that ran last. A rule that was held back hides nothing."""
    last: dict[tuple[str, Slice], R] = {}
    for result in sorted(results, key=lambda each: (not was_not_run(each), running_order(each))):
        _put(last, slice_of(result), result)
    return list(last.values())


def standing(results: Iterable[R], slice_of: Callable[[R], Slice] = Slice.of) -> list[R]:
    """The results that count. A table's fault has a result only when it fails, so the next check ends it."""
    in_order = sorted(results, key=running_order)
    checked: dict[Slice, datetime] = {}
    for result in filter(has_read_the_data, in_order):
        its_slice = slice_of(result)
        checked[its_slice] = checked[its_slice._replace(source=ANY_SOURCE)] = result.execution_date
    return [
        result
        for result in last_of_each_slice(in_order, slice_of)
        if not is_table_fault(result) or checked.get(slice_of(result), result.execution_date) <= result.execution_date
    ]


def in_slice_order(results: Iterable[R]) -> list[R]:
    """The oldest slice first, and the results of one slice as they ran, whatever the time of their reference dates."""
    by_date = sorted(results, key=lambda each: each.reference_date)
    dates: dict[Slice, datetime] = {}
    dated = [(dates.setdefault(_on_any_source(each), each.reference_date), each) for each in by_date]
    return [each for _, each in sorted(dated, key=lambda pair: (pair[0], running_order(pair[1])))]


def newest_of_each_source(results: Iterable[R]) -> list[R]:
    """For each rule, table and source, the result that counts for the newest slice. The newest come last."""
    newest: dict[tuple[str, Slice], R] = {}
    for result in in_slice_order(last_of_each_slice(results)):
        _put(newest, Slice(table_key(result.table_name), result.source_variables, None), result)
    return list(newest.values())


def ends(check: "Result | ResultPoint", fault: "Result | ResultPoint") -> bool:
    """Whether a table's fault is over, as its source was read again: in the same slice, or in a newer one."""
    if not (is_of_source(fault, check) and has_read_the_data(check)):
        return False
    if part_of(check) == part_of(fault):
        return check.execution_date > fault.execution_date
    return check.reference_date > fault.reference_date


def is_of_source(result: "Result | ResultPoint", other: "Result | ResultPoint") -> bool:
    """Whether the result is about the other one's table and source, in whatever partition."""
    is_of_table = table_key(result.table_name) == table_key(other.table_name)
    return is_of_table and result.source_variables in (other.source_variables, ANY_SOURCE)


def has_read_the_data(result: "Result | ResultPoint") -> bool:
    return result.status != Status.ERROR and not was_not_run(result)


def is_table_fault(result: "Result | ResultPoint") -> bool:
    return result.expectation_type in _FAULT_CHECKS


def _put(chosen: dict[tuple[str, Slice], R], its_slice: Slice, result: R) -> None:
    """The result takes the place of its rule's earlier one, and of one that names no source."""
    for source in (its_slice.source, ANY_SOURCE):
        chosen.pop((result.rule_id, Slice(its_slice.table, source, its_slice.part)), None)
    chosen[result.rule_id, its_slice] = result


def _on_any_source(result: "Result | ResultPoint") -> Slice:
    return Slice(table_key(result.table_name), ANY_SOURCE, part_of(result))
