"""Building Airflow DAGs that check data from a YAML file, which gives each DAG's schedule and selects its rules."""

from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pendulum
from airflow.sdk import DAG, Asset
from croniter import croniter
from pydantic import BaseModel, ConfigDict, ValidationError, field_validator, model_validator

from airflow_dq_provider.common.errors import UsageError, explain, suggest
from airflow_dq_provider.common.exact_yaml import read_yaml
from airflow_dq_provider.operators.cde import DQCdeOperator
from airflow_dq_provider.operators.check import DQCheckOperator
from airflow_dq_provider.operators.clouds import DQDatabricksOperator, DQDataprocOperator, DQEmrServerlessOperator
from airflow_dq_provider.operators.rule_level import DQRuleLevelOperator
from airflow_dq_provider.operators.selection import selection_form
from airflow_dq_provider.operators.task_group import DQTaskGroup
from airflow_dq_provider.results.run import FailOn
from airflow_dq_provider.rules.rule import Listed

Names = Annotated[list[str], Listed]

_SECTIONS = ("dags", "defaults")
_OPERATOR_ARGUMENTS = ("tables", "rule_ids", "tags", "owners", "fail_on", "sequential", "hold_back", "publish_assets")
_TASK_ARGUMENTS = ("owner", "pool", "retries", "dq_conn_id", "spark_conn_id")
_CLOUD_OPERATORS: dict[str | None, type[DQCheckOperator]] = {
    "databricks": DQDatabricksOperator,
    "dataproc": DQDataprocOperator,
    "emr_serverless": DQEmrServerlessOperator,
}


class Schedule(BaseModel):
    """One entry under `dags:` in the file of schedules, which becomes one DAG."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    description: str | None = None
    cron: str | None = None
    time_zone: str = "UTC"
    assets: list[str] | None = None
    form: bool = False
    levels: Annotated[list[int], Listed] = []
    tables: Names = []
    rule_ids: Names = []
    tags: Names = []
    owners: Names = []
    stages: list[Annotated[list[int], Listed]] | None = None
    task_per_level: bool = False
    sequential: bool = False
    hold_back: Literal["level", "table"] | None = None
    publish_assets: bool = False
    fail_on: FailOn | None = None
    owner: str = "airflow"
    pool: str | None = None
    retries: int = 0
    timeout_minutes: float | None = None
    config: Path | None = None
    dq_conn_id: str | None = None
    spark_conn_id: str | None = None
    cde_job: str | None = None
    cloud: Literal["databricks", "dataproc", "emr_serverless"] | None = None
    options: dict[str, Any] = {}

    @field_validator("cron")
    @classmethod
    def _is_cron(cls, cron: str | None) -> str | None:
        if cron is not None and not croniter.is_valid(cron):
            raise ValueError("is not a cron expression; write it as '0 6 * * *'")
        return cron

    @field_validator("levels", "tables", "rule_ids", "tags", "owners", "assets", "stages")
    @classmethod
    def _is_not_empty(cls, values: list[Any] | None) -> list[Any]:
        if not values:
            raise ValueError("is empty; fill it, or leave the key out")
        return values

    @model_validator(mode="after")
    def _has_one_schedule(self) -> Self:
        if self.cron and self.assets:
            raise ValueError("give cron or assets, not both")
        return self

    @model_validator(mode="after")
    def _has_one_spark(self) -> Self:
        if self.cloud and (self.cde_job or self.spark_conn_id):
            raise ValueError("give only one of cloud, cde_job and spark_conn_id")
        return self

    def to_dag(self, dag_id: str, folder: Path) -> DAG:
        with DAG(
            dag_id,
            description=self.description,
            schedule=[Asset(name) for name in self.assets] if self.assets else self.cron,
            start_date=pendulum.datetime(2000, 1, 1, tz=self.time_zone),
            catchup=False,
            params=selection_form() if self.form else None,
            tags={"data-quality"},
        ) as dag:
            operator = DQCdeOperator if self.cde_job else _CLOUD_OPERATORS.get(self.cloud, DQRuleLevelOperator)
            if self.stages or self.task_per_level:
                DQTaskGroup("dq", stages=self.stages, operator=operator, **self._arguments(folder))
            else:
                operator(task_id="dq", **self._arguments(folder))
        return dag

    def _arguments(self, folder: Path) -> dict[str, Any]:
        derived = {
            "rule_level": self.levels,
            "from_form": self.form,
            "job_name": self.cde_job,
            "config": self.config and folder / self.config.expanduser(),
            "execution_timeout": self.timeout_minutes and timedelta(minutes=self.timeout_minutes),
        }
        as_written = self.model_dump(mode="json", include={*_OPERATOR_ARGUMENTS, *_TASK_ARGUMENTS}, exclude_unset=True)
        return as_written | {name: value for name, value in derived.items() if value} | self.options


def dags_from_yaml(path: str | Path, **defaults: Any) -> dict[str, DAG]:
    """Build the DAGs that a YAML file of schedules describes, and return them by DAG id.

    A DAG file passes the result to `globals().update(...)`, so that Airflow finds the DAGs. The file's own `defaults:`
    win over the `defaults` given here.
    """
    path = Path(path).absolute()
    document = read_yaml(path)
    if not isinstance(document, Mapping) or not isinstance(document.get("dags"), Mapping):
        raise UsageError(f"{path} needs `dags:`, with an entry for each DAG id.")
    mistakes = [f"unknown key {key!r}{suggest(key, _SECTIONS)}" for key in document if key not in _SECTIONS]
    dags = {}
    for dag_id, entry in document["dags"].items():
        try:
            schedule = Schedule.model_validate(defaults | _mapping(document.get("defaults")) | _mapping(entry))
            dags[dag_id] = schedule.to_dag(dag_id, path.parent)
        except ValidationError as error:
            mistakes += [f"DAG {dag_id!r}: {line}" for line in explain(error, Schedule.model_fields)]
        except (TypeError, ValueError) as error:
            mistakes.append(f"DAG {dag_id!r}: {error}")
    if mistakes:
        raise UsageError("\n".join(f"{path}: {mistake}" for mistake in mistakes))
    return dags


def _mapping(entry: object) -> dict[str, Any]:
    if not isinstance(entry, Mapping | None):
        raise ValueError(f"{entry!r} should be keys with values, and a plain space after each colon")
    return dict(entry or {})
