"""Checking one table or partition in a run, and giving its results, statistics and samples."""

import math
from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import partial
from typing import Any

from airflow_dq_provider.checks.base import Outcome
from airflow_dq_provider.checks.grouping.judging import GroupedOutcome, JudgedGroup
from airflow_dq_provider.checks.measures.kinds import CommonRows, Query
from airflow_dq_provider.checks.measures.pairing import Differences
from airflow_dq_provider.checks.sql.paths import in_lower_case
from airflow_dq_provider.common import exact_json
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.checking import failing_rows, table_faults
from airflow_dq_provider.engine.checking.difference_rows import DifferingRows
from airflow_dq_provider.engine.checking.failing_rows import Failing
from airflow_dq_provider.engine.checking.measurer import Measurer
from airflow_dq_provider.engine.checking.preparation import Prepared
from airflow_dq_provider.engine.checking.query_rows import FailingQuery, RowsApart
from airflow_dq_provider.engine.checking.rounds import Evaluate, judge
from airflow_dq_provider.engine.checking.samples import sampled
from airflow_dq_provider.engine.checking.statistics import table_stats
from airflow_dq_provider.engine.reading.dataset import Dataset
from airflow_dq_provider.results.result import Result, Sample, Status, TableStats
from airflow_dq_provider.results.rule_results import result_of
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.rules.partitions import Partition
from airflow_dq_provider.rules.rule import Action, Rule, Severity, Stage, table_key

# The kwargs that do not change what a rule measures, so that editing them keeps the rule's history.
_JUDGING_KWARGS = {
    *("min_value", "max_value", "strict_min", "strict_max", "value", "threshold"),
    *("mostly", "max_unexpected", "must_be", "warn", "min_group_size", "column"),
}


class TableRun:
    """The checks of one table or partition in one run. It remembers failing rows for samples and outputs."""

    def __init__(self, run: Run, dataset: Dataset, partition: Partition | None, *, may_be_empty: bool) -> None:
        self.dataset = dataset
        self.partition = partition
        # The built-in checks that did not pass: `<table>:empty` and `<table>:malformed`.
        self.faults: list[Result] = []
        self.failing: list[Failing] = []
        # The failing rows of each rule that judges single rows and has `stage: source`, by the rule's ordinary limits.
        # Rows that break only the stricter limits of the kwarg `warn` are not among them.
        self._by_own_limits: list[Failing] = []
        # The rows that rules with `stage: output` judge, which are those that pass the drop rules. It is the whole
        # dataset until the first such rule is checked.
        self.output = dataset
        self.failing_in_output: list[Failing] = []
        self.failing_queries: list[RowsApart] = []
        self._run = run
        self._source = Measurer(dataset)
        self._may_be_empty = may_be_empty or bool(partition and partition.is_null)
        self._is_new = True

    @property
    def drop_rules(self) -> list[Failing]:
        """Every drop rule that was judged, even if no row failed it."""
        return [each for each in self._by_own_limits if each.rule.action is Action.DROP]

    @property
    def drops(self) -> list[Failing]:
        return [each for each in self.drop_rules if each.count]

    def check(self, rules: Sequence[Prepared], level: int = 1) -> list[Result]:
        """Judge these rules and return their results.

        Call this again for the rules of later levels. The first call also runs the built-in checks, at the rules'
        lowest level, or at `level` if there is no rule.
        """
        lowest_level = min((each.rule.rule_level for each in rules), default=level)
        built_in = self._built_in_checks(lowest_level) if self._is_new else {}
        self._is_new = False
        on_source = {each.rule: each.evaluate for each in rules if each.rule.stage is Stage.SOURCE}
        on_output = {each.rule: each.evaluate for each in rules if each.rule.stage is Stage.OUTPUT}
        outcomes = self._judge(self._source, {**on_source, **built_in}, self.failing)
        self._by_own_limits += _row_rules({rule: _without_warning(outcomes[rule]) for rule in (*on_source, *built_in)})
        if on_output and self.drops:
            self.output = failing_rows.kept(self.dataset, self.drops)
        if on_output:
            measurer = self._source if self.output is self.dataset else Measurer(self.output)
            outcomes |= self._judge(measurer, on_output, self.failing_in_output)
        results = {rule: as_result(self._run, rule, outcome) for rule, outcome in outcomes.items()}
        self.faults += [results[rule] for rule in built_in if not results[rule].success]
        return [results[each.rule] for each in rules]

    def stats(self, *, has_every_drop_rule: bool) -> TableStats | None:
        drops = self.drops if has_every_drop_rule else None
        failing = [each for each in self._by_own_limits if each.count]
        return table_stats(self._run, self._source, self.partition, failing, drops)

    def samples(self) -> list[Sample]:
        run_id, apart = self._run.run_id, {each.rule for each in self.failing_queries}
        return [
            *sampled(run_id, self.dataset, [each for each in self.failing if each.rule not in apart]),
            *sampled(run_id, self.output, [each for each in self.failing_in_output if each.rule not in apart]),
            *(sample for each in self.failing_queries for sample in each.samples(run_id)),
        ]

    def _judge(
        self, measurer: Measurer, checks: Mapping[Rule, Evaluate], found: list[Failing]
    ) -> dict[Rule, Outcome | RuleError]:
        outcomes = judge(measurer, checks)
        found += [each for each in _row_rules({rule: outcomes[rule] for rule in checks}) if each.count]
        self.failing_queries += [
            _rows_apart(rule, measurer.dataset, outcome.unexpected_count, outcome.failing_query)
            for rule in checks
            if isinstance(outcome := outcomes[rule], Outcome) and outcome.failing_query and outcome.unexpected_count
        ]
        return outcomes

    def _built_in_checks(self, level: int) -> dict[Rule, Evaluate]:
        rule = partial(table_faults.built_in_rule, self.dataset.table.name, level=level)
        checks: dict[Rule, Evaluate] = {
            rule("malformed", action=Action.DROP): partial(table_faults.records_parse, self.dataset)
        }
        if not self._may_be_empty:
            checks[rule("empty")] = partial(table_faults.has_rows, self.partition)
        return checks


