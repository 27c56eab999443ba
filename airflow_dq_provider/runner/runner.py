"""A run from start to end. The command line, the operators, streams and `validate` all come through here."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Protocol

from airflow_dq_provider.common.errors import DQError, StoreError, UsageError
from airflow_dq_provider.results.history import History
from airflow_dq_provider.results.rule_results import held_back_result
from airflow_dq_provider.results.run import Ending, Report, Run, RunStatus, crash_cause
from airflow_dq_provider.rules.levels import in_sequence
from airflow_dq_provider.rules.rule import table_key
from airflow_dq_provider.rules.selection import NothingSelectedError
from airflow_dq_provider.runner.request import Mode, Request
from airflow_dq_provider.settings.settings import Settings

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from airflow_dq_provider.listeners.announcer import Announcer
    from airflow_dq_provider.store import Store

_log = logging.getLogger("airflow_dq_provider.progress")


class Launcher(Protocol):
    def launch(self, request: Request, /) -> Report:
        """Have a Spark driver, in this process or another, call `drive` for the request. Return the run's report."""


def run(request: Request, launcher: Launcher) -> Report:
    """Perform a run and return its report. If the run is to be recorded, it is first stored as running."""
    request, store = request.with_run(levels=request.selection.levels), request.results_store
    _require_short_range(request)
    if store:
        _require_free_id(request.run, store)
        with recording_crash(replace(request, store=None)):
            request = replace(request, run=store.begin_run(request.run))
    return launch(request, launcher)


def launch(request: Request, launcher: Launcher) -> Report:
    """Choose the rules of a run that has been started, and hand the run to the launcher, which provides Spark.

    A run with no rule is ended here without starting Spark. So is a run whose rules are all skipped because an earlier
    task failed.
    """
    store = request.results_store
    with recording_crash(request), store.beating(request.run) if store else nullcontext():
        # Rules in `lake.rules_table` are chosen later, because only the Spark driver can read that table.
        if request.chosen is None and not request.rules_are_in_lake:
            try:
                request = replace(request, chosen=request.choose_rules())
            except NothingSelectedError as error:
                return _end_with_no_rules(request, error)
        if _is_wholly_held_back(request):
            return _end_held_back(request)
        return launcher.launch(request)


def drive(request: Request, spark: "SparkSession") -> Report:
    """Do the Spark driver's work for a run: check, give the verdict, write outputs, store results, and send alerts."""
    from airflow_dq_provider.engine.checking.evaluation import evaluate
    from airflow_dq_provider.runner.publishing import Publisher

    try:
        rules = request.rules_in_driver(spark)
    except NothingSelectedError as error:
        return _end_with_no_rules(request, error)
    rules = in_sequence(rules) if request.sequential else rules
    store, announcer, publisher = request.store, _announcer_of(request), Publisher(request, rules)
    with recording_crash(request, announcer):
        if announcer:
            announcer.start(rules)
        evaluated = evaluate(
            spark,
            request.run,
            rules,
            request.settings,
            variables=request.variables,
            frames=request.frames,
            history=_history_in(store) if store else None,
            mutes=store.open_mutes() if store else (),
            held_back=request.held_back,
            may_publish=publisher.candidates,
            is_of_null_partition=request.is_of_null_partition,
            on_checkpoint=announcer.on_checkpoint if announcer else None,
        )
        found = request.amend(evaluated.report)
        report = replace(found, run=Report.judged(found.run, found.results).run)
        with _keeping_results(report):
            if evaluated.failure:
                raise evaluated.failure
            report = publisher.publish(report, evaluated)
        with _keeping_results(report):
            report = replace(report, earlier=request.other_runs(report, evaluated.tables))
        # A recheck of an earlier partition for late data can fail this run, but only now that the outputs are written.
        # Bad late data in another partition is no reason not to write this run's own partition.
        if not all(each.success for each in report.rechecks):
            report = replace(report, run=report.run.ended(RunStatus.FAILED, report.run.error))
        if request.settings.explain_failures:
            from airflow_dq_provider.runner.explaining import with_causes

            report = with_causes(report, request, rules, evaluated)
        if request.mode is Mode.RECORDED:
            _store(request, report, spark)
    return announcer.end(report) if announcer else report


def _store(request: Request, report: Report, spark: "SparkSession") -> None:
    """Save the run's results and its samples of failing rows.

    The store is written last, so that a run which it shows as finished has had everything else written.
    """
    from airflow_dq_provider.engine.lake import append_results
    from airflow_dq_provider.engine.writing.outputs import write_samples
    from airflow_dq_provider.store.secrets import sealed_samples
    from airflow_dq_provider.store.unsaved_results import keeping

    settings, store = request.settings, request.store
    samples = sealed_samples(report.samples, settings.encryption)
    samples_path = settings.samples.enabled and settings.samples.path
    # The results of a trial (a run with substituted data or rules) are not appended to `lake.results_table`, because
    # that table may have no column in which to mark them as such.
    results_table = not report.run.is_trial and settings.lake.results_table
    stored = replace(report, samples=[] if samples_path else samples)
    if store and (samples_path or results_table):
        with keeping(stored):
            store.require_open(report.run)
    with _keeping_results(report):
        if samples_path:
            write_samples(spark, samples_path, report.run_id, samples)
        if results_table:
            append_results(spark, results_table, report)
    if store:
        with keeping(stored):
            store.finish_run(stored)
    elif samples and not samples_path:
        _log.warning("The samples were not kept, as there is no store. Set samples.path.")


