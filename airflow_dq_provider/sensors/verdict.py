"""The sensor that waits until the data of a reference date has passed its checks."""

from datetime import datetime, time, timedelta
from typing import Any, Literal
from zoneinfo import ZoneInfo

from airflow.providers.common.compat.sdk import AirflowFailException, AirflowSkipException
from airflow.sdk import BaseSensorOperator, Context

from airflow_dq_provider.common.names import first_few
from airflow_dq_provider.hooks.settings import TaskSettings
from airflow_dq_provider.operators.base import NAMED_AT_MOST, DQBaseOperator, deferrable_by_default, task_work
from airflow_dq_provider.triggers.verdict import DQVerdictTrigger, VerdictQuery


class DQVerdictSensor(DQBaseOperator, BaseSensorOperator):
    """Waits until every selected rule has passed for the reference date, in any DAG or in a run of `dqctl`.

    The sensor fails as soon as a rule has failed, unless `wait_for_repair` is set.
    """

    def __init__(
        self,
        *,
        match: Literal["day", "exact"] = "day",
        wait_for_repair: bool = False,
        deferrable: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if match not in ("day", "exact"):
            raise ValueError(f"match is {match!r}; use 'day' or 'exact'.")
        self.match = match
        self.wait_for_repair = wait_for_repair
        self.deferrable = deferrable_by_default() if deferrable is None else deferrable

    def execute(self, context: Context) -> None:
        if not self.deferrable:
            super().execute(context)
            return
        with task_work(context):
            query = self._query(context).for_the_triggerer()
        if not self.poke(context):
            self.defer(
                trigger=DQVerdictTrigger(query.model_dump_json(), self.poke_interval),
                method_name="execute_complete",
                timeout=timedelta(seconds=self.timeout),
            )

    def poke(self, context: Context) -> bool:
        with task_work(context):
            query = self._query(context)
            self.log.info("Looking for results of %s from %s to %s.", query.selection, query.start, query.end)
            failed = query.failed_rules(query.read_rules())
        self._raise_if_failed(failed)
        return failed is not None

    def execute_complete(self, context: Context, event: dict[str, list[str]]) -> None:
        self._raise_if_failed(event["failed"])

    def _raise_if_failed(self, failed: list[str] | None) -> None:
        if failed:
            ending = AirflowSkipException if self.soft_fail or self.never_fail else AirflowFailException
            raise ending(f"The data did not pass: {first_few(failed, NAMED_AT_MOST)}. See `dqctl results`.")

    def _query(self, context: Context) -> VerdictQuery:
        settings = self.settings()
        start, end = self._period(self.reference_time(context, settings), settings)
        return VerdictQuery(
            config=self.settings_file(),
            dq_conn_id=self.dq_conn_id,
            variables=settings.variables,
            selection=self.selection(context),
            fail_on=self.failure_rule(settings),
            start=start,
            end=end,
            wait_for_repair=self.wait_for_repair,
        )

    def _period(self, reference: datetime, settings: TaskSettings) -> tuple[datetime, datetime]:
        if self.match == "exact":
            return reference, reference + timedelta(microseconds=1)
        zone = ZoneInfo(settings.own.time_zone)
        midnight = datetime.combine(reference.astimezone(zone).date(), time(), zone)
        return midnight, midnight + timedelta(days=1)
