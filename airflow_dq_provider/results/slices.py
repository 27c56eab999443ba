"""Which results count when the same data was checked more than once.

A slice is the data that a result is about: a table, its source's variables (such as `region=eu`), and its partition or
reference date. The view `dq_latest_results` has the same logic in SQL, and a test checks that the two agree.
"""

from collections import Counter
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

# The `source_variables` of a result that has no variables such as `region=eu`, or was stored without them. Such a
# result is taken to be about the same data as a result of its table with any variables.
ANY_SOURCE = ""

_RuleAndSlice = tuple[str, str, str, str | datetime | None]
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
        """A key for the data that a result is about: its table, source variables and partition, but not its date.

        It is for callers that treat runs with different reference dates as checks of the same data.
        """
        return Slice(table_key(result.table_name), result.source_variables, result.partition_value)


def part_of(result: "Result | ResultPoint | SeriesPoint") -> str | datetime:
    """Which piece of its table a result is about: its partition value, or its reference date if it has no partition.

    For a stream, that date is the start of the time window.
    """
    return result.partition_value or result.reference_date


def running_order(result: "Result | ResultPoint | SeriesPoint") -> tuple[datetime, str]:
    return result.execution_date, result.run_id


def last_of_each_slice(results: Iterable[R], slice_of: Callable[[R], Slice] = Slice.of) -> list[R]:
    """The last result of each rule on each piece of data, which by default is a partition or date of a table.

    `slice_of` gives the key of a result's data. The result of a rule that was skipped without running never replaces
    that of a rule that ran.
    """
    last: dict[_RuleAndSlice, R] = {}
    for result in sorted(results, key=lambda each: (not was_not_run(each), running_order(each))):
        _replace_earlier(last, slice_of(result), result)
    return list(last.values())


def standing(results: Iterable[R], slice_of: Callable[[R], Slice] = Slice.of) -> list[R]:
    """The results that are still current: each rule's last on each partition or date, without outdated table faults.

    A table fault is a failure of a built-in check, such as `orders:empty`. Those checks store no result when they pass,
    so a fault is outdated once a later run has read the same data.
    """
    in_order = sorted(results, key=running_order)
    last_read_at: dict[Slice, datetime] = {}
    for result in filter(has_read_the_data, in_order):
        result_slice = slice_of(result)
        last_read_at[result_slice] = last_read_at[result_slice._replace(source=ANY_SOURCE)] = result.execution_date
    return [
        result
        for result in last_of_each_slice(in_order, slice_of)
        if not is_table_fault(result)
        or last_read_at.get(slice_of(result), result.execution_date) <= result.execution_date
    ]


def in_slice_order(results: Iterable[R]) -> list[R]:
    """Sort results by the partition or date that they are about, oldest first, and then in the order that they ran.

    A partition is dated by the earliest reference date among its results, so a rerun with another time of day stays
    next to the first run.
    """
    by_date = sorted(results, key=lambda each: each.reference_date)
    dates: dict[tuple[str, str | datetime], datetime] = {}
    dated = [
        (dates.setdefault((table_key(each.table_name), part_of(each)), each.reference_date), each) for each in by_date
    ]
    return [each for _, each in sorted(dated, key=lambda pair: (pair[0], running_order(pair[1])))]


def newest_of_each_source(results: Iterable[R]) -> list[R]:
    """Each rule's last result on its newest data, for each table and set of source variables, such as `region=eu`.

    If that gives a rule several results, the one on the newest data comes after the others in the list.
    """
    results = list(results)
    # Most rules have only one result here, which needs no comparing. Only the results of the other rules are sorted and
    # compared.
    counts = Counter(result.rule_id for result in results)
    newest: dict[_RuleAndSlice, R] = {}
    for result in in_slice_order(last_of_each_slice(each for each in results if counts[each.rule_id] > 1)):
        _replace_earlier(newest, Slice(table_key(result.table_name), result.source_variables, None), result)
    return [*(each for each in results if counts[each.rule_id] == 1), *newest.values()]


def ends(check: "Result | ResultPoint", fault: "Result | ResultPoint") -> bool:
    """Whether the result `check` shows that `fault`, a failed built-in check such as `orders:empty`, is over.

    It does if `check` read the same partition or date in a later run, or read other data of the same table and source
    variables for a later reference date.
    """
    if not (is_of_source(fault, check) and has_read_the_data(check)):
        return False
    if part_of(check) == part_of(fault):
        return check.execution_date > fault.execution_date
    return check.reference_date > fault.reference_date


def is_of_source(result: "Result | ResultPoint", other: "Result | ResultPoint") -> bool:
    """Whether `result` is about the same table and source variables as `other`, in any partition.

    A `result` that has no variables matches whatever variables `other` has.
    """
    is_of_table = table_key(result.table_name) == table_key(other.table_name)
    return is_of_table and result.source_variables in (other.source_variables, ANY_SOURCE)


def has_read_the_data(result: "Result | ResultPoint") -> bool:
    return result.status != Status.ERROR and not was_not_run(result)


def is_table_fault(result: "Result | ResultPoint") -> bool:
    return result.expectation_type in _FAULT_CHECKS


def _replace_earlier(chosen: dict[_RuleAndSlice, R], new_slice: Slice, result: R) -> None:
    """Add `result` at the end of `chosen`, and remove the result that its rule had there for the same data.

    A result that differs only by having no source variables, such as `region=eu`, is removed too.
    """
    table, source, part = new_slice
    chosen.pop((result.rule_id, table, ANY_SOURCE, part), None)
    chosen.pop(key := (result.rule_id, table, source, part), None)
    chosen[key] = result
