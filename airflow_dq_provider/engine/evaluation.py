"""Checking a run's rules: level by level where levels wait for each other, and tables side by side."""

import logging
import time
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from airflow_dq_provider.checks.parameters import Parameters
from airflow_dq_provider.checks.registry import config_of
from airflow_dq_provider.engine.faults import blame
from airflow_dq_provider.engine.reporting import as_result
from airflow_dq_provider.engine.session import run_settings
from airflow_dq_provider.engine.table_run import Prepared, TableRun
from airflow_dq_provider.engine.tables import Tables
from airflow_dq_provider.engine.threads import side_by_side
from airflow_dq_provider.model.errors import DQError, RuleError
from airflow_dq_provider.model.levels import dependencies, waves
from airflow_dq_provider.model.outcomes import skipped_results
from airflow_dq_provider.model.result import Result
from airflow_dq_provider.model.rule import Rule, Stage
from airflow_dq_provider.model.rulebook import RuleBook
from airflow_dq_provider.model.run import Report, Run
from airflow_dq_provider.model.settings import Settings

progress_log = logging.getLogger("airflow_dq_provider.progress")


def evaluate(
    spark: SparkSession,
    run: Run,
    rules: RuleBook,
    settings: Settings,
    *,
    variables: Mapping[str, Any],
    frames: Mapping[str, DataFrame] | None = None,
) -> Report:
    """`frames` are tables that the caller already has."""
    try:
        with run_settings(spark, settings):
            tables = Tables(spark, settings, run.reference_date, frames or {})
            return _Evaluation(run, rules, tables, variables).report()
    except DQError:
        raise
    except Exception as error:
        blame(error)
        raise


class _Evaluation:
    def __init__(self, run: Run, book: RuleBook, tables: Tables, variables: Mapping[str, Any]) -> None:
        self._run = run
        self._book = book
        self._tables = tables
        self._table_runs: dict[str, TableRun] = {}
        self._results: dict[str, Result] = {}
        parameters = Parameters({"reference_date": run.reference_date, **variables}, run.started_at)
        self._prepared = {rule.rule_id: _prepare(rule, parameters) for rule in book}
        self._valid: dict[str, list[Prepared]] = defaultdict(list)
        for each in self._prepared.values():
            if isinstance(each, Prepared):
                self._valid[tables.key(each.rule.table_name)].append(each)
        for key, valid in self._valid.items():
            tables.keep_text_of(key, (name for each in valid if each.config.reads_text for name in each.rule.columns))

    def report(self) -> Report:
        waits_for, failed = dependencies(self._book), set[int]()
        for wave in waves(self._book):
            ready = []
            for level in wave:
                rules = [rule for rule in self._book if rule.rule_level == level]
                if blocking := sorted(waits_for[level] & failed):
                    message = f"not run, as level {blocking[0]} did not pass"
                    self._results |= {each.rule_id: each for each in skipped_results(self._run, rules, message)}
                    failed.add(level)
                else:
                    ready += rules
            self._check(ready)
            failed |= {rule.rule_level for rule in ready if self._fails(rule)}
        table_runs = [self._table_runs[key] for key in self._valid if key in self._table_runs]
        faults = [fault for table_run in table_runs for fault in table_run.faults]
        stats = [found for table_run in table_runs if (found := table_run.stats())]
        return Report.judged(self._run, [*(self._results[rule.rule_id] for rule in self._book), *faults], stats)

    def _fails(self, rule: Rule) -> bool:
        """A fault of its table fails the rule's level too."""
        table_run = self._table_runs.get(self._tables.key(rule.table_name))
        results = [self._results[rule.rule_id], *(table_run.faults if table_run else ())]
        return any(map(self._run.fail_on.is_broken_by, results))

    def _check(self, rules: list[Rule]) -> None:
        by_table: dict[str, list[Prepared]] = defaultdict(list)
        for rule in rules:
            if isinstance(prepared := self._prepared[rule.rule_id], Prepared):
                by_table[self._tables.key(rule.table_name)].append(prepared)
            else:
                self._results[rule.rule_id] = as_result(self._run, rule, prepared)
        for results in side_by_side(self._tables.spark, self._check_table, list(by_table.values())):
            self._results |= {result.rule_id: result for result in results}

    def _check_table(self, rules: list[Prepared]) -> list[Result]:
        name, start = rules[0].rule.table_name, time.perf_counter()
        try:
            results = self._table_run(name).check(rules)
        except RuleError as error:
            results = [as_result(self._run, each.rule, error) for each in rules]
        passed = sum(result.success is True for result in results)
        progress_log.info("%s: %d of %d rules passed (%.1f s)", name, passed, len(rules), time.perf_counter() - start)
        return results

    def _table_run(self, name: str) -> TableRun:
        key = self._tables.key(name)
        if key not in self._table_runs:
            is_decided = any(e.config.decides_emptiness and e.rule.stage is Stage.SOURCE for e in self._valid[key])
            may_be_empty = is_decided or self._book.options_of(name).allow_empty
            self._table_runs[key] = TableRun(self._run, self._tables.open(name), may_be_empty=may_be_empty)
        return self._table_runs[key]


def _prepare(rule: Rule, parameters: Parameters) -> Prepared | RuleError:
    try:
        filled = rule.model_copy(update={"kwargs": parameters.filled(rule.kwargs)})
        return Prepared(filled, config_of(filled))
    except RuleError as error:
        return error
