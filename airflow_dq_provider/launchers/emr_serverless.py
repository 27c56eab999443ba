"""Running the driver as a job run of an application on Amazon EMR Serverless."""

from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from airflow.providers.amazon.aws.hooks.emr import EmrServerlessHook
from airflow.providers.amazon.aws.hooks.s3 import S3Hook
from airflow.providers.amazon.aws.links.base_aws import BaseAwsLink
from botocore import exceptions

from airflow_dq_provider.hooks.connections import find_connection
from airflow_dq_provider.launchers.cloud import CloudService, Submission
from airflow_dq_provider.launchers.jobs import Job, JobState
from airflow_dq_provider.launchers.remote import CLUSTER_DEFAULTS

# AWS reports these temporary errors with the HTTP status 400, which normally means a mistake in the request and is not
# retried. Each error code is mapped to the status that other services use for it, so that the request is retried.
_STATUS_BY_CODE = {
    "ExpiredToken": HTTPStatus.UNAUTHORIZED,
    "RequestTimeout": HTTPStatus.REQUEST_TIMEOUT,
    "Throttling": HTTPStatus.TOO_MANY_REQUESTS,
    "ThrottlingException": HTTPStatus.TOO_MANY_REQUESTS,
}


@dataclass(kw_only=True)
class EmrServerless(CloudService):
    title = "EMR Serverless job run"
    staging_form = r"s3://[^/]+(/[^?#]*)?"
    staging_example = "s3://bucket/dq"

    conn_id: str | None
    region_name: str | None
    application_id: str
    execution_role_arn: str

    def connect(self) -> EmrServerlessHook:
        # The connection is looked up first so that a missing one raises. Airflow's AWS hook would otherwise go on with
        # the worker's own credentials.
        if self.conn_id not in (None, EmrServerlessHook.default_conn_name):
            find_connection(str(self.conn_id))
        return EmrServerlessHook(aws_conn_id=self.conn_id, region_name=self.region_name)

    def upload(self, path: str, content: bytes) -> None:
        self._s3().put_object(**_object_at(path), Body=content)

    def delete(self, path: str) -> None:
        self._s3().delete_object(**_object_at(path))

    def submit(self, submission: Submission) -> Job:
        request = self.with_options(
            {
                "applicationId": self.application_id,
                "executionRoleArn": self.execution_role_arn,
                "name": submission.name,
                "clientToken": submission.token,
                "jobDriver": {"sparkSubmit": {"entryPoint": submission.script}},
                "configurationOverrides": {"applicationConfiguration": []},
            }
        )
        # EMR takes Spark's options in a list entry with the classification `spark-defaults`. If the user's
        # `run_options` have such an entry, it is extended, so that the request never holds two that disagree.
        overrides = request["configurationOverrides"]
        entries = {entry.get("classification"): entry for entry in overrides["applicationConfiguration"]}
        given = entries.get("spark-defaults", {"classification": "spark-defaults"})
        properties = CLUSTER_DEFAULTS | given.get("properties", {}) | submission.spark_options
        entries["spark-defaults"] = {**given, "properties": properties}
        overrides["applicationConfiguration"] = [*entries.values()]
        job_run_id = self.hook.conn.start_job_run(**request)["jobRunId"]
        domain, region = BaseAwsLink.get_aws_domain(self.hook.conn_partition), self.hook.conn_region_name
        page = f"#/serverless/applications/{self.application_id}/job-runs/{job_run_id}"
        return Job(job_run_id, f"https://console.{domain}/emr/home?region={region}{page}" if domain else "")

    def state(self, job: Job) -> JobState:
        run = self.hook.conn.get_job_run(applicationId=self.application_id, jobRunId=job.id)["jobRun"]
        # The states of a finished job are listed here. The AWS hook's own list of unfinished states lacks QUEUED, so
        # relying on it would take a queued job for a finished one.
        name, is_over = run["state"], run["state"] in ("SUCCESS", "FAILED", "CANCELLED")
        return JobState.of(name, run.get("stateDetails", ""), is_over=is_over, is_success=name == "SUCCESS")

    def stop(self, job: Job) -> None:
        self.hook.conn.cancel_job_run(applicationId=self.application_id, jobRunId=job.id)

    def secret_source(self) -> str:
        region = self.secret.split(":")[3] if self.secret.count(":") > 3 else self.hook.conn_region_name
        return f"aws:{region}:{self.secret}"

    def http_status(self, error: BaseException) -> int | None:
        if isinstance(error, exceptions.ClientError):
            code, status = error.response["Error"].get("Code"), error.response["ResponseMetadata"]["HTTPStatusCode"]
            return int(_STATUS_BY_CODE.get(code, status))
        if isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError):
            return HTTPStatus.SERVICE_UNAVAILABLE
        is_mistake = isinstance(error, exceptions.ParamValidationError | exceptions.NoRegionError)
        return HTTPStatus.BAD_REQUEST if is_mistake else None

    def _s3(self) -> Any:
        return S3Hook(aws_conn_id=self.hook.aws_conn_id, region_name=self.region_name).get_conn()


def _object_at(path: str) -> dict[str, str]:
    return dict(zip(("Bucket", "Key"), S3Hook.parse_s3_url(path), strict=True))
