"""What this provider's tasks share: which store, rules and reference date they use, and how they fail and alert."""

import gc
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from airflow.providers.common.compat.sdk import (
    AirflowException,
    AirflowFailException,
    AirflowSkipException,
    TaskDeferred,
    conf,
)
from airflow.sdk import BaseOperator, Context

from airflow_dq_provider.common.errors import DQError, StoreError, UsageError
from airflow_dq_provider.hooks.settings import TaskSettings, listener_settings, settings_file
from airflow_dq_provider.hooks.store import DEFAULT_CONNECTION
from airflow_dq_provider.hooks.task_runs import reports_of_try, task_run
from airflow_dq_provider.operators.link import DQResultsLink
from airflow_dq_provider.operators.selection import FORM_FIELDS, form_answers, form_date, strict_selection
from airflow_dq_provider.operators.trial import is_trial
from airflow_dq_provider.provider_info import ERROR_XCOM
from airflow_dq_provider.reports.wording import brief
from airflow_dq_provider.results.run import FailOn, Report
from airflow_dq_provider.rules.selection import Selection
from airflow_dq_provider.rules.unsaved_rule import TRIED_RULES
from airflow_dq_provider.settings.moments import read_reference_date
from airflow_dq_provider.settings.settings import Settings

NAMED_AT_MOST = 20  # The most rule ids or run ids that a task lists in its failure message or in an XCom value.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_LONGEST_ERROR = 2000

Names = Collection[str] | str | None


@contextmanager
def task_work(context: Context) -> Iterator[None]:
    """Wrap a task's work, turning this package's errors into Airflow's.

    A mistake in the settings or the rules fails the task with no retry. Any other DQError, such as a failure of Spark
    or of the store, is left to Airflow's retries. The error's message is also pushed to XCom, where the Data Quality
    web pages find it even if the task could not reach the store.
    """
    # Collect garbage less often. Importing pyspark or reading many rules would otherwise make the collector walk every
    # object that Airflow has imported, again and again.
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    except DQError as error:
        context["ti"].xcom_push(key=ERROR_XCOM, value=brief(str(error), _LONGEST_ERROR))
        is_worth_a_retry = error.exit_status == DQError.exit_status
        raise (AirflowException if is_worth_a_retry else AirflowFailException)(str(error)) from None
    finally:
        gc.set_threshold(*thresholds)


def deferrable_by_default() -> bool:
    return bool(conf.getboolean("operators", "default_deferrable", fallback=False))


