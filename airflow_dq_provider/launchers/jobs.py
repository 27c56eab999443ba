"""Running the Spark driver as a job of a service, such as Cloudera Data Engineering (CDE) or Databricks."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import ClassVar

from airflow_dq_provider.common.background import waited_for
from airflow_dq_provider.common.errors import SparkError
from airflow_dq_provider.hooks.settings import TaskSettings
from airflow_dq_provider.launchers.remote import naming_the_drivers_error, stored_report
from airflow_dq_provider.results.run import Report, Run
from airflow_dq_provider.runner.request import Request
from airflow_dq_provider.store import Store

LAST_REQUEST_SECONDS = 10

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    id: str
    url: str = ""  # The job's page in the service's console.
    script: str = ""  # The file that was uploaded for this job, if any.


class Phase(StrEnum):
    UNFINISHED = "unfinished"
    SUCCEEDED = "succeeded"
    FAILED = "failed"


@dataclass(frozen=True)
class JobState:
    phase: Phase
    name: str  # The service's own word for the state, such as "QUEUED".
    detail: str = ""

    @classmethod
    def of(cls, name: str, detail: str = "", *, is_over: bool, is_success: bool) -> "JobState":
        phase = Phase.UNFINISHED if not is_over else Phase.SUCCEEDED if is_success else Phase.FAILED
        return cls(phase, name, detail)


@dataclass(kw_only=True)
class JobService(ABC):
    """A service that runs Spark jobs.

    A subclass must be a dataclass whose fields are plain JSON values, because a deferred task saves the fields in
    Airflow's database, and the triggerer rebuilds the service from them. Fields with `repr=False` are not saved. So a
    field that may hold a secret needs `repr=False` and a default, and only `start` may use it.
    """

    title: ClassVar[str]  # What the service calls a job, as in "Dataproc batch".

    @abstractmethod
    def start(self, request: Request, settings: TaskSettings) -> Job:
        """Start a job that runs the Spark driver for `request`, whose run is already recorded in the store."""

    @abstractmethod
    def poll(self, job: Job) -> JobState:
        """Ask the service for the job's state, retrying if the service throttles requests or is briefly down."""

    @abstractmethod
    def cancel(self, job: Job) -> None:
        """Ask the service to stop the job."""

    def clean_up(self, job: Job) -> None:  # noqa: B027 (A service that uploads nothing has nothing to delete.)
        """Delete what was uploaded for the job."""

    def how_to_stop(self, job: Job) -> str:
        return f"Stop it at {job.url}" if job.url else "Stop it by hand."

    def release(self, job: Job, *, is_running: bool) -> None:
        """Cancel the job if it is running, and delete its files. A failure is only logged, as the task is ending."""
        if is_running:
            _log.warning("Stopping %s %s.", self.title, job.id)
            try_briefly(lambda: self.cancel(job), f"{self.title} {job.id} may still run. {self.how_to_stop(job)}")
        try_briefly(lambda: self.clean_up(job), f"{job.script} may be left behind. Delete it.")

    def report(self, job: Job, ended: JobState, store: Store, run: Run) -> Report:
        """Read the run's report from the store, once its job has ended.

        Raises if the job failed, or if it stored no results although the service calls it a success.
        """
        with naming_the_drivers_error(store, run):
            if ended.phase is not Phase.SUCCEEDED:
                parts = f"{self.title} {job.id} ended as {ended.name!r}.", ended.detail, job.url and f"See {job.url}"
                raise SparkError(" ".join(filter(None, parts)))
        return stored_report(store, run)


def try_briefly(request: Callable[[], None], advice: str) -> None:
    """Make a clean-up request, such as cancelling a job, without holding up an Airflow task that is ending.

    If the request fails or takes more than `LAST_REQUEST_SECONDS`, the cause and `advice` are logged, and nothing is
    raised.
    """
    outcome = waited_for(request, LAST_REQUEST_SECONDS)
    if not outcome.done():
        _log.error("There was no answer in %d seconds. %s", LAST_REQUEST_SECONDS, advice)
    elif error := outcome.exception():
        _log.error("%s\n%s", error, advice)


@dataclass
class JobLauncher:
    """Starts the driver as a job of `service`, and waits for it."""

    service: JobService
    settings: TaskSettings
    # Seconds between polls of the job's state. None is for a task that defers: `launch` then returns a `running` report
    # as soon as the job has started.
    poll_interval: float | None
    on_start: Callable[[Job, Run], None]
    _unfinished: Job | None = None
    _is_stopped: bool = False

    def launch(self, request: Request) -> Report:
        self.settings.store_settings.require_server()
        job = self._unfinished = self.service.start(request, self.settings)
        try:
            _log.info("Started %s %s. %s", self.service.title, job.id, job.url)
            self.on_start(job, request.run)
            if self._is_stopped:
                raise SparkError(f"The task was stopped while it started {self.service.title} {job.id}.")
            if self.poll_interval is None:
                return Report(request.run)
            state = self._wait_for(job, self.poll_interval)
        except BaseException:
            self.stop()
            raise
        self._release(is_running=False)
        return self.service.report(job, state, self.settings.store, request.run)

    def stop(self) -> None:
        self._is_stopped = True
        self._release(is_running=True)

    def _wait_for(self, job: Job, poll_interval: float) -> JobState:
        logged = None
        while (state := self.service.poll(job)).phase is Phase.UNFINISHED:
            if state.name != logged:
                _log.info("%s %s is %s.", self.service.title, job.id, logged := state.name)
            time.sleep(poll_interval)
        return state

    def _release(self, *, is_running: bool) -> None:
        job, self._unfinished = self._unfinished, None
        if job:
            self.service.release(job, is_running=is_running)
