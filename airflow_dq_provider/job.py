"""Running a job. The entry script, the command line and the operator all come through here."""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from airflow_dq_provider.checks.registry import load_check_modules
from airflow_dq_provider.formats.console import dates
from airflow_dq_provider.model.errors import DQError, StoreError, UsageError
from airflow_dq_provider.model.levels import in_sequence
from airflow_dq_provider.model.outcomes import HELD_BACK, skipped_results
from airflow_dq_provider.model.rulebook import RuleBook
from airflow_dq_provider.model.run import Report, Run, RunStatus, crash_cause
from airflow_dq_provider.model.selection import NothingSelectedError, Selection
from airflow_dq_provider.model.settings import Settings
from airflow_dq_provider.model.slices import source_labels
from airflow_dq_provider.model.spec import JobSpec
from airflow_dq_provider.store import Store
from airflow_dq_provider.store.history import StoredHistory
from airflow_dq_provider.store.notices import StoredNotices
from airflow_dq_provider.store.sealing import saved_settings, sealed_samples
from airflow_dq_provider.store.unsaved import keeping

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from airflow_dq_provider.listeners.announcer import Announcer

Rules = RuleBook | Selection  # A selection stands for rules in the lake, which only a driver can read.
Driver = Callable[[Run, Rules], Report]

_log = logging.getLogger("airflow_dq_provider.progress")


def run_job(
    run: Run,
    selection: Selection,
    store: Store | None,
    driver: Driver,
    choose: Callable[[], Rules],
    settings: Settings | None = None,
) -> Report:
    """Open the run, `choose` its rules and have `driver` check them. The listeners of `settings` hear if that fails."""
    run = run.model_copy(update={"levels": selection.levels})
    if store:
        with recording_crash(run, None, settings):
            run = store.begin_run(run)
    with recording_crash(run, store, settings), store.beating(run) if store else nullcontext():
        try:
            rules = choose()
        except NothingSelectedError as error:
            return _nothing_selected(run, error, settings, store)
        return driver(run, rules)


def choose_rules(
    selection: Selection, given: RuleBook | None, settings: Settings, store: Store | None, variables: Mapping[str, str]
) -> RuleBook:
    """From those that are given, or else from the store's."""
    if given is None:
        given = store.read_rules() if store else RuleBook()
    return selection.choose(given, settings.sources, variables)


def drive(
    run: Run,
    rules: Rules,
    settings: Settings,
    store: Store | None,
    variables: Mapping[str, str],
    where: str | None = None,
    *,
    sequential: bool = False,
    held_back: Collection[str] = (),
) -> Report:
    """Be the driver of an open run: start Spark at `where`, check the rules and store the results.

    The tables of `held_back` failed an earlier task, so their rules are skipped.
    """
    from airflow_dq_provider.engine.runtime.session import spark_session

    run = run.model_copy(update={"settings": saved_settings(settings), "source_variables": source_labels(settings)})
    _log.info("%s", dates(run, settings))
    with recording_crash(run, store, settings):
        load_check_modules(settings.check_modules)
        tables = [rule.table_name for rule in rules] if isinstance(rules, RuleBook) else []
        with spark_session(where, settings, tables) as spark:
            if isinstance(rules, Selection):
                try:
                    rules = rules.choose(_lake_rules(spark, settings, store), settings.sources, variables)
                except NothingSelectedError as error:
                    return _nothing_selected(run, error, settings, store)
            rules = in_sequence(rules) if sequential else rules
            return drive_on(spark, run, rules, settings, store, variables, held_back=held_back)


def drive_on(
    spark: "SparkSession",
    run: Run,
    rules: RuleBook,
    settings: Settings,
    store: Store | None,
    variables: Mapping[str, str],
    *,
    held_back: Collection[str] = (),
    amend: Callable[[Report], Report] = lambda report: report,
) -> Report:
    """Check an open run in a running session, store the report as `amend` leaves it, and tell the listeners."""

    def check(on_checkpoint: Callable[[Report], None] | None = None) -> Report:
        with recording_crash(run, store):
            report = _checked(spark, run, rules, settings, store, variables, held_back, on_checkpoint)
            return _saved(spark, amend(report), settings, store)

    return _announcer(run, settings, store).around(rules, check) if settings.listeners else check()


