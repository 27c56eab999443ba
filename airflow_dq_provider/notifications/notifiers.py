"""Airflow notifiers that send the stored results of a task, or of a whole DAG run, to listeners."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from airflow.sdk import BaseNotifier, Context

from airflow_dq_provider.common.errors import DQError, UsageError
from airflow_dq_provider.hooks.settings import TaskSettings, listener_settings, settings_file
from airflow_dq_provider.hooks.store import DEFAULT_CONNECTION
from airflow_dq_provider.hooks.task_runs import reports_of_try, short_enough, task_run
from airflow_dq_provider.results.merging import worst_of_each_rule
from airflow_dq_provider.results.run import FailOn, Report, Run, RunStatus
from airflow_dq_provider.rules.rule import table_key
from airflow_dq_provider.store import Store


class DQNotifier(BaseNotifier):
    """Sends the stored results of a task or a DAG run to listeners.

    `listeners` has the same form as `listeners:` in the settings file. By default that file's listeners are used.
    """

    def __init__(
        self,
        *,
        listeners: Sequence[Mapping[str, Any]] | None = None,
        config: str | Path | None = None,
        dq_conn_id: str | None = DEFAULT_CONNECTION,
    ) -> None:
        super().__init__()
        self.listeners = listeners
        self.config = config
        self.dq_conn_id = dq_conn_id

    def render_template_fields(self, context: Context, jinja_env: Any = None) -> None:
        """Render nothing, as the notifier has no template fields.

        Airflow's own method would fail under `airflow dags test`, which gives a DAG's callback a DAG object that cannot
        render templates.
        """

    def notify(self, context: Context) -> None:
        from airflow_dq_provider.runner.runner import announce

        config, store = settings_file(Path(context["dag"].fileloc).parent, self.config), None
        events = ["failure"] if has_failed(context) else ["completion", "recovery"]
        # Give the notifier's listeners names such as `email notifier`, which differ from those of the settings file's
        # listeners. The store remembers sent messages by listener name, so with equal names the notifier's message
        # would be skipped as already sent.
        entries = self.listeners and [{"name": _name(each), "events": events, **each} for each in self.listeners]
        if not (settings := listener_settings(config, {}, entries)):
            raise UsageError("The notifier has no listener that it can use. Pass listeners, or see the errors above.")
        with suppress(DQError):
            store = TaskSettings.read(config, self.dq_conn_id, {}).store
        if errors := announce(report_of(context, store), settings, store).run.listener_errors:
            raise DQError(" ".join(errors))


class _OneListener(DQNotifier):
    """The base of the notifiers that send to one listener, such as an email address.

    Extra keyword arguments are that listener's settings, with the same keys as under `listeners:` in `dq.yaml`.
    """

    listener_type: ClassVar[str]

    def __init__(
        self, *, config: str | Path | None = None, dq_conn_id: str | None = DEFAULT_CONNECTION, **entry: Any
    ) -> None:
        super().__init__(listeners=[{"type": self.listener_type, **entry}], config=config, dq_conn_id=dq_conn_id)


class DQEmailNotifier(_OneListener):
    listener_type = "email"


class DQMattermostNotifier(_OneListener):
    listener_type = "mattermost"


class DQAppriseNotifier(_OneListener):
    listener_type = "apprise"


def _name(entry: Mapping[str, Any]) -> str:
    return " ".join(map(str, filter(None, (entry.get("type"), entry.get("kind"), "notifier"))))


def has_failed(context: Context) -> bool:
    if _is_dag_callback(context):
        return context["reason"] != "success"
    return getattr(context["ti"], "state", None) != "success"


def report_of(context: Context, store: Store | None) -> Report:
    """One report that merges the stored results of the callback's task or DAG run.

    If the task or DAG run failed and no result explains why, the report has the status `error`.
    """
    run, reports = _dag_run(context) if _is_dag_callback(context) else task_run(context), []
    with suppress(DQError):
        if store and run.task_id:
            reports = reports_of_try(store, run)
        elif store:
            reports = store.reports_of_dag_run(str(run.dag_id), str(run.dag_run_id))
    run = reports[0].run if run.task_id and len(reports) == 1 else _covering_all(run, reports)
    # Several stream windows, dates or tasks may have checked the same rule. Keep only each rule's worst result.
    results = worst_of_each_rule(result for each in reports for result in each.results)
    stats = list({table_key(each.table_name): each for report in reports for each in report.stats}.values())
    if not has_failed(context):
        is_bad = any(each.status is RunStatus.FAILED for each in reports)
        return Report(run.ended(RunStatus.FAILED if is_bad else RunStatus.PASSED), results, stats)
    without_verdict = [each for each in reports if each.status is RunStatus.ERROR or not each.results]
    crashes = [each.run.error for each in without_verdict if each.run.error]
    if not crashes and any(each.status is RunStatus.FAILED and not each.run.error for each in reports):
        return Report(run.ended(RunStatus.FAILED), results, stats)
    cause = " ".join(dict.fromkeys(crashes)) or f"The {'task' if run.task_id else 'DAG run'} failed; see its log."
    return Report(run.ended(RunStatus.ERROR, cause), results, stats)


def _is_dag_callback(context: Context) -> bool:
    return "reason" in context


def _dag_run(context: Context) -> Run:
    """Build a `Run` that stands for the whole DAG run, for an alert from a DAG's callback.

    Such a callback's context may have no task instance, and then only the ids of the DAG and its run are known.
    """
    dag_id, run_id = context["dag"].dag_id, context["run_id"]
    known: dict[str, Any] = {}
    if "ti" in context:
        known = task_run(context).model_dump(include={"is_backfill", "reference_date"})
    return Run(run_id=short_enough(f"{dag_id}/{run_id}"), dag_id=dag_id, dag_run_id=run_id, **known)


def _covering_all(run: Run, reports: list[Report]) -> Run:
    """A copy of `run` with the details for a single alert about all of `reports`.

    The copy starts when the first report did. It has `fail_on: any` if some report has that, and otherwise `fail_on:
    critical`. Its other details, such as the link and the reference date, come from the first report that failed or, if
    none failed, from the first report.
    """
    if not reports:
        return run
    worst = next((each.run for each in reports if not each.success), reports[0].run)
    fail_on = FailOn.ANY if any(each.run.fail_on is FailOn.ANY for each in reports) else FailOn.CRITICAL
    shared = worst.model_dump(include={"task_url", "is_backfill", "is_trial", "reference_date"})
    return run.model_copy(update={**shared, "fail_on": fail_on, "started_at": reports[0].run.started_at})
