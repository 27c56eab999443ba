"""Converting dbt's source freshness, and the tests of dbt packages that ask for recent data.

dbt measures the data's age from the current time. The rules measure it from the run's reference date.
"""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from airflow_dq_provider.checks.parameters import KEY
from airflow_dq_provider.common.durations import parse_duration
from airflow_dq_provider.importers.conversion import Unsupported
from airflow_dq_provider.importers.dbt.arguments import Column, ColumnOrExpression, Sql
from airflow_dq_provider.importers.dbt.failures import (
    AGGREGATE,
    REFERENCE_TIME,
    Candidates,
    Check,
    check,
    groups_unless,
)
from airflow_dq_provider.rules.rule import Severity

_MINUTES = {"minute": 1, "hour": 60, "day": 24 * 60}


class _Age(BaseModel, extra="forbid"):
    count: Annotated[int, Field(ge=0, lt=10**9)]
    period: Literal["minute", "hour", "day"]

    @property
    def minutes(self) -> int:
        return self.count * _MINUTES[self.period]


def source_freshness(
    loaded_at_field: Column | None = None,
    loaded_at_query: str | None = None,
    warn_after: _Age | None = None,
    error_after: _Age | None = None,
    filter: Sql | None = None,  # noqa: A002
) -> tuple[Severity, Check]:
    if loaded_at_query or not loaded_at_field:
        needs = "runs loaded_at_query" if loaded_at_query else "reads the warehouse's own record of changes"
        raise Unsupported(f"its freshness {needs}; give the source a loaded_at_field")
    if warn_after and error_after and warn_after.minutes >= error_after.minutes:
        warn_after = None
    column = loaded_at_field.name
    kwargs, *warning = (
        {"max_age": f"{age.count}{age.period[0]}"}
        if column
        else {"min_value": {KEY: f"reference_date - timedelta({age.period}s={age.count})"}}
        for age in (error_after, warn_after)
        if age
    )
    limits = {**kwargs, "warn": warning[0] if warning else None, "row_condition": filter}
    severity = Severity.CRITICAL if error_after else Severity.WARNING
    if column:
        return severity, check("column_to_be_fresh", column, ignore_future=False, **limits)
    return severity, Check(AGGREGATE, {"expression": f"max(CAST({loaded_at_field} AS TIMESTAMP))", **limits})


def stale_groups(
    column: ColumnOrExpression, max_age: str, keys: Sequence[ColumnOrExpression], *, ignore_future: bool, as_type: str
) -> Candidates:
    """Convert a dbt test that counts the groups whose latest time in `column` is older than `max_age`.

    `as_type` is DATE to compare whole days, or TIMESTAMP to compare exact times.
    """
    age = parse_duration(max_age)
    seconds = 3600 * age.hours + 60 * age.minutes + age.seconds
    amounts = {"MONTH": 12 * age.years + age.months, "DAY": age.days, "SECOND": seconds}
    oldest = REFERENCE_TIME + "".join(f" - INTERVAL '{amount}' {unit}" for unit, amount in amounts.items() if amount)
    moment = f"CAST({column} AS TIMESTAMP)"
    if ignore_future:
        moment = f"IF({moment} <= {REFERENCE_TIME}, {moment}, NULL)"
    is_recent = f"CAST(max({moment}) AS {as_type}) >= CAST({oldest} AS {as_type})"
    pass_or_fail = check("column_to_be_fresh", column.name, max_age=max_age, ignore_future=ignore_future)
    # `IS TRUE` makes a group with no time at all count as a failure. It is left out for the grouped test of
    # dbt-expectations, which drops rows with future times before it groups, and so never reports a group that has only
    # future times.
    condition = is_recent if ignore_future and keys else f"({is_recent}) IS TRUE"
    return groups_unless(condition, keys, pass_or_fail if column.name and as_type == "TIMESTAMP" else None)
