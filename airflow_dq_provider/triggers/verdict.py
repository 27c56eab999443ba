"""The query and the trigger with which DQVerdictSensor waits until a set of rules has passed or failed."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from airflow.triggers.base import BaseTrigger, TriggerEvent
from asgiref.sync import sync_to_async
from pydantic import BaseModel

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.hooks.bundles import is_in_a_bundle
from airflow_dq_provider.hooks.settings import TaskSettings, for_the_triggerer
from airflow_dq_provider.results.run import FailOn
from airflow_dq_provider.rules.monitors import needs_the_catalog, with_checked_tables
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.rules.selection import Selection
from airflow_dq_provider.settings.settings import SettingsDocument
from airflow_dq_provider.store.slices import gate_between, monitored_between

_POLLS_WITH_CACHED_RULES = 9


class VerdictQuery(BaseModel):
    """Describes what DQVerdictSensor waits for: results of the selected rules, dated between `start` and `end`.

    Airflow stores the query while the task is deferred, so the query says where to find the store and holds no secret.
    """

    config: Path | None
    # The settings that say where the store and the rules are. A deferred sensor passes them to its trigger in place of
    # the path `config`, because the triggerer's machine may not have that file.
    document: SettingsDocument | None = None
    dq_conn_id: str | None
    variables: dict[str, str]
    selection: Selection
    fail_on: FailOn
    start: datetime
    end: datetime
    wait_for_repair: bool

    def for_the_triggerer(self) -> Self:
        """A copy of the query that carries the settings it needs, because a triggerer may not have the settings file.

        If the file holds the store's password as plain text, the settings must not be saved in Airflow's database, so
        the query keeps only the file's path. In that case a file in a DAG bundle from git or the like is refused,
        because a triggerer cannot read such bundles.
        """
        if document := for_the_triggerer(self.config, self.dq_conn_id, self.variables):
            return self.model_copy(update={"config": None, "document": document})
        if self.config and is_in_a_bundle(self.config):
            raise UsageError(
                f"The triggerer cannot read {self.config}, which is in a DAG bundle, and is sent no password. "
                "Give the store as an Airflow connection, or write its password as ${conn.ID.password}."
            )
        return self

    def read_rules(self) -> RuleBook:
        return self._settings().read_rules(self.selection)

    def failed_rules(self, rules: RuleBook) -> list[str] | None:
        """The ids of the rules that failed, an empty list if every rule passed, or None if the sensor must wait.

        The sensor waits while a rule has no result and, with `wait_for_repair`, while a rule is failing.
        """
        store = self._settings().store
        if needs_the_catalog(rules):
            rules = with_checked_tables(rules, store.read(lambda db: monitored_between(db, self.start, self.end)))
        tables = {rule.table_name for rule in rules}
        gate = store.read(lambda db: gate_between(db, self.start, self.end, tables, self.variables, self.fail_on))
        rule_ids = [rule.rule_id for rule in rules]
        if failed := gate.failed(rule_ids):
            return None if self.wait_for_repair else failed
        return None if gate.unchecked(rule_ids) else []

    def _settings(self) -> TaskSettings:
        if self.document:
            return TaskSettings.of(self.document, self.dq_conn_id, self.variables)
        return TaskSettings.read(self.config, self.dq_conn_id, self.variables)


class DQVerdictTrigger(BaseTrigger):
    def __init__(self, query: str, poll_interval: float) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.query = query
        self.poll_interval = poll_interval

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.{type(self).__name__}", {"query": self.query, "poll_interval": self.poll_interval}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        polls = _polls(VerdictQuery.model_validate_json(self.query))
        poll = sync_to_async(polls.__next__, thread_sensitive=False)
        while (failed := await poll()) is None:
            await asyncio.sleep(self.poll_interval)
        yield TriggerEvent({"failed": failed})


def _polls(query: VerdictQuery) -> Iterator[list[str] | None]:
    """Yield one answer for each poll of the sensor: the ids of the failed rules, or None while it must wait.

    Reading the rules is most of a poll's cost, and a triggerer serves many sensors, so the rules are reused for several
    polls. Any answer that ends the wait is confirmed with freshly read rules.
    """
    while True:
        rules = query.read_rules()
        yield query.failed_rules(rules)
        for _ in range(_POLLS_WITH_CACHED_RULES):
            if query.failed_rules(rules) is not None:
                break
            yield None
