"""The base of the tasks that check data: it builds the run's request, and turns the report into a task state."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import date
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from airflow.providers.common.compat.sdk import AirflowFailException, AirflowSkipException
from airflow.sdk import Context
from pydantic import ValidationError

from airflow_dq_provider.common.errors import SparkError
from airflow_dq_provider.common.names import first_few
from airflow_dq_provider.hooks.settings import TaskSettings
from airflow_dq_provider.hooks.task_runs import task_run
from airflow_dq_provider.operators.assets import CHECKED_TABLES, publish_passed_tables
from airflow_dq_provider.operators.base import NAMED_AT_MOST, DQBaseOperator, alert_of_no_results, alerting, task_work
from airflow_dq_provider.operators.plan import LevelOutcome, LevelTask, PlannedLevel, failed_tables, task_state
from airflow_dq_provider.operators.trial import is_trial, trial_rules
from airflow_dq_provider.results.merging import with_earlier_runs, worst_of_each_rule
from airflow_dq_provider.results.run import Ending, Report, Run, RunStatus
from airflow_dq_provider.rules.levels import LaterLevel
from airflow_dq_provider.rules.rule import table_key
from airflow_dq_provider.rules.selection import Selection
from airflow_dq_provider.runner import runner
from airflow_dq_provider.runner.request import Request
from airflow_dq_provider.runner.runner import Launcher
from airflow_dq_provider.settings.moments import read_range

if TYPE_CHECKING:
    from airflow.providers.openlineage.extractors import OperatorLineage


class TaskLauncher(Launcher, Protocol):
    def stop(self) -> None:
        """Stop the Spark driver. This is called when Airflow kills the task."""


AnyLauncher = TypeVar("AnyLauncher", bound=TaskLauncher)


@dataclass(frozen=True)
class _LazyLauncher:
    """A launcher that builds the task's real launcher only after the run has been recorded in the store.

    A mistake in the Spark connection is then stored as that run's error.
    """

    task: "DQCheckOperator"
    context: Context
    settings: TaskSettings

    def launch(self, request: Request) -> Report:
        run, count = request.run, len(request.chosen or ()) or "the lake's"
        self.task.log.info("Run %s, attempt %d: %s rules.", run.run_id, run.attempt, count)
        with self.task.stoppable(self.task.launcher(self.context, self.settings)) as launcher:
            return launcher.launch(request)


class DQCheckOperator(DQBaseOperator):
    """The base of the operators that check data. A subclass says where the Spark driver runs.

    The argument `planned` is only for DQTaskGroup. It is a `PlannedLevel` as a dict, and tells the task which rule
    level to check and which tasks to wait for. It is not a template field, because it holds level names from the store,
    which must never be run as Jinja.
    """

    ui_color = "#d7eee5"
    template_fields: Sequence[str] = (*DQBaseOperator.template_fields, "from_date", "to_date")

    def __init__(
        self,
        *,
        from_date: date | str | None = None,
        to_date: date | str | None = None,
        sequential: bool = False,
        hold_back: str | None = None,
        publish_assets: bool = False,
        lineage_namespace: str = "spark_catalog",
        planned: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if (from_date is None) != (to_date is None):
            raise ValueError("A range needs both from_date and to_date.")
        if from_date is not None and self.reference_date is not None:
            raise ValueError("from_date and to_date give each run its reference date. Leave out reference_date.")
        self.from_date = from_date
        self.to_date = to_date
        self.sequential = sequential
        self.hold_back = hold_back
        self.publish_assets = publish_assets
        self.lineage_namespace = lineage_namespace
        self.planned = planned
        self._concluded: tuple[Report, TaskSettings] | None = None
        self._running: TaskLauncher | None = None
        if publish_assets:
            self.outlets = [*self.outlets, CHECKED_TABLES]

    def launcher(self, context: Context, settings: TaskSettings) -> TaskLauncher:
        """Build the launcher that starts this task's Spark driver."""
        raise NotImplementedError

    def execute(self, context: Context) -> dict[str, Any]:
        states = {task_state(context, task.task_id, task.map_index) for task in self._waits_for()}
        if states and states <= {"skipped", "upstream_failed"}:
            raise AirflowSkipException("The levels before this one did not run.")
        with task_work(context), alerting(self, context, self.run_name):
            settings = self.settings()
            # If a user started this DAG run with the button "Try it" in the rule form, the result is shown in that
            # form, so no alerts are sent.
            if is_trial(context):
                settings = replace(settings, document=settings.document.replacing(listeners=[]))
            report = runner.run(self.request(context, settings), _LazyLauncher(self, context, settings))
            return self.conclude(context, settings, report)

    def request(self, context: Context, settings: TaskSettings) -> Request:
        outcomes = [LevelOutcome.of(task, context, settings.store) for task in self._waits_for()]
        return Request(
            self._new_run(context, settings),
            settings.for_choosing_rules(),
            settings.store,
            self.selection(context),
            written=trial_rules(context, settings),
            variables=settings.variables,
            sequential=self.sequential,
            earlier_problems=[outcome.problem for outcome in outcomes if outcome.problem],
            held_back=failed_tables(outcomes) if settings.own.hold_back == "table" else [],
            later_levels=self._later_levels(),
        )

    def settings(self, **overrides: str) -> TaskSettings:
        return super().settings(**overrides, **({"hold_back": self.hold_back} if self.hold_back else {}))

    @property
    def run_name(self) -> str | None:
        return self.planned["run_name"] if self.planned else None

    def selection(self, context: Context) -> Selection:
        selection = super().selection(context)
        return selection.model_copy(update={"levels": (self.planned["level"],)}) if self.planned else selection

    @contextmanager
    def stoppable(self, launcher: AnyLauncher) -> Iterator[AnyLauncher]:
        """Let `on_kill` stop the launcher while the enclosed work runs."""
        self._running = launcher
        try:
            yield launcher
        finally:
            self._running = None

    def on_kill(self) -> None:
        if self._running:
            self._running.stop()

    def conclude(self, context: Context, settings: TaskSettings, report: Report) -> dict[str, Any]:
        """Log the report and turn it into the task's outcome: return a summary for XCom, skip, or fail."""
        from airflow_dq_provider.reports.console import next_steps, range_summary, summary

        is_held_back = report.run.ending is Ending.HELD_BACK
        if report.run.error and not is_held_back:
            report = alert_of_no_results(self, report)
        self._concluded = report, settings
        for error in report.run.listener_errors or ():
            self.log.error("%s", error)
        self.log_problems(report)
        results = worst_of_each_rule(result for each in report.runs for result in each.results)
        problems = [result.rule_id for result in results if result.success is False]
        xcom_summary: dict[str, Any] = {
            "run_id": report.run_id,
            "attempt": report.run.attempt,
            "status": report.worst_status.value,
            "reference_date": report.run.reference_date.isoformat(),
            "counts": report.counts,
            "failed_rules": problems[:NAMED_AT_MOST],
        }
        if report.earlier:
            failed_runs = [each.run_id for each in report.runs if not each.success]
            xcom_summary |= {"runs": len(report.runs), "failed_runs": failed_runs[:NAMED_AT_MOST]}
        if report.worst_status is RunStatus.PASSED:
            if self.publish_assets:
                publish_passed_tables(context, results, [report], report.run.fail_on)
            return xcom_summary
        # The task behind the button "Try it" only has to find out whether an unsaved rule passes, so it succeeds either
        # way. A red DAG run would alarm whoever watches Airflow.
        if is_trial(context) and not report.run.error:
            return xcom_summary
        context["ti"].xcom_push(key="return_value", value=xcom_summary)
        if self.planned and is_held_back:
            raise AirflowSkipException(report.run.error)
        if report.crashes:
            raise SparkError(report.crashes)
        breaking = [result for result in results if report.run.fail_on.is_broken_by(result)]
        named = first_few([result.rule_id for result in breaking], NAMED_AT_MOST)
        found = range_summary(report) if report.run.range_start else summary(report)
        cause = report.run.error or f"{found} The task fails on: {named}"
        raise AirflowFailException("\n".join([cause, *next_steps(breaking)]))

    def log_problems(self, report: Report) -> None:
        from airflow_dq_provider.reports.console import next_steps, render_range, render_report

        text = render_range(report) if report.run.range_start else render_report(report, problems_only=True)
        for line in [*text.splitlines(), *next_steps([result for each in report.runs for result in each.results])]:
            self.log.info("%s", line)

    def get_openlineage_facets_on_complete(self, task_instance: object) -> "OperatorLineage[Any, Any] | None":
        """The run's results as lineage facets. OpenLineage also calls this method for a failed task."""
        from airflow_dq_provider.operators.lineage import lineage_of

        if not self._concluded:
            return None
        report, settings = self._concluded
        return lineage_of(with_earlier_runs(report, settings.own.time_zone), settings, self.lineage_namespace)

    def _new_run(self, context: Context, settings: TaskSettings) -> Run:
        task_fields: dict[str, object] = {
            "fail_on": self.failure_rule(settings),
            "reference_date": self.reference_time(context, settings),
            "later_levels": sorted({later.level for later in self._later_levels()}),
            "is_trial": is_trial(context),
        }
        task_fields |= read_range(self.from_date, self.to_date, settings.own)
        task_fields["source_variables"] = settings.source_labels()
        return Run.model_validate({**dict(task_run(context, self.run_name)), **task_fields})

    def _waits_for(self) -> list[LevelTask]:
        return PlannedLevel.model_validate(self.planned).waits_for if self.planned else []

    def _later_levels(self) -> list[LaterLevel]:
        """The rule levels that are checked after this task, by downstream tasks or later in its task group."""
        later = set(map(LaterLevel, PlannedLevel.model_validate(self.planned).later_levels if self.planned else ()))
        for task in self.get_flat_relatives(upstream=False) if self.get_dag() else ():
            if isinstance(task, DQCheckOperator):
                # Ignore a task whose `rule_level` is a Jinja template, which only that task can render.
                with suppress(ValidationError):
                    selected = Selection.model_validate({"levels": task.rule_level, "tables": task.tables})
                    later |= {
                        LaterLevel(level, table_key(table))
                        for level in selected.levels
                        for table in selected.tables or [""]
                    }
        return sorted(later)
