"""Waiting for the verdict on a set of rules."""

import asyncio
from collections.abc import AsyncIterator
from datetime import datetime
from pathlib import Path
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent
from asgiref.sync import sync_to_async
from pydantic import BaseModel

from airflow_dq_provider.hooks.settings import TaskSettings
from airflow_dq_provider.model.gate import Gate
from airflow_dq_provider.model.run import FailOn
from airflow_dq_provider.model.selection import Selection


class VerdictQuery(BaseModel):
    """Airflow stores this while a task is deferred, so it says where to find the store, and holds no secret."""

    config: Path | None
    dq_conn_id: str | None
    variables: dict[str, str]
    selection: Selection
    fail_on: FailOn
    start: datetime
    end: datetime
    wait_for_repair: bool

    def failed_rules(self) -> list[str] | None:
        """Empty if every rule passed, and None while there is no verdict."""
        settings = TaskSettings.read(self.config, self.dq_conn_id, self.variables)
        rules = settings.read_rules(self.selection)
        tables = {rule.table_name for rule in rules}
        gate = Gate(settings.store.reports_between(self.start, self.end, tables), self.fail_on)
        rule_ids = [rule.rule_id for rule in rules]
        if failed := gate.failed(rule_ids):
            return None if self.wait_for_repair else failed
        return None if gate.unchecked(rule_ids) else []


class DQVerdictTrigger(BaseTrigger):
    def __init__(self, query: str, poll_interval: float) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.query = query
        self.poll_interval = poll_interval

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.{type(self).__name__}", {"query": self.query, "poll_interval": self.poll_interval}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        ask = sync_to_async(VerdictQuery.model_validate_json(self.query).failed_rules, thread_sensitive=False)
        while (failed := await ask()) is None:
            await asyncio.sleep(self.poll_interval)
        yield TriggerEvent({"failed": failed})
