"""Code for launchers whose Spark driver is another process: the job's default options, and reading its outcome."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from airflow_dq_provider.common.errors import SparkError, StoreError, SupersededError, UsageError
from airflow_dq_provider.results.run import Ending, Report, Run, RunStatus
from airflow_dq_provider.store import Store

# The Spark options that a job on a cluster gets unless the user sets them. Without Hive's catalog, Spark would see none
# of the tables in the cluster's metastore.
CLUSTER_DEFAULTS = {"spark.sql.catalogImplementation": "hive"}


def stored_report(store: Store, run: Run) -> Report:
    """Read from the store the finished report of this attempt of the run.

    Raises if the Spark driver crashed or left no report. The report of any other attempt is refused, so that an earlier
    success cannot make this task pass.
    """
    report = store.read_report(run.run_id)
    if report is None or report.run.attempt != run.attempt:
        raise SupersededError(f"Another try has taken over run {run.run_id!r}, so this one has no verdict.")
    if report.status is RunStatus.RUNNING:
        raise SparkError("The Spark driver ended without storing results. Check that it uses this task's store.")
    if report.status is RunStatus.ERROR:
        raise _error_type(report.run)(report.run.error)
    return report


@contextmanager
def naming_the_drivers_error(store: Store, run: Run) -> Iterator[None]:
    """If the enclosed work raises because the Spark driver failed, add the driver's own error to the message.

    The driver saves that error in the store, and it says more than an exit status does.
    """
    try:
        yield
    except (SparkError, UsageError) as error:
        with suppress(StoreError):
            report = store.read_report(run.run_id)
            if report and report.run.attempt == run.attempt and report.status is RunStatus.ERROR:
                raise _error_type(report.run)(f"{report.run.error}\n{error}") from None
        raise


def _error_type(crashed: Run) -> type[UsageError | SparkError]:
    """The error to raise for a run whose driver crashed. Airflow retries after a SparkError, but not a UsageError."""
    return UsageError if crashed.ending is Ending.BAD_USAGE else SparkError