def drive_spec(spec: JobSpec, settings: Settings, store: Store, where: str | None) -> Report:
    """`settings` are the spec's, with their secrets filled in."""
    rules = spec.selection or RuleBook(spec.rules, spec.levels, spec.tables, spec.left_out)
    return drive(
        spec.run, rules, settings, store, spec.variables, where, sequential=spec.sequential, held_back=spec.held_back
    )


def rules_in_lake(settings: Settings, store: Store | None, where: str | None) -> RuleBook:
    from airflow_dq_provider.engine.runtime.session import spark_session

    with spark_session(where, settings) as spark:
        return _lake_rules(spark, settings, store)


@contextmanager
def recording_crash(run: Run, store: Store | None, settings: Settings | None = None) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        with suppress(StoreError):
            if store and isinstance(error, DQError) and error.report:
                store.finish_run(replace(error.report, samples=[]))  # They are not encrypted yet.
            elif store:
                store.record_crash(run, crash_cause(error))
        if settings:
            announce_crash(run, error, settings, store)
        raise


def announce_crash(run: Run, error: BaseException, settings: Settings, store: Store | None) -> None:
    if settings.listeners:
        _announcer(run, settings, store).crash(error)


def announce(report: Report, settings: Settings, store: Store | None) -> Report:
    """Tell the listeners of a run that has ended. The report comes back with their errors."""
    return _announcer(report.run, settings, store).end(report) if settings.listeners else report


def _announcer(run: Run, settings: Settings, store: Store | None) -> "Announcer":
    from airflow_dq_provider.listeners.announcer import Announcer

    return Announcer(run, settings, StoredNotices(store) if store else None)


def _lake_rules(spark: "SparkSession", settings: Settings, store: Store | None) -> RuleBook:
    """The levels and the tables' options are still the store's."""
    from airflow_dq_provider.engine.writing.lake import read_rules

    if not settings.lake.rules_table:
        raise UsageError("The rules are to come from the lake, but the driver's settings have no lake.rules_table.")
    stored = store.read_rules() if store else RuleBook()
    return RuleBook(read_rules(spark, settings.lake.rules_table), stored.levels, stored.tables)


def _checked(
    spark: "SparkSession",
    run: Run,
    rules: RuleBook,
    settings: Settings,
    store: Store | None,
    variables: Mapping[str, str],
    held_back: Collection[str],
    on_checkpoint: Callable[[Report], None] | None,
) -> Report:
    from airflow_dq_provider.engine.evaluation import evaluate

    held = [rule for rule in rules if rule.table_name.lower() in held_back]
    free = [rule for rule in rules if rule.table_name.lower() not in held_back]
    report = evaluate(
        spark,
        run,
        RuleBook(free, rules.levels, rules.tables, rules.left_out),
        settings,
        variables=variables,
        history=StoredHistory(store) if store else None,
        mutes=store.open_mutes() if store else (),
        before_writing=partial(store.require_open, run) if store else None,
        on_checkpoint=on_checkpoint,
    )
    if not held:
        return report
    skipped = skipped_results(run, held, f"{HELD_BACK} the table did not pass an earlier level")
    judged = Report.judged(run, [*report.results, *skipped])
    return replace(report, run=judged.run, results=judged.results)


def _saved(spark: "SparkSession", report: Report, settings: Settings, store: Store | None) -> Report:
    """The store comes last, since a finished run must mean that all else was written."""
    from airflow_dq_provider.engine.writing.lake import append_results
    from airflow_dq_provider.engine.writing.outputs import write_samples
    from airflow_dq_provider.engine.writing.unwritten import keeping_results

    samples = sealed_samples(report.samples, settings.encryption)
    samples_path = settings.samples.enabled and settings.samples.path
    stored = replace(report, samples=[] if samples_path else samples)
    if store and (samples_path or settings.lake.results_table):
        with keeping(stored):
            store.require_open(report.run)
    with keeping_results(report):
        if samples_path:
            write_samples(spark, samples_path, report.run_id, samples)
        if settings.lake.results_table:
            append_results(spark, settings.lake.results_table, report)
    if store:
        with keeping(stored):
            store.finish_run(stored)
    elif samples and not samples_path:
        _log.warning("The samples were not kept, as there is no store. Set samples.path.")
    return report


def _nothing_selected(run: Run, error: NothingSelectedError, settings: Settings | None, store: Store | None) -> Report:
    report = Report(run.ended(RunStatus.FAILED, str(error)))
    if store:
        store.finish_run(report)
    return announce(report, settings, store) if settings else report
