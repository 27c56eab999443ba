"""Alerts from a task, for failures that happen before a Spark driver starts or that kill the driver."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from airflow.providers.common.compat.sdk import AirflowFailException, AirflowSkipException, TaskDeferred
from airflow.sdk import Context

from airflow_dq_provider.common.errors import DQError, StoreError
from airflow_dq_provider.hooks.task_runs import reports_of_try, task_run
from airflow_dq_provider.operators.base import DQBaseOperator
from airflow_dq_provider.results.run import Report


@contextmanager
def alerting(task: DQBaseOperator, context: Context, name: str | None = None) -> Iterator[None]:
    """Tell the listeners if the enclosed work crashes.

    The store remembers which alerts were sent, so a crash that the driver has already announced is not sent twice.
    """
    try:
        yield
    except (AirflowFailException, AirflowSkipException, TaskDeferred):
        raise
    except BaseException as error:
        # While the store is down, sent alerts cannot be remembered, so only the task's last try sends one.
        is_left_to_a_retry = isinstance(error, StoreError) and context["ti"].try_number <= context["ti"].max_tries
        if not is_left_to_a_retry and (settings := task.listener_settings()):
            from airflow_dq_provider.runner.runner import announce_crash

            # Stored attempts count from 1, so attempt 0 cannot be mistaken for a stored attempt.
            run, store = task_run(context, name).model_copy(update={"attempt": 0}), None
            with suppress(DQError):
                store = task.settings().store
                # Prefer the last run that this try stored. A stream's task stores a run for each window.
                run = [run, *(each.run for each in reports_of_try(store, run))][-1]
            announce_crash(run, error, settings, store)
        raise


def alert_of_no_results(task: DQBaseOperator, report: Report) -> Report:
    """Announce a run that ended with an error message in place of results, as when no rule was selected."""
    if not (settings := task.listener_settings()):
        return report
    from airflow_dq_provider.runner.runner import announce

    return announce(report, settings, task.settings().store)
