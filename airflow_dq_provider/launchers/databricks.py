"""Running the driver as a one-time job run on Databricks."""

from base64 import b64encode
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any

import requests
from airflow.providers.databricks.hooks.databricks import DatabricksHook

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.hooks.connections import find_connection
from airflow_dq_provider.launchers.cloud import CloudService, Submission
from airflow_dq_provider.launchers.jobs import Job, JobState


@dataclass(kw_only=True)
class Databricks(CloudService):
    title = "Databricks job run"
    staging_form = r"/Workspace/.+"
    staging_example = "/Workspace/dq"
    lasting_path = rf"{CloudService.lasting_path}|dbfs:/|/Volumes/|/mnt/"

    conn_id: str
    new_cluster: dict[str, Any] | None = field(default=None, repr=False)
    existing_cluster_id: str | None
    environment_version: str
    # The user's extra packages to install. A package's URL may hold a password, so the field has `repr=False`, which
    # keeps `DQJobTrigger` from saving it in Airflow's database when the task defers.
    requirements: list[str] = field(default_factory=list, repr=False)

    def connect(self) -> DatabricksHook:
        find_connection(self.conn_id)
        return DatabricksHook(self.conn_id, retry_limit=1, caller="airflow-dq-provider")

    def upload(self, path: str, content: bytes) -> None:
        self._workspace("mkdirs", path=path.rpartition("/")[0])
        self._workspace("import", path=path, content=b64encode(content).decode(), format="AUTO", overwrite=True)

    def delete(self, path: str) -> None:
        self._workspace("delete", path=path)

    def submit(self, submission: Submission) -> Job:
        task: dict[str, Any] = {"task_key": "dq", "spark_python_task": {"python_file": submission.script}}
        run = {"run_name": submission.name, "idempotency_token": submission.token, "tasks": [task]}
        packages = [*submission.requirements, *self.requirements]
        if self.new_cluster:
            spark_conf = {**submission.spark_options, **self.new_cluster.get("spark_conf", {})}
            task["new_cluster"] = {**self.new_cluster, "spark_conf": spark_conf}
        elif self.existing_cluster_id:
            task["existing_cluster_id"] = self.existing_cluster_id
        if self.new_cluster or self.existing_cluster_id:
            task["libraries"] = [{"pypi": {"package": package}} for package in packages]
        else:
            task["environment_key"] = "dq"
            spec = {"environment_version": self.environment_version, "dependencies": packages}
            run["environments"] = [{"environment_key": "dq", "spec": spec}]
        run_id = self.hook.submit_run(self.with_options(run))
        return Job(str(run_id), self.hook.get_run_page_url(run_id))

    def state(self, job: Job) -> JobState:
        state = self.hook.get_run_state(int(job.id))
        name = state.result_state or state.life_cycle_state
        return JobState.of(name, state.state_message, is_over=state.is_terminal, is_success=state.is_successful)

    def stop(self, job: Job) -> None:
        self.hook.cancel_run(int(job.id))

    def secret_source(self) -> str:
        scope, _, key = self.secret.partition("/")
        if not (scope and key):
            raise UsageError("Write secret as SCOPE/KEY, the names of a secret scope and of a secret in it.")
        return f"databricks:{self.secret}"

    def http_status(self, error: BaseException) -> int | None:
        if isinstance(error, requests.HTTPError) and error.response is not None:
            is_busy = "COULD_NOT_ACQUIRE_LOCK" in error.response.text
            return HTTPStatus.TOO_MANY_REQUESTS if is_busy else error.response.status_code
        is_unanswered = isinstance(error, requests.ConnectionError | requests.Timeout)
        return HTTPStatus.SERVICE_UNAVAILABLE if is_unanswered else None

    def _workspace(self, action: str, **body: Any) -> None:
        # Airflow's Databricks hook has no public method for workspace files, so its private request method is used.
        self.hook._do_api_call(("POST", f"2.0/workspace/{action}"), body)
