"""Checking rule levels with a job on Databricks, EMR Serverless or Dataproc Serverless.

A vendor's provider is imported only when its task runs, because the import takes seconds, and DAGs are parsed often.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.launchers.jobs import JobService
from airflow_dq_provider.operators.job import DQJobOperator


class DQCloudOperator(DQJobOperator):
    """The base of the Databricks, EMR Serverless and Dataproc operators, which upload a script and run it as a job."""

    template_fields: Sequence[str] = (*DQJobOperator.template_fields, "service_fields")

    def __init__(self, *, staging: str, secret: str, conf: Mapping[str, Any] | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        # The arguments from which `service()` builds the cloud's `CloudService`. Each subclass adds the arguments of
        # its own cloud.
        self.service_fields: dict[str, Any] = {"staging": staging, "secret": secret, "conf": conf or {}}


class DQDatabricksOperator(DQCloudOperator):
    """Checks the selected rules in a Databricks job run: on serverless compute, unless a cluster is given."""

    def __init__(
        self,
        *,
        databricks_conn_id: str = "databricks_default",
        new_cluster: Mapping[str, Any] | None = None,
        existing_cluster_id: str | None = None,
        environment_version: str = "4",
        requirements: Sequence[str] = (),
        run_options: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if new_cluster and existing_cluster_id:
            raise ValueError("Give new_cluster or existing_cluster_id, not both.")
        self.service_fields |= {
            "conn_id": databricks_conn_id,
            "new_cluster": new_cluster,
            "existing_cluster_id": existing_cluster_id,
            "environment_version": str(environment_version),
            "requirements": [requirements] if isinstance(requirements, str) else list(requirements),
            "options": run_options or {},
        }

    def service(self) -> JobService:
        with _needing("databricks"):
            from airflow_dq_provider.launchers.databricks import Databricks
        return Databricks(**self.service_fields)


class DQEmrServerlessOperator(DQCloudOperator):
    """Checks the selected rules in a job run of an EMR Serverless application."""

    def __init__(
        self,
        *,
        application_id: str,
        execution_role_arn: str,
        aws_conn_id: str | None = "aws_default",
        region_name: str | None = None,
        run_options: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.service_fields |= {
            "application_id": application_id,
            "execution_role_arn": execution_role_arn,
            "conn_id": aws_conn_id,
            "region_name": region_name,
            "options": run_options or {},
        }

    def service(self) -> JobService:
        with _needing("amazon"):
            from airflow_dq_provider.launchers.emr_serverless import EmrServerless
        return EmrServerless(**self.service_fields)


class DQDataprocOperator(DQCloudOperator):
    """Checks the selected rules in a batch on Dataproc Serverless."""

    def __init__(
        self,
        *,
        region: str,
        project_id: str | None = None,
        gcp_conn_id: str = "google_cloud_default",
        impersonation_chain: str | list[str] | None = None,
        batch: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.service_fields |= {
            "region": region,
            "project_id": project_id,
            "conn_id": gcp_conn_id,
            "impersonation_chain": impersonation_chain,
            "options": batch or {},
        }

    def service(self) -> JobService:
        with _needing("google"):
            from airflow_dq_provider.launchers.dataproc import Dataproc
        return Dataproc(**self.service_fields)


@contextmanager
def _needing(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise UsageError(f"{error}. Install airflow-dq-provider[{extra}] on the workers and the triggerer.") from None