class DQBaseOperator(BaseOperator):
    operator_extra_links = (DQResultsLink(),)
    template_fields: Sequence[str] = (
        "rule_level",
        "tables",
        "rule_ids",
        "tags",
        "owners",
        "config",
        "dq_conn_id",
        "fail_on",
        "variables",
        "reference_date",
    )

    def __init__(
        self,
        *,
        rule_level: Collection[int | str] | int | str | None = None,
        tables: Names = None,
        rule_ids: Names = None,
        tags: Names = None,
        owners: Names = None,
        from_form: bool = False,
        config: str | Path | None = None,
        dq_conn_id: str | None = DEFAULT_CONNECTION,
        fail_on: str | None = None,
        variables: Mapping[str, Any] | None = None,
        reference_date: datetime | str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.rule_level = rule_level
        self.tables = tables
        self.rule_ids = rule_ids
        self.tags = tags
        self.owners = owners
        self.from_form = from_form
        self.config = str(config) if isinstance(config, Path) else config
        self.dq_conn_id = dq_conn_id
        self.fail_on = fail_on
        self.variables = variables
        self.reference_date = reference_date
        # Note which of the arguments that select rules were given, before Airflow renders templates. A template that
        # renders as None would otherwise look like an argument that was left out, and select every rule.
        self._filters = [name for name, value in self._selecting_arguments().items() if value is not None]
        if from_form and (fixed := [name for name in self._filters if name in FORM_FIELDS]):
            raise ValueError(f"With from_form, the trigger form picks the {fixed[0]}. Leave that argument out.")

    def selection(self, context: Context) -> Selection:
        if is_trial(context):
            return TRIED_RULES
        given = {name: value for name, value in self._selecting_arguments().items() if name in self._filters}
        return strict_selection(given | (form_answers(context, self.dag) if self.from_form else {}))

    def settings(self, **overrides: str) -> TaskSettings:
        return TaskSettings.read(self.settings_file(), self.dq_conn_id, self._variables_as_text(), **overrides)

    def listener_settings(self) -> Settings | None:
        return listener_settings(self.settings_file(), self._variables_as_text())

    def settings_file(self) -> Path | None:
        """The path of the task's settings file, if it has one.

        A relative `config` starts at the DAG file's folder, because a worker's working directory is arbitrary.
        """
        folder = Path(self.dag.fileloc).parent if self.get_dag() else Path.cwd()
        return settings_file(folder, self.config)

    def failure_rule(self, settings: TaskSettings) -> FailOn:
        try:
            return settings.own.fail_on if self.fail_on is None else FailOn(str(self.fail_on).strip().lower())
        except ValueError:
            raise UsageError(f"fail_on is {self.fail_on!r}; use one of: {', '.join(FailOn)}.") from None

    def reference_time(self, context: Context, settings: TaskSettings) -> datetime:
        """The date of the data to check.

        It comes from the trigger form, else from the `reference_date` argument, else from the DAG run's logical date,
        else from the DAG run's `run_after`.
        """
        if self.from_form and (typed := form_date(context)):
            return read_reference_date(typed, settings.own)
        if self.reference_date is None:
            return context["dag_run"].logical_date or context["dag_run"].run_after
        return read_reference_date(self.reference_date, settings.own)

    def _variables_as_text(self) -> dict[str, str]:
        return {name: str(value) for name, value in (self.variables or {}).items()}

    def _selecting_arguments(self) -> dict[str, Any]:
        return {
            "levels": self.rule_level,
            "tables": self.tables,
            "rule_ids": self.rule_ids,
            "tags": self.tags,
            "owners": self.owners,
        }


@contextmanager
def alerting(task: DQBaseOperator, context: Context, name: str | None = None) -> Iterator[None]:
    """Tell the listeners if the enclosed work crashes, and then raise the error again.

    The store remembers which alerts were sent, so a crash that the Spark driver has already announced is not sent
    twice.
    """
    try:
        yield
    except (AirflowFailException, AirflowSkipException, TaskDeferred):
        raise
    except BaseException as error:
        # While the store is down, it cannot record which alerts were sent, and every retry would repeat the alert. So
        # only the task's last try sends one.
        is_left_to_a_retry = isinstance(error, StoreError) and context["ti"].try_number <= context["ti"].max_tries
        if not (is_left_to_a_retry or is_trial(context)) and (settings := task.listener_settings()):
            from airflow_dq_provider.runner.runner import announce_crash

            # An alert needs a `Run` to describe, but the task may have crashed before it stored one. This unstored
            # `Run` is used in that case. Its attempt is 0, which no stored run has.
            run, store = task_run(context, name).model_copy(update={"attempt": 0}), None
            with suppress(DQError):
                store = task.settings().store
                # Make the alert about the last run that this try of the task stored, if there is one. A try can store
                # several, such as one for each window of a stream. Runs with a `lead_run_id` are passed over: they
                # check earlier dates for another run, and most listeners get no alerts about them.
                run = [run, *(each.run for each in reports_of_try(store, run) if not each.run.lead_run_id)][-1]
            announce_crash(run, error, settings, store)
        raise


def alert_of_no_results(task: DQBaseOperator, report: Report) -> Report:
    """Send the alerts for a run that ended with an error message and no results, as when no rule was selected."""
    if report.run.is_trial or not (settings := task.listener_settings()):
        return report
    from airflow_dq_provider.runner.runner import announce

    return announce(report, settings, task.settings().store)
