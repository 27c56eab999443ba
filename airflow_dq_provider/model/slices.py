"""A slice is the data that a result is about. This module says which of a slice's results count.

The view `dq_latest_results` says the same in SQL, and a test holds the two together.
"""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple, TypeVar
from urllib.parse import quote

from airflow_dq_provider.model.exact_json import digest
from airflow_dq_provider.model.outcomes import TABLE_FAULTS, was_not_run
from airflow_dq_provider.model.result import Result, Status
from airflow_dq_provider.model.rule import MAX_NAME_LENGTH
from airflow_dq_provider.model.settings import Settings, may_be_secret

if TYPE_CHECKING:
    from airflow_dq_provider.model import history
    from airflow_dq_provider.model.health import Point

R = TypeVar("R", bound="Result | Point")

# The source has no variables, or the result was stored without them. It may be about any of the table's sources.
ANY_SOURCE = ""

_FAULT_CHECKS = frozenset(TABLE_FAULTS.values())


class Slice(NamedTuple):
    table: str
    source: str
    part: str | datetime | None

    @staticmethod
    def of(result: "Result | Point") -> "Slice":
        return Slice(result.table_name.lower(), result.source_variables, part_of(result))

    @staticmethod
    def undated(result: "Result | Point") -> "Slice":
        """For a caller that has chosen the reference dates which stand for the same data."""
        return Slice(result.table_name.lower(), result.source_variables, result.partition_value)


def part_of(result: "Result | Point | history.Point") -> str | datetime:
    """The partition, or else the reference date, which is also a window's start."""
    return result.partition_value or result.reference_date


def running_order(result: "Result | Point | history.Point") -> tuple[datetime, str]:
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
        _put(newest, Slice(result.table_name.lower(), result.source_variables, None), result)
    return list(newest.values())


def ends(check: "Result | Point", fault: "Result | Point") -> bool:
    """Whether a table's fault is over, as its source was read again: in the same slice, or in a newer one."""
    if not (is_of_source(fault, check) and has_read_the_data(check)):
        return False
    if part_of(check) == part_of(fault):
        return check.execution_date > fault.execution_date
    return check.reference_date > fault.reference_date


def is_of_source(result: "Result | Point", other: "Result | Point") -> bool:
    """Whether the result is about the other one's table and source, in whatever partition."""
    is_of_table = result.table_name.lower() == other.table_name.lower()
    return is_of_table and result.source_variables in (other.source_variables, ANY_SOURCE)


def has_read_the_data(result: "Result | Point") -> bool:
    return result.status != Status.ERROR and not was_not_run(result)


def is_table_fault(result: "Result | Point") -> bool:
    return result.expectation_type in _FAULT_CHECKS


def _put(chosen: dict[tuple[str, Slice], R], its_slice: Slice, result: R) -> None:
    """The result takes the place of its rule's earlier one, and of one that names no source."""
    for source in (its_slice.source, ANY_SOURCE):
        chosen.pop((result.rule_id, Slice(its_slice.table, source, its_slice.part)), None)
    chosen[result.rule_id, its_slice] = result


def _on_any_source(result: "Result | Point") -> Slice:
    return Slice(result.table_name.lower(), ANY_SOURCE, part_of(result))


def source_labels(settings: Settings) -> dict[str, str] | None:
    """For `Run.source_variables`."""
    labels = {name.lower(): source_label(settings.variables_of_source(name)) for name in settings.sources}
    return {name: label for name, label in labels.items() if label} or None


def source_label(variables: Mapping[str, str]) -> str:
    """Such as `env=prod,region=eu`. A value that may be a secret is only a digest."""
    pairs = [f"{name}={_shown(name, value)}" for name, value in sorted(variables.items())]
    label = ",".join(pairs)
    if len(label) <= MAX_NAME_LENGTH:
        return label
    return f"{label[: MAX_NAME_LENGTH - 10].rpartition(',')[0]},#{digest(pairs)}"


def agrees_with(label: str, variables: Mapping[str, str]) -> bool:
    """Whether a run with these variables may have read that source. A variable that is not given may have any value."""
    pairs = (pair.partition("=") for pair in label.split(","))
    return all(shown == _shown(name, variables[name]) for name, _, shown in pairs if name in variables)


def _shown(name: str, value: str) -> str:
    return f"#{digest(value, 12)}" if may_be_secret(name, value) else quote(value, safe="")