def _rows_apart(rule: Rule, dataset: Dataset, count: int, query: Query | CommonRows | Differences) -> RowsApart:
    if isinstance(query, Differences):
        return DifferingRows(rule, dataset, count, query)
    return FailingQuery(rule, dataset, count, query)


def _without_warning(outcome: Outcome | RuleError) -> Outcome | RuleError:
    return (outcome.by_own_limits or outcome) if isinstance(outcome, Outcome) else outcome


def _row_rules(outcomes: Mapping[Rule, Outcome | RuleError]) -> list[Failing]:
    """A `Failing` for each rule that judges single rows, with the condition for its failing rows and their count.

    Rules about a whole table, and rules that raised an error, are left out.
    """
    return [
        Failing(
            rule,
            outcome.failing_rows,
            (outcome.unexpected_count or 0) - outcome.unexpected_elsewhere,
            _in_failed_groups(rule, outcome),
        )
        for rule, outcome in outcomes.items()
        if isinstance(outcome, Outcome) and outcome.failing_rows
    ]


def _in_failed_groups(rule: Rule, outcome: Outcome) -> Failing | None:
    found = outcome.in_failed_groups if isinstance(outcome, GroupedOutcome) else None
    return found and Failing(rule, *found)


def as_result(run: Run, rule: Rule, outcome: Outcome | RuleError) -> Result:
    if isinstance(outcome, RuleError):
        return result_of(run, rule, Status.ERROR, message=f"rule {rule.rule_id!r}: {outcome}")
    found = _findings(outcome, is_warning_only=outcome.by_own_limits is not None)
    if isinstance(outcome, GroupedOutcome):
        found["groups"] = [*map(_group_of, outcome.groups)] or None
        # The store finds a trend rule's earlier runs, and through them their groups, among the results that have a
        # metric value. So a trend rule with `group_by` stores its number of groups as that value.
        found["metric_value"] = outcome.observed_value["groups"] if outcome.series_key else None
    if found["is_warning_only"] and rule.severity is Severity.CRITICAL:
        rule = rule.model_copy(update={"severity": Severity.WARNING})
    key = None if found["metric_value"] is None else outcome.series_key or series_key(rule)
    return result_of(run, rule, series_key=key, **found)


def _group_of(group: JudgedGroup) -> dict[str, Any]:
    found = _findings(group.outcome, is_warning_only=group.is_warning_only)
    return {"key": group.key, "row_count": group.size, "series_key": group.outcome.series_key, **found}


def _findings(outcome: Outcome, *, is_warning_only: bool) -> dict[str, Any]:
    """Turn an outcome into the fields, such as status and counts, that the results of rules and of groups share."""
    unjudged, expected = Status.ERROR if outcome.is_error else Status.SKIPPED, outcome.expected
    return {
        "status": unjudged if outcome.success is None else Status.PASSED if outcome.success else Status.FAILED,
        "message": None if outcome.success else outcome.message,
        "is_warning_only": is_warning_only,
        "element_count": outcome.element_count,
        "unexpected_count": outcome.unexpected_count,
        "unexpected_percent": outcome.unexpected_percent,
        "missing_count": outcome.missing_count,
        "observed_value": exact_json.plain(outcome.observed_value),
        "metric_value": _finite(outcome.observed_value if outcome.metric_value is None else outcome.metric_value),
        "expected_min": expected and _finite(expected.low),
        "expected_max": expected and _finite(expected.high),
    }


def series_key(rule: Rule) -> str:
    """The key under which a rule's values form a history over runs.

    It is equal for rules that measure the same thing, whatever limits they judge it by.
    """
    measured = {key: value for key, value in rule.kwargs.items() if key not in _JUDGING_KWARGS}
    columns = [*map(in_lower_case, rule.columns)]
    return exact_json.digest([table_key(rule.table_name), columns, rule.expectation_type, measured, rule.stage], 32)


def _finite(value: Any) -> float | None:
    return float(value) if type(value) in (int, float, Decimal) and math.isfinite(value) else None
