"""The trigger with which a deferred task waits for a Spark job on a service such as CDE or Databricks."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import asdict, fields
from functools import cached_property
from pkgutil import resolve_name
from typing import Any, Self

from airflow.triggers.base import BaseTrigger, TriggerEvent
from asgiref.sync import sync_to_async

from airflow_dq_provider.launchers.jobs import Job, JobService, Phase


class DQJobTrigger(BaseTrigger):
    """Polls a service's Spark job until it ends, and then fires with the job's final state.

    All of its work is done in threads, because importing a vendor's library or calling its hook would block the
    triggerer's other triggers.
    """

    def __init__(self, service_class: str, fields: dict[str, Any], job: dict[str, str], poll_interval: float) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.service_class = service_class
        self.fields = fields
        self.job = job
        self.poll_interval = poll_interval

    @classmethod
    def of(cls, service: JobService, job: Job, poll_interval: float) -> Self:
        kind = type(service)
        saved = {each.name: getattr(service, each.name) for each in fields(service) if each.repr}
        return cls(f"{kind.__module__}:{kind.__qualname__}", saved, asdict(job), poll_interval)

    def serialize(self) -> tuple[str, dict[str, Any]]:
        arguments = {name: getattr(self, name) for name in ("service_class", "fields", "job", "poll_interval")}
        return f"{__name__}.{type(self).__name__}", arguments

    async def run(self) -> AsyncIterator[TriggerEvent]:
        poll = sync_to_async(lambda: self._service.poll(Job(**self.job)), thread_sensitive=False)
        while (state := await poll()).phase is Phase.UNFINISHED:
            await asyncio.sleep(self.poll_interval)
        yield TriggerEvent({"phase": state.phase.value, "name": state.name, "detail": state.detail})

    async def on_kill(self) -> None:
        await sync_to_async(lambda: self._service.release(Job(**self.job), is_running=True), thread_sensitive=False)()

    @cached_property
    def _service(self) -> JobService:
        service: JobService = resolve_name(self.service_class)(**self.fields)
        return service
