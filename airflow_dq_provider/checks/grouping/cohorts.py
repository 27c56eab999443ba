"""Running a check for each group of `group_by`, with all groups sharing their scans of the table.

The check does not know of the groups. It asks for its usual counts and aggregates, the engine computes those for every
group, and the check is sent one group's values. Many groups have the same values, such as 10 rows and no nulls. Such
groups form a *cohort*, and the check is run only once for all of them.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from airflow_dq_provider.checks.base import Evaluation, Outcome
from airflow_dq_provider.checks.grouping.shapes import Constants, Shape, Shaped, Shapes, is_among
from airflow_dq_provider.checks.measures.by_group import ByGroup, GroupValues, OfNoRows, RankedInGroups
from airflow_dq_provider.checks.measures.kinds import (
    Asking,
    Count,
    Duplicates,
    Elsewhere,
    LaterCopies,
    Measure,
    Ranked,
    RowMeasure,
)
from airflow_dq_provider.checks.sql.groups import GroupId, Grouping
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import Sql, all_of, any_of
from airflow_dq_provider.common.errors import RuleError

Evaluate = Callable[[Table], Evaluation]


@dataclass(frozen=True, slots=True)
class Verdict:
    """A check's outcome, and the groups of `group_by` that all got this same outcome."""

    groups: list[GroupId]
    # The outcome without its `failing_rows`, the SQL that finds the unexpected rows, because a copy of that SQL for
    # every group would take much memory. `failing` holds it instead, as SQL that the groups share plus these groups'
    # constants.
    outcome: Outcome
    failing: Shaped | None = None
    # If these groups break only the stricter limits in the kwarg `warn`, this is their verdict under the rule's
    # ordinary limits.
    by_own_limits: "Verdict | None" = None


@dataclass(frozen=True, slots=True)
class _Cohort:
    """Groups of `group_by` whose measured values have been equal so far, and which so share one run of the check."""

    evaluate: Evaluate
    groups: list[GroupId]
    # The values that the check has been sent so far: one list for each time that it asked for counts or aggregates.
    answers: tuple[Sequence[Any], ...]
    # The counts and aggregates that the check is now waiting for.
    asked: Sequence[Shaped]


