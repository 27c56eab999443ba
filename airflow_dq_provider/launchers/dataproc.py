"""Running the driver as a batch on Google's Dataproc Serverless."""

from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus

import requests
from airflow.providers.google.cloud.hooks.dataproc import DataprocHook
from airflow.providers.google.cloud.hooks.gcs import GCSHook
from airflow.providers.google.cloud.links.dataproc import DATAPROC_BATCH_LINK
from google.api_core.exceptions import AlreadyExists, GoogleAPICallError
from google.auth.exceptions import RefreshError, TransportError
from google.cloud.dataproc_v1 import Batch

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.hooks.connections import find_connection
from airflow_dq_provider.launchers.cloud import CloudService, Submission
from airflow_dq_provider.launchers.jobs import Job, JobState
from airflow_dq_provider.launchers.remote import CLUSTER_DEFAULTS

_REQUEST_SECONDS = 120


@dataclass(kw_only=True)
class Dataproc(CloudService):
    title = "Dataproc batch"
    staging_form = r"gs://[^/]+(/.*)?"
    staging_example = "gs://bucket/dq"

    conn_id: str
    impersonation_chain: str | list[str] | None
    project_id: str | None
    region: str

    def connect(self) -> DataprocHook:
        find_connection(self.conn_id)
        return DataprocHook(gcp_conn_id=self.conn_id, impersonation_chain=self.impersonation_chain)

    def upload(self, path: str, content: bytes) -> None:
        self._storage().upload(*_object_at(path), data=content)

    def delete(self, path: str) -> None:
        self._storage().delete(*_object_at(path))

    def submit(self, submission: Submission) -> Job:
        request = {
            "pyspark_batch": {"main_python_file_uri": submission.script},
            "runtime_config": {"properties": submission.spark_options},
        }
        try:
            batch = Batch(self.with_options(request, defaults={"runtime_config": {"properties": CLUSTER_DEFAULTS}}))
        except (TypeError, ValueError) as error:
            raise UsageError(f"batch does not fit Dataproc's Batch: {error}") from None
        place = self._place(f"dq-{submission.token}")
        # If the batch exists already, an earlier try of this request created it, and only the answer was lost.
        with suppress(AlreadyExists):
            self.hook.create_batch(**place, batch=batch, request_id=submission.token, timeout=_REQUEST_SECONDS)
        return Job(place["batch_id"], DATAPROC_BATCH_LINK.format(**place))

    def state(self, job: Job) -> JobState:
        batch = self._batch(job)
        name = batch.state.name
        is_over = name in ("SUCCEEDED", "FAILED", "CANCELLED")
        return JobState.of(name, batch.state_message, is_over=is_over, is_success=name == "SUCCEEDED")

    def stop(self, job: Job) -> None:
        # Dataproc has no call that cancels a batch. The long-running operation that created the batch is cancelled
        # instead.
        self.hook.get_operations_client(self.region).cancel_operation(self._batch(job).operation)

    def secret_source(self) -> str:
        name = self.secret if "/" in self.secret else f"projects/{self._project()}/secrets/{self.secret}"
        return f"google:{name}" if "/versions/" in name else f"google:{name}/versions/latest"

    def http_status(self, error: BaseException) -> int | None:
        if isinstance(error, GoogleAPICallError):
            return int(error.code) if error.code else None
        if isinstance(error, RefreshError):
            return HTTPStatus.SERVICE_UNAVAILABLE if error.retryable else HTTPStatus.UNAUTHORIZED
        is_unanswered = isinstance(error, TransportError | requests.ConnectionError | requests.Timeout)
        return HTTPStatus.SERVICE_UNAVAILABLE if is_unanswered else None

    def _batch(self, job: Job) -> Batch:
        return self.hook.get_batch(**self._place(job.id), timeout=_REQUEST_SECONDS)

    def _place(self, batch_id: str) -> dict[str, str]:
        return {"project_id": self._project(), "region": self.region, "batch_id": batch_id}

    def _project(self) -> str:
        if not (project := self.project_id or self.hook.project_id):
            raise UsageError(f"The connection {self.conn_id!r} names no project. Pass project_id.")
        return str(project)

    def _storage(self) -> GCSHook:
        return GCSHook(gcp_conn_id=self.hook.gcp_conn_id, impersonation_chain=self.impersonation_chain)


def _object_at(path: str) -> list[str]:
    return path.removeprefix("gs://").split("/", 1)
