"""Explaining a failed rule with `group_by`: which group to examine, and whether that group is itself the cause."""

import math
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from airflow_dq_provider.checks.base import CheckConfig, RowCheck
from airflow_dq_provider.checks.catalogue import keys, order, outliers, sequences
from airflow_dq_provider.checks.sql import dialect
from airflow_dq_provider.checks.sql.tree import all_of, is_null
from airflow_dq_provider.checks.sql.value_sets import among
from airflow_dq_provider.engine.explaining.contrasts import FailureRate, Numbers, Side
from airflow_dq_provider.engine.reading.dataset import Dataset
from airflow_dq_provider.results.groups import Group
from airflow_dq_provider.results.result import Result, Status

# With `group_by`, these checks compare a row with the other rows of its group, as uniqueness does. Their failing rows
# can be found only one group at a time, so `dqctl explain` examines just the worst group.
_COMPARING_ROWS = (keys.Unique, keys.CompoundUnique, order.OrderCheck, outliers.SpreadCheck, sequences.SeriesCheck)
_FINDINGS = (
    "element_count",
    "unexpected_count",
    "missing_count",
    "observed_value",
    "metric_value",
    "expected_min",
    "expected_max",
)


class Counts(NamedTuple):
    element_count: int
    unexpected_count: int
    missing_count: int

    @property
    def totals(self) -> Numbers:
        """The numbers of failing and good rows, as the array that the statistical tests in `contrasts` take."""
        good = self.element_count - self.missing_count - self.unexpected_count
        return np.array([*Side(self.unexpected_count, 0, 0, 0), *Side(good, 0, 0, 0)], float)


class Focus(NamedTuple):
    """The one group of a `group_by` rule whose failure is being explained, and the rule's result for all groups."""

    group: Group
    result: Result

    @property
    def is_an_exception(self) -> bool:
        """Whether at least half of the rule's groups passed.

        If most groups failed or warned, the problem is a general one, and no single group is named as its cause.
        """
        states = self.result.observed_value
        return bool(states.get("passed", 0) >= states.get("failed", 0) + states.get("warned", 0))

    def counts_elsewhere(self) -> Counts | None:
        """The numbers of rows, failing rows and missing values in all groups but the one that is explained.

        None if the rule's result does not give them.
        """
        whole, group, groups = self.result, self.group, self.result.groups or []
        if whole.element_count is not None:
            return Counts(*((getattr(whole, name) or 0) - (cast(Any, group)[name] or 0) for name in Counts._fields))
        # A rule on a maximum or minimum has no count of unexpected rows. But if the other groups all passed it, none of
        # their rows can be beyond its limit.
        passed = [each["row_count"] for each in groups if each["status"] == Status.PASSED]
        return Counts(sum(passed), 0, 0) if len(passed) == whole.observed_value["groups"] - 1 else None

    def stands_out(self, inside: Counts, outside: Counts, contrast: FailureRate) -> bool:
        """Whether this group's rows (`inside`) fail significantly more often than the other groups' rows (`outside`).

        The test is the one used for any other cause, such as `country = DE`.
        """
        by_chance = math.log(self.result.observed_value["groups"])
        with np.errstate(all="ignore"):
            score = contrast.final_score(inside.totals, outside.totals, inside.totals + outside.totals, by_chance)
        return bool(score > 0)


def group_to_explain(result: Result, config: CheckConfig) -> Group | None:
    """For a failed rule with `group_by`, choose the worst group as the place in which to look for the cause.

    None means that the whole table is searched, as for a rule with no groups. None is also returned if several groups
    failed a rule that judges each row by itself, such as not-null, because those groups may share one cause.
    """
    failed = [group for group in result.groups or () if group["status"] == Status.FAILED]
    if len(failed) != 1 and isinstance(config, RowCheck) and not isinstance(config, _COMPARING_ROWS):
        return None
    return next(iter(failed or result.groups or ()), None)


def as_result(result: Result, group: Group) -> Result:
    return result.model_copy(update={name: value for name, value in group.items() if name in _FINDINGS})


def rows_of_group(dataset: Dataset, focus: Focus | None) -> Dataset:
    """The dataset with only the rows of one group, or as it is if there is no `focus`."""
    if not focus:
        return dataset
    table = dataset.table
    tests = (
        is_null(table.column(name)) if value is None else among(table.column(name), [value], table.zone)
        for name, value in focus.group["key"].items()
    )
    return replace(dataset, reading=dataset.reading.where(dialect.above_the_scan(all_of(*tests).text)), facts={})
