"""Running a job. The entry script, the command line and the operator all come through here."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from airflow_dq_provider.checks.registry import load_check_modules
from airflow_dq_provider.model.errors import DQError, StoreError
from airflow_dq_provider.model.levels import check_dependencies
from airflow_dq_provider.model.rulebook import RuleBook
from airflow_dq_provider.model.run import Report, Run, RunStatus
from airflow_dq_provider.model.selection import NothingSelectedError, Selection
from airflow_dq_provider.model.settings import Settings
from airflow_dq_provider.store import Store

Driver = Callable[[Run, RuleBook], Report]


def run_job(
    run: Run, selection: Selection, store: Store | None, driver: Driver, rules: RuleBook | None = None
) -> Report:
    """Open the run, select its rules and have `driver` check them. Without `rules` they are read from the store."""
    run = run.model_copy(update={"levels": selection.levels})
    if store:
        run = store.begin_run(run)
    with recording_crash(run, store):
        if rules is None:
            rules = store.read_rules() if store else RuleBook()
        try:
            selected = selection.apply(rules)
        except NothingSelectedError as error:
            return _stored(Report(run.ended(RunStatus.FAILED, str(error))), store)
        check_dependencies(rules)
        return driver(run, selected)


def drive(
    run: Run,
    rules: RuleBook,
    settings: Settings,
    store: Store | None,
    variables: Mapping[str, str],
    where: str | None = None,
) -> Report:
    """Be the driver of an open run: start Spark at `where`, check the rules and store the results."""
    from airflow_dq_provider.engine.evaluation import evaluate
    from airflow_dq_provider.engine.session import spark_session

    with recording_crash(run, store):
        load_check_modules(settings.check_modules)
        with spark_session(where, settings, (rule.table_name for rule in rules)) as spark:
            report = evaluate(spark, run, rules, settings, variables=variables)
            return _stored(report, store)


def _stored(report: Report, store: Store | None) -> Report:
    if store:
        store.finish_run(report)
    return report


@contextmanager
def recording_crash(run: Run, store: Store | None) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # Only our own messages are known to hold neither secrets nor cells.
        cause = str(error) if isinstance(error, DQError) else f"Stopped by {type(error).__name__}; see the run's log."
        with suppress(StoreError):
            if store:
                store.record_crash(run, cause)
        raise
