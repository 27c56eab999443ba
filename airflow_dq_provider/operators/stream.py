"""The operator that checks the rows which have arrived in streams since it last ran."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from airflow.providers.common.compat.sdk import AirflowFailException
from airflow.sdk import Context

from airflow_dq_provider.common.errors import SparkError, UsageError
from airflow_dq_provider.hooks.bundles import require_outside_bundles
from airflow_dq_provider.hooks.settings import TaskSettings
from airflow_dq_provider.hooks.task_runs import reports_of_task
from airflow_dq_provider.operators.assets import publish_passed_tables
from airflow_dq_provider.operators.base import NAMED_AT_MOST, alerting, task_work
from airflow_dq_provider.operators.rule_level import DQRuleLevelOperator
from airflow_dq_provider.results.run import Report, Run, RunStatus
from airflow_dq_provider.runner.request import Request


class DQStreamOperator(DQRuleLevelOperator):
    """Runs `dqctl stream --available-now` as a task, which checks newly arrived rows in time windows.

    The task fails if a window fails its checks. By default it also fails if rows are malformed or have no event time,
    and so belong to no window.
    """

    template_fields: Sequence[str] = (*DQRuleLevelOperator.template_fields, "checkpoint_dir")

    def __init__(self, *, checkpoint_dir: str | Path | None = None, **kwargs: Any) -> None:
        if dated := [name for name in ("reference_date", "from_date", "to_date") if kwargs.get(name) is not None]:
            raise ValueError(f"A window's reference date is its start. Leave out {dated[0]}.")
        # Only one instance of this task may run at a time, because a second one would find the stream's checkpoint
        # locked.
        kwargs.setdefault("max_active_tis_per_dag", 1)
        super().__init__(**kwargs)
        self.checkpoint_dir = checkpoint_dir and str(checkpoint_dir)

    def execute(self, context: Context) -> dict[str, Any]:
        with task_work(context), alerting(self, context):
            settings = self.settings()
            require_outside_bundles("streaming.checkpoint_dir", settings.path_at("streaming", "checkpoint_dir") or "")
            request = self.request(context, settings)
            # Read the rules before Spark starts, although the Spark driver will read them again. Reading migrates the
            # store's tables, and refuses early a selection that matches no rule. If the rules are in the catalog table
            # `lake.rules_table`, which only Spark can read, the store is only migrated.
            if request.rules_are_in_lake:
                settings.store.read_rules()
            else:
                request.choose_rules()
            self._take_pass(context, settings, request)
            run = request.run
            return self._conclude(context, self._windows(settings, run), *self._waiting(settings, run))

    def settings(self, **overrides: str) -> TaskSettings:
        settings = super().settings(**overrides)
        written = settings.document.content.get("streaming") or {}
        if not self.checkpoint_dir or not isinstance(written, Mapping):
            return settings
        streaming = {**written, "checkpoint_dir": self.checkpoint_dir}
        return replace(settings, document=settings.document.replacing(streaming=streaming))

    def _take_pass(self, context: Context, settings: TaskSettings, request: Request) -> None:
        from airflow_dq_provider.launchers.spark_submit import SparkSubmit
        from airflow_dq_provider.streams.stream import started

        with self.stoppable(self.launcher(context, settings)) as launcher:
            if isinstance(launcher, SparkSubmit):
                launcher.submit(request, ["stream"])
                return
            with started(launcher.for_driver(request), launcher.url, is_brief=True) as running:
                self.log.info("%s", running.take_pass(lambda _: None).summary())
                running.acknowledge()

    def _windows(self, settings: TaskSettings, run: Run) -> list[Report]:
        """The stored reports of the stream windows that this task instance has checked, oldest first.

        Earlier tries count too, or a retry would pass merely because the stream is already past the bad window.
        """
        reports = reports_of_task(settings.store, run)
        if unfinished := [each.run_id for each in reports if each.status in (RunStatus.RUNNING, RunStatus.ERROR)]:
            raise SparkError(f"The Spark driver ended without storing the results of {unfinished[0]}.")
        return sorted(reports, key=lambda report: report.run.reference_date)

    def _waiting(self, settings: TaskSettings, run: Run) -> tuple[dict[str, int], list[str]]:
        """Count the stream's rows that belong to no time window, such as malformed ones, and that no run has reported.

        Returns the counts, with keys such as `orders:malformed`, and a message for each count that fails the task. Both
        are read from the stream's checkpoint, because the store learns of such rows only when the next window is
        checked.
        """
        from airflow_dq_provider.streams.checkpoint import saved_ledger
        from airflow_dq_provider.streams.findings import fault_id, waiting_failures
        from airflow_dq_provider.streams.rules import checkpoint_folder

        folder = checkpoint_folder(settings.only("streaming"))
        if not (ledger := folder.is_dir() and saved_ledger(folder)):
            raise UsageError(f"This worker cannot see the checkpoint {folder}. Mount it here as on Spark's driver.")
        counts = {
            fault_id(name, reason): count
            for name, source in ledger.sources.items()
            for reason, count in source.unjudged.items()
        }
        return counts, waiting_failures(ledger, run, settings.store)

    def _conclude(
        self, context: Context, reports: list[Report], waiting_rows: dict[str, int], waiting_failures: list[str]
    ) -> dict[str, Any]:
        from airflow_dq_provider.reports.console import summary

        for report in reports:
            self.log_problems(report)
        failed = [report for report in reports if not report.success]
        xcom_summary = {
            "status": (RunStatus.FAILED if failed or waiting_failures else RunStatus.PASSED).value,
            "windows": len(reports),
            "last_window": reports[-1].run.reference_date.isoformat() if reports else None,
            "failed_runs": [report.run_id for report in failed[:NAMED_AT_MOST]],
            "late_count": sum(stats.late_count or 0 for report in reports for stats in report.stats),
            "waiting_rows": waiting_rows,
        }
        if not (failed or waiting_failures):
            if self.publish_assets and reports:
                publish_passed_tables(context, reports[-1].results, reports[-1:], reports[-1].run.fail_on)
            return xcom_summary
        context["ti"].xcom_push(key="return_value", value=xcom_summary)
        heading = [f"{len(failed):,} of {len(reports):,} windows failed."] if failed else []
        raise AirflowFailException("\n".join([*heading, *map(summary, failed[:NAMED_AT_MOST]), *waiting_failures]))