def _history_in(store: "Store") -> History:
    from airflow_dq_provider.store.history import StoredHistory

    return StoredHistory(store)


def _require_short_range(request: Request) -> None:
    """Raise if the run's range has too many dates, before the run is recorded in the store.

    The dates depend on the rules, so nothing is checked here if only the Spark driver can read the rules.
    """
    if request.run.range_start and not request.rules_are_in_lake:
        try:
            rules = request.choose_rules()
        except DQError:
            # The rules have a mistake. It is not raised here, so that the run is first recorded in the store, and then
            # ends with the mistake as its error.
            return
        request.dates_in_range(rules)


def _require_free_id(new: Run, store: "Store") -> None:
    if new.is_trial and (earlier := store.read_report(new.run_id)) and not earlier.run.is_trial:
        raise UsageError(f"This trial would replace the results of the run {new.run_id!r}. Give it another --run-id.")


def _is_wholly_held_back(request: Request) -> bool:
    tables = {table_key(rule.table_name) for rule in request.chosen or ()}
    has_no_table_left = bool(tables) and tables.issubset(request.held_back)
    return bool(request.earlier_problems) and (not request.held_back or has_no_table_left)


def _end_held_back(request: Request) -> Report:
    """End a run as failed, with all its rules skipped, because an earlier task did not pass.

    Spark is not started, and no alert is sent, because the earlier task's failure has already been announced.
    """
    reason = f"Held back: {', and '.join(request.earlier_problems)}."
    run = request.run.ended(RunStatus.FAILED, reason, Ending.HELD_BACK)
    report = Report(run, [held_back_result(run, rule, reason) for rule in request.chosen or ()])
    if store := request.results_store:
        store.finish_run(report)
    return report


def _end_with_no_rules(request: Request, error: NothingSelectedError) -> Report:
    report = Report(request.run.ended(RunStatus.FAILED, str(error)))
    if store := request.results_store:
        store.finish_run(report)
    announcer = _announcer_of(request)
    return announcer.end(report) if announcer else report


@contextmanager
def _keeping_results(report: Report) -> Iterator[None]:
    """Keep the report's results from being lost if the enclosed code raises a DQError, as when a write fails.

    The results are logged, and attached to the error as its `report`, with the run's status set to `error`. A
    StoreError is passed on untouched.
    """
    try:
        yield
    except StoreError:
        raise
    except DQError as error:
        from airflow_dq_provider.reports.console import render_report

        error.report = replace(report, run=report.run.ended(RunStatus.ERROR, str(error)))
        _log.error("%s", render_report(error.report, problems_only=True))
        raise


@contextmanager
def recording_crash(request: Request, announcer: "Announcer | None" = None) -> Iterator[None]:
    """If the enclosed code raises, end the run with the status `error`, send the alerts for a crash, and raise again.

    Where these contexts are nested, only the innermost one's record and alert take effect.
    """
    try:
        yield
    except BaseException as error:
        store = request.results_store
        is_bad_usage = isinstance(error, DQError) and error.exit_status == UsageError.exit_status
        ending = Ending.BAD_USAGE if is_bad_usage else None
        with suppress(StoreError):
            if store and isinstance(error, DQError) and error.report:
                crashed = error.report.run.model_copy(update={"ending": ending})
                # The report's samples are not stored with the crash, because they have not been encrypted yet.
                store.finish_run(replace(error.report, run=crashed, samples=[]))
            elif store:
                store.record_crash(request.run, crash_cause(error), ending)
        if announcer := announcer or _announcer_of(request):
            announcer.crash(error)
        raise


def _announcer_of(request: Request) -> "Announcer | None":
    return None if request.mode is Mode.DRY else announcer_for(request.run, request.settings, request.results_store)


def announcer_for(run: Run, settings: Settings, store: "Store | None") -> "Announcer | None":
    """The object that sends the run's events to its listeners, such as email or Slack.

    Returns None if no listener is configured, which saves a slow import.
    """
    if not settings.listeners:
        return None
    from airflow_dq_provider.listeners.announcer import Announcer
    from airflow_dq_provider.store.notices import StoredNotices

    return Announcer(run, settings, StoredNotices(store) if store else None)


def announce(report: Report, settings: Settings, store: "Store | None") -> Report:
    """Send the outcome of a finished run to its listeners, such as email or Slack.

    The returned report includes any errors of the listeners.
    """
    announcer = announcer_for(report.run, settings, store)
    return announcer.end(report) if announcer else report


def announce_crash(run: Run, error: BaseException, settings: Settings, store: "Store | None") -> None:
    if announcer := announcer_for(run, settings, store):
        announcer.crash(error)