class Cohorts:
    """Runs one rule's check on each group of one table. Groups with equal measured values share one evaluation."""

    def __init__(self, table: Table, grouping: Grouping) -> None:
        self._table, self._grouping = table, grouping
        self._shapes = Shapes()
        self._taken: dict[Measure, Any] = {}
        self._first_asked: Sequence[Shaped] = ()

    def sizes(self, evaluate: Evaluate, rows: Sql) -> Asking[dict[GroupId, int]]:
        """Count each group's rows that pass the SQL test `rows`. A group with no such row is left out.

        To save a scan, the first values that the check `evaluate` asks for are computed now too. If the check compares
        with another table, the groups that only that table has are included, with a size of 0.
        """
        first = self._step(evaluate, ())
        self._first_asked = () if isinstance(first, Outcome) else self._shaped(first, 0)
        asked = [shape.merged(self._grouping, {constants: []}) for shape, constants in self._first_asked]
        sizes, *values = yield from self._take(map(self._by_group, [Count(rows), *asked]))
        found = {group: size for group, size in zip(sizes.places, sizes.cells, strict=True) if size}
        for measure, there in zip(asked, values, strict=True):
            if isinstance(measure, Elsewhere):
                found = dict.fromkeys(there.places, 0) | found
        return found

    def verdicts(self, checks: Mapping[GroupId, Evaluate]) -> Asking[list[Verdict]]:
        """Run each group's check until it gives an outcome, and return the outcomes with their groups.

        The groups share their scans of the table. Each check must begin by asking for the same counts and aggregates as
        the check that was passed to `sizes`, because those have already been computed.
        """
        alike = defaultdict(list)
        for group in sorted(checks):
            alike[checks[group]].append(group)
        cohorts = [_Cohort(evaluate, groups, (), self._first_asked) for evaluate, groups in alike.items()]
        verdicts: list[Verdict] = []
        while cohorts:
            values = yield from self._values_for(cohorts)
            advanced = [self._advanced(*part) for cohort in cohorts for part in _split(cohort, values)]
            verdicts += [each for each in advanced if isinstance(each, Verdict)]
            cohorts = [each for each in advanced if isinstance(each, _Cohort)]
        return verdicts

    def failing_rows(self, verdicts: Sequence[Verdict]) -> RowMeasure | None:
        """Combine the groups' SQL tests for unexpected rows into one count over the whole table.

        None is returned if some group's outcome does not identify its unexpected rows.
        """
        if not all(each.failing for each in verdicts):
            return None
        by_shape = _by_shape((each.failing, each.groups) for each in verdicts if each.failing)
        parts = [self._within_groups(shape.merged(self._grouping, groups)) for shape, groups in by_shape.items()]
        if len(parts) == 1:
            return parts[0]
        members = ([group for groups in each.values() for group in groups] for each in by_shape.values())
        flags = (all_of(is_among(self._grouping, each), rows.flag) for each, rows in zip(members, parts, strict=True))
        return Count(any_of(*flags))

    def _within_groups(self, measure: Measure) -> RowMeasure:
        rows = cast(RowMeasure, measure.rewritten(self._grouping.within_groups))
        is_of_keys = isinstance(rows, Duplicates | LaterCopies)
        return replace(rows, keys=(*self._grouping.keys, *rows.keys)) if is_of_keys else rows  # type: ignore

    def _values_for(self, cohorts: Sequence[_Cohort]) -> Asking[dict[Shape, tuple[GroupValues, Any]]]:
        """Compute the counts and aggregates that the groups' checks are waiting for.

        Each is returned as its values by group, with the value to use for a group that has no rows, such as 0 for a
        count.
        """
        wanted = _by_shape((shaped, cohort.groups) for cohort in cohorts for shaped in cohort.asked)
        merged = (shape.merged(self._grouping, groups) for shape, groups in wanted.items())
        values = dict(zip(wanted, (yield from self._take(map(self._by_group, merged))), strict=True))
        unseen = {
            shape: of_no_rows
            for shape, groups_with in wanted.items()
            if (of_no_rows := _of_no_rows(shape.example))
            if any(group not in values[shape].places for groups in groups_with.values() for group in groups)
        }
        otherwise = dict(zip(unseen, (yield from self._take(unseen.values())), strict=True))
        return {shape: (values[shape], otherwise.get(shape, 0)) for shape in wanted}

    def _by_group(self, measure: Measure) -> Measure:
        if isinstance(measure, Elsewhere):
            return replace(measure, measure=ByGroup(self._grouping.on(measure.table), measure.measure))
        return ByGroup(self._grouping, measure.rewritten(self._grouping.within_groups))

    def _take(self, wanted: Iterable[Measure]) -> Asking[list[Any]]:
        """Ask the engine for the values of these counts and aggregates, reusing any that this rule already has."""
        measures = [*wanted]
        if new := [measure for measure in measures if measure not in self._taken]:
            self._taken |= zip(new, (yield new), strict=True)
        return [self._taken[measure] for measure in measures]

    def _advanced(self, cohort: _Cohort, groups: list[GroupId], values: Sequence[Any]) -> _Cohort | Verdict:
        answers = (*cohort.answers, values)
        try:
            step = self._step(cohort.evaluate, answers)
        except RuleError as error:
            step = Outcome(None, str(error), is_error=True)
        if isinstance(step, Outcome):
            return self._verdict(groups, step)
        return _Cohort(cohort.evaluate, groups, answers, self._shaped(step, len(answers)))

    def _shaped(self, measures: Sequence[Measure], rounds_done: int) -> list[Shaped]:
        return [self._shapes.of(measure, (rounds_done, place)) for place, measure in enumerate(measures)]

    def _verdict(self, groups: list[GroupId], outcome: Outcome) -> Verdict:
        rows, own = outcome.failing_rows, outcome.by_own_limits
        bare = replace(outcome, failing_rows=None, by_own_limits=None) if rows or own else outcome
        failing = self._shapes.of(rows, "warning" if own else "failing") if rows else None
        return Verdict(groups, bare, failing, self._verdict(groups, own) if own else None)

    def _step(self, evaluate: Evaluate, answers: Sequence[Sequence[Any]]) -> Sequence[Measure] | Outcome:
        """Replay a check with the values sent so far, `answers`. Return what it asks for next, or its final outcome.

        Groups share one evaluation until their values differ. A generator cannot be copied at that moment, so the check
        is started again and is sent all its answers.
        """
        evaluation = evaluate(self._table)
        try:
            asked = next(evaluation)
            for values in answers:
                asked = evaluation.send(values)
        except StopIteration as finished:
            return cast(Outcome, finished.value)
        return asked


def _by_shape(asked: Iterable[tuple[Shaped, list[GroupId]]]) -> dict[Shape, dict[Constants, list[GroupId]]]:
    found: dict[Shape, dict[Constants, list[GroupId]]] = defaultdict(lambda: defaultdict(list))
    for (shape, constants), groups in asked:
        found[shape][constants] += groups
    return found


def _of_no_rows(measure: Measure) -> Measure | None:
    """Build a request for the value of the aggregate `measure` on a group with no rows, such as NULL for a mean.

    None is returned for a count of rows, because its value is known to be 0.
    """
    if isinstance(measure, Elsewhere):
        inner = _of_no_rows(measure.measure)
        return inner and replace(measure, measure=inner)
    if isinstance(measure, RankedInGroups):
        return OfNoRows(Ranked(measure.value, measure.where, (1,) * len(measure.ranks.args)))
    return None if isinstance(measure, RowMeasure) else OfNoRows(measure)


def _split(
    cohort: _Cohort, values: Mapping[Shape, tuple[GroupValues, Any]]
) -> list[tuple[_Cohort, list[GroupId], Sequence[Any]]]:
    """Divide the groups that share one run of a check, `cohort`, by the values that have just been measured.

    Groups with equal values stay together. Each part is returned as (`cohort`, the part's groups, their values).
    """
    found = (values[shape] for shape, _ in cohort.asked)
    columns = [by_group.of(cohort.groups, otherwise) for by_group, otherwise in found]
    # The groups' values are used as the key of a dict. Unless they are all counts, their `repr` is used, because a list
    # cannot be a key and NaN does not equal itself.
    are_counts = all(isinstance(shape.example, RowMeasure) for shape, _ in cohort.asked)
    parts: dict[object, tuple[_Cohort, list[GroupId], Sequence[Any]]] = {}
    for row in zip(cohort.groups, *columns, strict=True):
        signature = row[1:] if are_counts else repr(row[1:])
        if signature in parts:
            parts[signature][1].append(row[0])
        else:
            parts[signature] = cohort, [row[0]], row[1:]
    return [*parts.values()]
