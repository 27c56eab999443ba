"""Running rules on a row count that is already known, with all of a run's code but the scan."""

from collections.abc import Iterable, Mapping
from typing import Any

from airflow_dq_provider.checks.base import Outcome
from airflow_dq_provider.checks.table import Table
from airflow_dq_provider.engine.judging import advance, started
from airflow_dq_provider.engine.preparing import Prepared, prepare
from airflow_dq_provider.engine.reporting import as_result
from airflow_dq_provider.engine.tables import Tables
from airflow_dq_provider.model.errors import RuleError
from airflow_dq_provider.model.result import Result
from airflow_dq_provider.model.rulebook import RuleBook
from airflow_dq_provider.model.run import Run
from airflow_dq_provider.model.settings import Settings
from airflow_dq_provider.store import Store
from airflow_dq_provider.store.history import StoredHistory

_UNUSED: Any = None


def prepared(store: Store, run: Run, book: RuleBook, settings: Settings) -> dict[str, Prepared | RuleError]:
    return prepare(run, book, Tables(_UNUSED, settings, run.reference_date, {}), {}, StoredHistory(store))


def judged(
    store: Store, run: Run, rules: Iterable[Mapping[str, Any]], count: float, time_zone: str = "UTC"
) -> list[Result]:
    book, settings = RuleBook(rules), Settings(time_zone=time_zone)
    table = Table("", _UNUSED, settings, run.reference_date, _UNUSED, _UNUSED)

    def outcome(each: Prepared | RuleError) -> Outcome | RuleError:
        if isinstance(each, RuleError):
            return each
        evaluation = started(each.evaluate, table)
        advance(evaluation, None)
        found = advance(evaluation, [count])
        assert isinstance(found, Outcome | RuleError)
        return found

    checks = prepared(store, run, book, settings)
    return [as_result(run, rule, outcome(checks[rule.rule_id])) for rule in book]
