"""Running a rule with `group_by`: each group of rows is judged by itself, and the outcomes are combined into one."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, Protocol
from zoneinfo import ZoneInfo

from airflow_dq_provider.checks.base import CheckConfig, Evaluation, Outcome
from airflow_dq_provider.checks.grouping.cohorts import Cohorts, Evaluate, Verdict
from airflow_dq_provider.checks.grouping.kwargs import GroupBy
from airflow_dq_provider.checks.grouping.shapes import is_among
from airflow_dq_provider.checks.measures.kinds import Restartable, RowMeasure
from airflow_dq_provider.checks.sql.elements import on_any_element
from airflow_dq_provider.checks.sql.groups import GroupId, Grouping
from airflow_dq_provider.checks.sql.literals import microseconds
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import TRUE, all_of
from airflow_dq_provider.common.names import first_few
from airflow_dq_provider.results.groups import MOST_GROUPS, GroupKey, label_of

_MOST_NAMED = 5
_UTC = ZoneInfo("UTC")
# The states that one group of a `group_by` can end in, worst first, each with its words in "2 of 50 groups failed".
_STATES = {
    "error": "could not be judged",
    "failed": "failed",
    "warned": "broke the limits of warn",
    "passed": "passed",
    "skipped": "had no verdict",
}


class JudgedGroup(NamedTuple):
    key: GroupKey
    size: int
    outcome: Outcome
    is_warning_only: bool


@dataclass(frozen=True)
class GroupedOutcome(Outcome):
    """The outcome of a rule with `group_by`. Its observed value holds the number of groups in each state."""

    # The groups with their outcomes, worst first. At most `MOST_GROUPS` are kept, except for a trend rule, which must
    # store every group's value for later runs to compare with.
    groups: Sequence[JudgedGroup] = ()
    # A count whose SQL test picks out the unexpected rows of the groups that failed, and the number of those rows.
    # Samples of bad rows are taken with it. It is None unless groups that passed have unexpected rows too, as `mostly`
    # allows.
    in_failed_groups: tuple[RowMeasure, int] | None = None


class TrendGroup(NamedTuple):
    """One group of a trend rule with `group_by`, and the check that compares it with its values in earlier runs."""

    key: GroupKey
    usual_size: float
    evaluate: Evaluate


class GroupHistories(Protocol):
    """What a trend rule with `group_by` knows of its groups from earlier runs."""

    @property
    def series_key(self) -> str | None:
        """The results store's key for the rule's own earlier results. Each group's earlier values have another key."""

    def members(self, keys: Mapping[GroupId, GroupKey], min_size: int) -> Mapping[GroupId, TrendGroup]:
        """The groups to judge: those in `keys`, which have rows now, and the vanished ones.

        A vanished group is one that earlier runs had and that has no rows now. It is given a new id.
        """


def by_group(
    by: GroupBy, config: CheckConfig, evaluate: Evaluate, table: Table, histories: GroupHistories | None = None
) -> Evaluation:
    """Judge each group as `evaluate` would judge a table of that group's rows."""
    grouping = Grouping.of(table, by.group_by)
    if isinstance(built := evaluate(table), Restartable):
        evaluate = lambda _: built.start()  # noqa: E731
    cohorts, condition = Cohorts(table, grouping), getattr(config, "row_condition", None)
    sizes = yield from cohorts.sizes(evaluate, on_any_element(condition.test(table)) if condition else TRUE)

    def key_of(group: GroupId) -> GroupKey:
        key = members[group].key if group in members else grouping.key_of(group, table.zone)
        return {name: key[name] for name in by.group_by} if key.keys() == {*by.group_by} else key

    members: Mapping[GroupId, TrendGroup] = {}
    if histories:
        members = histories.members({group: key_of(group) for group in sizes}, by.min_group_size)
        # A trend rule skips a group that is smaller than `min_group_size` only if the group was usually that small in
        # earlier runs too. Otherwise a large group that shrinks or vanishes would go unnoticed.
        checks = {
            group: _exempt(by, each.evaluate)
            if max(sizes.get(group, 0), each.usual_size) < by.min_group_size
            else each.evaluate
            for group, each in members.items()
        }
    else:
        exempt = _exempt(by, evaluate)
        checks = {group: exempt if size < by.min_group_size else evaluate for group, size in sizes.items()}
    if not checks and by.allow_no_groups:
        return _without_groups(Outcome(True))
    if not checks:
        # An empty table has no groups, but a rule such as "at least one row" must still fail on it. So the check is run
        # once on the empty table, without groups.
        return _without_groups((yield from evaluate(table)))
    verdicts = sorted((yield from cohorts.verdicts(checks)), key=_worst_first)
    shown = islice(((group, each) for each in verdicts for group in each.groups), None if histories else MOST_GROUPS)
    groups = [
        JudgedGroup(key_of(group), sizes.get(group, 0), each.outcome, bool(each.by_own_limits)) for group, each in shown
    ]
    # The groups' row counts are added up under the rule's ordinary limits. If the worst group only broke the stricter
    # limits of the kwarg `warn`, the result reports the counts under those limits, but rows are still dropped by the
    # ordinary ones.
    own = _total(cohorts, grouping, [each.by_own_limits or each for each in verdicts])
    state = _state(verdicts[0])
    total = replace(_total(cohorts, grouping, verdicts), by_own_limits=own) if state == "warned" else own
    counts = Counter[str]()
    for each in verdicts:
        counts[_state(each)] += len(each.groups)
    return replace(
        total,
        # If no group was judged, as when all are smaller than `min_group_size`, the rule passes. Only a trend rule, for
        # which `histories` is set, is reported as skipped.
        success=True if state == "skipped" and not histories else verdicts[0].outcome.success,
        is_error=state == "error",
        message=_message(state, counts, groups),
        observed_value=_observed(counts),
        series_key=histories.series_key if histories else None,
        groups=groups,
    )


