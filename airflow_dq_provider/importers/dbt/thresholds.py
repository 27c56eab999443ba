"""Converting a dbt test's `severity`, `warn_if`, `error_if` and `limit` into a rule's severity and limits."""

import re
from dataclasses import replace
from decimal import Decimal
from functools import lru_cache
from typing import Annotated, Literal

from pydantic import Field

from airflow_dq_provider.checks.must_be import Limit
from airflow_dq_provider.importers.conversion import Unsupported
from airflow_dq_provider.importers.dbt.failures import Candidates, Check
from airflow_dq_provider.importers.dbt.project import Section
from airflow_dq_provider.importers.limits import ANY_NUMBER, Limits, count_limits, value_limits
from airflow_dq_provider.rules.rule import AnyCase, Severity

_NEGATIVE = Limit.parse("< 0")
_BETWEEN = re.compile(r"(not\s+)?between\s+(\S+)\s+and\s+(\S+)")
_IN = re.compile(r"(not\s+)?in\s*\((.+)\)")


class Thresholds(Section):
    severity: Annotated[Literal["error", "warn"], AnyCase] = "error"
    warn_if: str = "!= 0"
    error_if: str = "!= 0"
    limit: int | None = Field(None, ge=0)

    def severity_and_check(self, candidates: Candidates) -> tuple[Severity, Check]:
        """Choose the severity and check with which a rule passes, warns and fails just as the dbt test does.

        `candidates` offers the checks to choose from. If the number of failures matters, dbt's thresholds are added to
        the chosen check's kwargs.
        """
        if candidates.pass_or_fail and (severity := _severity_of_any_failure(self, at_most_one=candidates.at_most_one)):
            return severity, candidates.pass_or_fail
        if not (counting := candidates.counting):
            raise Unsupported(
                "here this test can only pass or fail, and cannot count its failures; remove warn_if and error_if"
            )
        severity, kwargs = _limits(self, candidates.failures_per_row, is_measured=counting.observes_failure_count)
        return severity, replace(counting, kwargs=counting.kwargs | kwargs)

    def passing_counts(self) -> tuple[Limit | None, Limit]:
        """The numbers of failures for which the dbt test gives no error, and those for which it gives no warning.

        The first is None for a test with `severity: warn`, which never gives an error.
        """
        no_error = self._counts_that_do_not_meet("error_if") if self.severity == "error" else None
        return no_error, self._counts_that_do_not_meet("warn_if")

    def _counts_that_do_not_meet(self, key: str) -> Limit:
        try:
            passing = ~_counts_that_meet(getattr(self, key).strip().lower())
        except ValueError:
            raise Unsupported(f"{key} should compare the failures with a number, as in '> 10'") from None
        if self.limit is not None:
            # dbt stops counting failures at the test's `limit`, so any larger number has the same verdict as `limit`.
            beyond = Limit.parse(f">= {self.limit}")
            passing = passing | beyond if passing.allows(self.limit) else passing & ~beyond
        # A count is never negative, so allowing negative numbers changes no verdict, and gives simpler limits: `= 0`
        # becomes `<= 0`, and a limit that nothing meets becomes `< 0`.
        return passing | _NEGATIVE if passing.allows(0) or not passing.ranges else passing


# The next two functions are cached, as combining limits is slow and most tests of a project share their thresholds.
@lru_cache(maxsize=1000)
def _severity_of_any_failure(thresholds: Thresholds, *, at_most_one: bool) -> Severity | None:
    """The rule's severity, if all that matters to the dbt test is whether it finds any failure.

    That is CRITICAL if one or more failures always give an error, and WARNING if they always give only a warning.
    Returns None for any other test, such as one with `error_if: "> 10"`, whose rule must count the failures.
    """
    possible = Limit.parse("= 1" if at_most_one else ">= 1")
    fails_unless, warns_unless = (each or ANY_NUMBER for each in thresholds.passing_counts())
    if not (fails_unless.allows(0) and warns_unless.allows(0)):
        return None
    if not (fails_unless & possible).ranges:
        return Severity.CRITICAL
    is_a_warning = not (~fails_unless & possible).ranges and not (warns_unless & possible).ranges
    return Severity.WARNING if is_a_warning else None


@lru_cache(maxsize=1000)
def _limits(thresholds: Thresholds, failures_per_row: int, *, is_measured: bool) -> Limits:
    fails_unless, warns_unless = (
        each and _with_ends_divided(each, failures_per_row) for each in thresholds.passing_counts()
    )
    return (value_limits if is_measured else count_limits)(fails_unless=fails_unless, warns_unless=warns_unless)


def _counts_that_meet(fragment: str) -> Limit:
    """Parse a dbt test's `warn_if` or `error_if`, such as `> 10` or `between 1 and 5`, into the numbers it matches."""
    if found := _BETWEEN.fullmatch(fragment):
        numbers = Limit.parse(f">= {found[2]} and <= {found[3]}")
    elif found := _IN.fullmatch(fragment):
        numbers = Limit.parse(" or ".join(f"= {each}" for each in found[2].split(",")))
    else:
        numbers = Limit.parse(fragment)
    if numbers.is_percent or fragment[:1].isdigit():
        raise ValueError
    return ~numbers if found and found[1] else numbers


def _with_ends_divided(limit: Limit, divisor: int) -> Limit:
    def part(end: object) -> Decimal | None:
        return end / divisor if isinstance(end, Decimal) else None

    return Limit(tuple(replace(each, low=part(each.low), high=part(each.high)) for each in limit.ranges))
