"""Running the driver as a job on Cloudera Data Engineering.

A CDE job cannot be handed a file, so the driver reads the rules from the store.
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.hooks.cde import DQCdeHook
from airflow_dq_provider.hooks.settings import TaskSettings
from airflow_dq_provider.launchers.jobs import Job, JobService, JobState
from airflow_dq_provider.runner.request import Request

_CREDENTIALS_FOLDER = "/etc/dex/secrets"


@dataclass(kw_only=True)
class Cde(JobService):
    title = "CDE job run"

    conn_id: str
    job_name: str
    job_config: str
    workload_credential: str | None
    spark_overrides: Mapping[str, Any] = field(default_factory=dict, repr=False)
    # Whether the Airflow task was given the argument `hold_back`, which says whether a failed rule level makes later
    # levels skip all tables or only the failed ones. If so, the argument overrides the CDE job's own settings file.
    overrides_hold_back: bool

    @cached_property
    def hook(self) -> DQCdeHook:
        return DQCdeHook(self.conn_id)

    def start(self, request: Request, settings: TaskSettings) -> Job:
        if request.written is not None:
            raise UsageError("A CDE job cannot be sent an unsaved rule. Use another operator in the ad hoc DAG.")
        run = request.run
        overrides = {**self.spark_overrides, "args": self._arguments(request, settings)}
        # CDE starts only one job run for each request id. The id includes the map index, or else mapped tasks that
        # start in the same second would count as one request.
        request_id = (run.dag_id, run.dag_run_id, f"{run.task_id}.{run.map_index}", run.try_number, int(time.time()))
        return Job(str(self.hook.submit(self.job_name, overrides, "#".join(map(str, request_id)))))

    def poll(self, job: Job) -> JobState:
        status = self.hook.status(int(job.id))
        is_over = status not in ("starting", "running")
        return JobState.of(
            status, f"See `cde run logs --id {job.id}`.", is_over=is_over, is_success=status == "succeeded"
        )

    def cancel(self, job: Job) -> None:
        self.hook.kill(int(job.id))

    def how_to_stop(self, job: Job) -> str:
        return f"Stop it with `cde run kill --id {job.id}`."

    def _arguments(self, request: Request, settings: TaskSettings) -> list[str]:
        run, selection = request.run, request.selection
        options: dict[str, Sequence[object]] = {
            "--rule-level": selection.levels,
            "--only-table": selection.tables,
            "--rule-id": selection.rule_ids,
            "--tag": selection.tags,
            "--owner": selection.owners,
            "--held-back": list(request.held_back),
            "--hold-back": [settings.own.hold_back] if self.overrides_hold_back else [],
            "--later-level": list(request.later_levels),
            "--var": [f"{name}={value}" for name, value in request.variables.items()],
            "--config": [self.job_config],
            "--secrets": [f"{_CREDENTIALS_FOLDER}/{self.workload_credential}"] if self.workload_credential else [],
            "--run-id": [run.run_id],
            "--attempt": [run.attempt],
        }
        arguments = [part for option, values in options.items() for value in values for part in (option, str(value))]
        return [*arguments, "--sequential"] if request.sequential else arguments