def _exempt(by: GroupBy, evaluate: Evaluate) -> Evaluate:
    return partial(_unjudged, f"the group has fewer than {by.min_group_size:,} rows (min_group_size)", evaluate)


def _unjudged(reason: str, evaluate: Evaluate, table: Table) -> Evaluation:
    outcome = yield from evaluate(table)
    return replace(outcome.by_own_limits or outcome, success=None, is_error=False, message=reason)


def _without_groups(outcome: Outcome) -> Outcome:
    message = f"there are no rows, and so no groups: {outcome.message}"
    return replace(GroupedOutcome(**vars(outcome)), message=message, observed_value=_observed({}), expected=None)


def _observed(counts: Mapping[str, int]) -> dict[str, int]:
    return {"groups": sum(counts.values()), **{state: counts[state] for state in _STATES if state in counts}}


def _state(verdict: Verdict) -> str:
    if verdict.outcome.success is None:
        return "error" if verdict.outcome.is_error else "skipped"
    return "passed" if verdict.outcome.success else "warned" if verdict.by_own_limits else "failed"


def _worst_first(verdict: Verdict) -> tuple[Any, ...]:
    outcome = verdict.outcome
    badness = outcome.unexpected_percent, outcome.unexpected_count or 0, _overshoot(outcome)
    return [*_STATES].index(_state(verdict)), *(-each for each in badness), verdict.groups[0]


def _overshoot(outcome: Outcome) -> float:
    """How far a failed outcome's value lies outside the expected range, for listing the worst groups first.

    For numbers it is a share of the bound, and for dates and times a number of microseconds.
    """
    observed, bounds = outcome.observed_value, outcome.expected
    if outcome.success is not False or bounds is None:
        return 0
    if observed is None:
        return float("inf")
    for bound, side in ((bounds.low, -1), (bounds.high, 1)):
        if isinstance(bound, Decimal) and isinstance(observed, int | float | Decimal):
            distance = side * (float(observed) - float(bound)) / (abs(float(bound)) or 1)
        elif isinstance(bound, date) and isinstance(observed, date):
            distance = side * (microseconds(observed, _UTC) - microseconds(bound, _UTC))
        else:
            continue
        if distance > 0:
            return distance
    return 0


def _total(cohorts: Cohorts, grouping: Grouping, verdicts: Sequence[Verdict]) -> GroupedOutcome:
    """Add up the groups' counts of rows into one outcome, which can also pick out the unexpected rows of all groups."""
    elements, missing, unexpected = (
        _sum(verdicts, name) for name in ("element_count", "missing_count", "unexpected_count")
    )
    considered = (elements or 0) - (missing or 0)
    rows, failed = cohorts.failing_rows(verdicts), [each for each in verdicts if each.outcome.success is False]
    in_failed_groups = None
    if rows and (count := _sum(failed, "unexpected_count")) and count != unexpected:
        is_failed = is_among(grouping, (group for each in failed for group in each.groups))
        in_failed_groups = replace(rows, where=all_of(rows.where, is_failed)), count
    return GroupedOutcome(
        success=not failed,
        element_count=elements,
        missing_count=missing,
        unexpected_count=unexpected,
        unexpected_percent=(unexpected or 0) / considered * 100 if considered else 0.0,
        failing_rows=rows,
        in_failed_groups=in_failed_groups,
    )


def _sum(verdicts: Iterable[Verdict], name: str) -> int | None:
    counts = [count * len(each.groups) for each in verdicts if (count := getattr(each.outcome, name)) is not None]
    return sum(counts) if counts else None


def _message(state: str, counts: Mapping[str, int], groups: Sequence[JudgedGroup]) -> str:
    """The message of a rule with `group_by`, which names the groups in the worst state and explains the first.

    For example: "2 of 50 groups failed: country = DE; country = FR. In country = DE: ...".
    """
    count, total = counts[state], sum(counts.values())
    labels = [label_of(group.key) for group in groups[: min(count, _MOST_NAMED)]]
    names = first_few(labels, _MOST_NAMED, total=count, separator="; ")
    worst = groups[0]
    detail = f"{'it has no rows; ' * (not worst.size)}{worst.outcome.message}"
    heading = f"{count:,} of {total:,} group{'s' * (total != 1)} {_STATES[state]}: {names}"
    return f"{heading}: {detail}" if count == 1 else f"{heading}. In {labels[0]}: {detail}"
