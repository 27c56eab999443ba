"""Judge trend rules on a given row count, without Spark. Only the scan is skipped; the rest is a real run's code."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from airflow_dq_provider.checks.base import Outcome
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.checking.preparation import Prepared, prepare
from airflow_dq_provider.engine.checking.rounds import advance, started
from airflow_dq_provider.engine.checking.table_run import as_result
from airflow_dq_provider.engine.reading.tables import Tables
from airflow_dq_provider.results.result import Result
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.rules.partitions import Partition
from airflow_dq_provider.rules.rule import Rule, TableOptions
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.settings.settings import Settings
from airflow_dq_provider.store import Store
from airflow_dq_provider.store.history import StoredHistory

_UNUSED: Any = None


def prepared(store: Store, run: Run, book: RuleBook, settings: Settings) -> dict[str, Prepared | RuleError]:
    tables = Tables(_UNUSED, settings, run.reference_date, {}, partial(_partition, run, book, settings))
    return prepare(run, book, tables, {}, StoredHistory(store))


def _partition(run: Run, book: RuleBook, settings: Settings, table_name: str) -> Partition | None:
    return Partition.of(book.options_of(table_name), run.reference_date, settings.time_zone)


def judged(
    store: Store,
    run: Run,
    rules: Iterable[Mapping[str, Any]],
    count: float,
    time_zone: str = "UTC",
    tables: Sequence[TableOptions] = (),
) -> list[Result]:
    book, settings = RuleBook(rules, tables=tables), Settings(time_zone=time_zone)
    table = Table("", _UNUSED, settings, run.reference_date, _UNUSED, _UNUSED)

    def outcome(each: Prepared | RuleError) -> Outcome | RuleError:
        if isinstance(each, RuleError):
            return each
        evaluation = started(each.evaluate, table)
        asked = advance(evaluation, None)
        assert isinstance(asked, Sequence)
        found = advance(evaluation, [count] * len(asked))
        assert isinstance(found, Outcome | RuleError)
        return found

    def result(rule: Rule) -> Result:
        partition = _partition(run, book, settings, rule.table_name)
        found = as_result(run, rule, outcome(checks[rule.rule_id]))
        return found.model_copy(update={"partition_value": partition and partition.value})

    checks = prepared(store, run, book, settings)
    return list(map(result, book))
