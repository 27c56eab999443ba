"""The base of the operators that run Spark as a job of a service, such as Cloudera's CDE or Databricks."""

from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator, BaseOperatorLink, Context

from airflow_dq_provider.common.errors import DQError, SparkError
from airflow_dq_provider.hooks.settings import TaskSettings
from airflow_dq_provider.launchers.jobs import Job, JobLauncher, JobService, JobState, Phase
from airflow_dq_provider.operators.base import alerting, deferrable_by_default, task_work
from airflow_dq_provider.operators.check import DQCheckOperator
from airflow_dq_provider.results.run import Report, Run, RunStatus
from airflow_dq_provider.triggers.job import DQJobTrigger

if TYPE_CHECKING:
    from airflow.sdk.types import TaskInstanceKey

_STARTED_JOB = "dq_job"


class DQJobLink(BaseOperatorLink):
    """The button that opens the task's job in the service's console."""

    name = "Spark job"

    def get_link(self, operator: BaseOperator, *, ti_key: "TaskInstanceKey") -> str:
        return operator.job.url if isinstance(operator, DQJobOperator) and operator.job else ""


class DQJobOperator(DQCheckOperator):
    """Starts a job, waits for it here or in the triggerer, and cancels it if the task is stopped.

    A subclass says which service runs the job.
    """

    operator_extra_links: tuple[Any, ...] = (*DQCheckOperator.operator_extra_links, DQJobLink())

    def __init__(self, *, poll_interval: float = 10, deferrable: bool | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.poll_interval = poll_interval
        self.deferrable = deferrable_by_default() if deferrable is None else deferrable
        self.job: Job | None = None

    def service(self) -> JobService:
        """Build the `JobService` that starts and watches the job, from the task's rendered arguments."""
        raise NotImplementedError

    def launcher(self, context: Context, settings: TaskSettings) -> JobLauncher:
        def note_job(job: Job, run: Run) -> None:
            self.job = job
            context["ti"].xcom_push(key=_STARTED_JOB, value={"job": asdict(job), "run": run.model_dump_json()})
            # The job's URL is saved in XCom at once, so that the task's "Spark job" button works while the job runs.
            # Airflow itself would save the URL only when the task ends.
            if job.url:
                context["ti"].xcom_push(key=DQJobLink().xcom_key, value=job.url)

        return JobLauncher(self.service(), settings, None if self.deferrable else self.poll_interval, note_job)

    def conclude(self, context: Context, settings: TaskSettings, report: Report) -> dict[str, Any]:
        if report.status is RunStatus.RUNNING:
            assert self.job
            try:
                settings.store.beat(report.run, is_handed_over=True)
            except BaseException:
                # Cancel the job, because the task is being stopped after the job started but before the triggerer took
                # over the wait. Nothing else would cancel the job at this moment.
                self.service().release(self.job, is_running=True)
                raise
            trigger = DQJobTrigger.of(self.service(), self.job, self.poll_interval)
            self.defer(trigger=trigger, method_name="execute_complete", timeout=self.execution_timeout)
        return super().conclude(context, settings, report)

    def execute_complete(self, context: Context, event: dict[str, str]) -> dict[str, Any]:
        job, run = self._deferred_job(context)
        ended = JobState(Phase(event["phase"]), event["name"], event["detail"])
        with task_work(context), alerting(self, context, self.run_name):
            service = self.service()
            service.release(job, is_running=False)
            settings = self.settings()
            try:
                report = service.report(job, ended, settings.store, run)
            except SparkError as error:
                settings.store.record_crash(run, str(error))
                raise
            return self.conclude(context, settings, report)

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any] | None, context: Context) -> Any:
        """Resume a deferred task, first stopping its job if the wait timed out or the trigger failed.

        In those cases Airflow resumes with a method other than `execute_complete`, and would leave the job running.
        """
        if next_method != "execute_complete":
            job, run = self._deferred_job(context)
            service = self.service()
            service.release(job, is_running=True)
            cause = f"The wait for {service.title} {job.id} timed out or failed."
            with suppress(DQError):
                self.settings().store.record_crash(run, cause)
            with suppress(SparkError), alerting(self, context, self.run_name):
                raise SparkError(cause)
        return super().resume_execution(next_method, next_kwargs, context)

    def _deferred_job(self, context: Context) -> tuple[Job, Run]:
        ti = context["ti"]
        started = ti.xcom_pull(task_ids=ti.task_id, key=_STARTED_JOB, map_indexes=ti.map_index)
        self.job = Job(**started["job"])
        return self.job, Run.model_validate_json(started["run"])
