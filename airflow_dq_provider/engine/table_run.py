"""All that one run does with one table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from airflow_dq_provider.checks.base import CheckConfig, Evaluation, Outcome
from airflow_dq_provider.checks.measures import ALL_ROWS
from airflow_dq_provider.checks.sql import FALSE, Sql, any_of, quoted, untrue
from airflow_dq_provider.checks.table import Table
from airflow_dq_provider.engine import integrity
from airflow_dq_provider.engine.computing import rows_of
from airflow_dq_provider.engine.dataset import Dataset, Reading
from airflow_dq_provider.engine.judging import Evaluate, judge
from airflow_dq_provider.engine.measuring import Measurer
from airflow_dq_provider.engine.reporting import as_result
from airflow_dq_provider.model.errors import RuleError
from airflow_dq_provider.model.outcomes import TABLE_FAULTS
from airflow_dq_provider.model.result import Result, TableStats
from airflow_dq_provider.model.rule import MAX_NAME_LENGTH, Action, Rule, Stage
from airflow_dq_provider.model.run import Run


@dataclass(frozen=True)
class Prepared:
    rule: Rule  # With its parameters filled in.
    config: CheckConfig


class TableRun:
    def __init__(self, run: Run, dataset: Dataset, *, may_be_empty: bool) -> None:
        self.faults: list[Result] = []  # Of the table as a whole.
        self._run = run
        self._source = Measurer(dataset)
        self._may_be_empty = may_be_empty
        self._drops: list[Sql] = []
        self._is_new = True

    def check(self, rules: Sequence[Prepared]) -> list[Result]:
        """May be called again with the rules of later levels."""
        own = self._own_checks(min(each.rule.rule_level for each in rules)) if self._is_new else {}
        self._is_new = False
        outcomes = judge(self._source, _checks(rules, Stage.SOURCE) | {rule.rule_id: own[rule] for rule in own})
        faults = [as_result(self._run, rule, outcomes[rule.rule_id]) for rule in own]
        self.faults += [fault for fault in faults if not fault.success]
        for each in rules:
            outcome = outcomes.get(each.rule.rule_id)
            if each.rule.action is Action.DROP and isinstance(outcome, Outcome) and outcome.failing_rows:
                self._drops.append(outcome.failing_rows.flag if outcome.unexpected_count else FALSE)
        if later := _checks(rules, Stage.OUTPUT):
            outcomes |= judge(self._output(), later)
        return [as_result(self._run, each.rule, outcomes[each.rule.rule_id]) for each in rules]

    def stats(self) -> TableStats | None:
        count = self._source.values.get(ALL_ROWS)
        if count is None or isinstance(count, RuleError):
            return None
        return TableStats(
            run_id=self._run.run_id,
            table_name=self._source.dataset.table.name,
            input_count=count,
            reference_date=self._run.reference_date,
            execution_date=self._run.started_at,
        )

    def _own_checks(self, level: int) -> dict[Rule, Evaluate]:
        dataset = self._source.dataset
        name = dataset.table.name

        def rule(fault: str) -> Rule:
            rule_id = f"{name[: MAX_NAME_LENGTH - 10]}:{fault}"
            return Rule(rule_id=rule_id, rule_level=level, table_name=name, expectation_type=TABLE_FAULTS[fault])

        checks: dict[Rule, Evaluate] = {rule("malformed"): partial(integrity.records_parse, dataset)}
        if not self._may_be_empty:
            checks[rule("empty")] = integrity.has_rows
        return checks

    def _output(self) -> Measurer:
        """The rows that no drop rule failed."""
        dataset, dropped = self._source.dataset, any_of(*self._drops)
        if dropped is FALSE:
            return self._source
        kept = rows_of(dataset, untrue(dropped)).selectExpr(*map(quoted, dataset.frame.columns))
        reading = Reading(kept, as_written=dataset.reading.as_written)
        return Measurer(dataset.tables.register(dataset.table.name, reading))


def _checks(rules: Sequence[Prepared], stage: Stage) -> dict[str, Evaluate]:
    chosen: Mapping[str, CheckConfig] = {each.rule.rule_id: each.config for each in rules if each.rule.stage is stage}
    return {rule_id: partial(_evaluate, config) for rule_id, config in chosen.items()}


def _evaluate(config: CheckConfig, table: Table) -> Evaluation:
    return config.to_check().evaluate(table)
