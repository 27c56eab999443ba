"""Checking rule levels with a job on Cloudera Data Engineering."""

from collections.abc import Mapping, Sequence
from typing import Any

from airflow_dq_provider.hooks.cde import DEFAULT_CDE_CONNECTION
from airflow_dq_provider.launchers.cde import Cde
from airflow_dq_provider.operators.check import DQCheckOperator
from airflow_dq_provider.operators.job import DQJobOperator


class DQCdeOperator(DQJobOperator):
    """Checks the selected rules with an existing CDE job.

    No file can be handed to a CDE job, so the job's driver reads the rules from the store, and its settings from
    `job_config`.
    """

    # Leave out the "Spark job" button that the other job operators have, because CDE's API gives no URL of a job run's
    # page.
    operator_extra_links = DQCheckOperator.operator_extra_links
    template_fields: Sequence[str] = (*DQJobOperator.template_fields, "job_name", "cde_conn_id", "spark_overrides")

    def __init__(
        self,
        *,
        job_name: str,
        cde_conn_id: str = DEFAULT_CDE_CONNECTION,
        job_config: str = "/app/mount/dq.yaml",
        workload_credential: str | None = None,
        spark_overrides: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if "args" in (spark_overrides or {}):
            raise ValueError("The operator sets the job's args. Select rules with rule_level, tables or rule_ids.")
        self.job_name = job_name
        self.cde_conn_id = cde_conn_id
        self.job_config = job_config
        self.workload_credential = workload_credential
        self.spark_overrides = spark_overrides

    def service(self) -> Cde:
        return Cde(
            conn_id=self.cde_conn_id,
            job_name=self.job_name,
            job_config=self.job_config,
            workload_credential=self.workload_credential,
            spark_overrides=dict(self.spark_overrides or {}),
            overrides_hold_back=bool(self.hold_back),
        )
