"""Waiting for a CDE job run."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent
from asgiref.sync import sync_to_async

from airflow_dq_provider.hooks.cde import UNFINISHED, DQCdeHook


class DQCdeTrigger(BaseTrigger):
    def __init__(self, cde_conn_id: str, job_run_id: int, poll_interval: float) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.cde_conn_id = cde_conn_id
        self.job_run_id = job_run_id
        self.poll_interval = poll_interval

    def serialize(self) -> tuple[str, dict[str, Any]]:
        arguments = {name: getattr(self, name) for name in ("cde_conn_id", "job_run_id", "poll_interval")}
        return f"{__name__}.{type(self).__name__}", arguments

    async def run(self) -> AsyncIterator[TriggerEvent]:
        ask = sync_to_async(DQCdeHook(self.cde_conn_id).status, thread_sensitive=False)
        while (status := await ask(self.job_run_id)) in UNFINISHED:
            await asyncio.sleep(self.poll_interval)
        yield TriggerEvent({"status": status})

    async def on_kill(self) -> None:
        await sync_to_async(DQCdeHook(self.cde_conn_id).kill, thread_sensitive=False)(self.job_run_id)
