"""Failures that no driver lives to tell of, or that come before there is one."""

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
    """Tell the listeners of a crash. The store keeps them from hearing again what the driver has told them."""
    try:
        yield
    except (AirflowFailException, AirflowSkipException, TaskDeferred):
        raise
    except BaseException as error:
        # With the store down nothing remembers an alert, so only the last try sends one.
        is_left_to_a_retry = isinstance(error, StoreError) and context["ti"].try_number <= context["ti"].max_tries
        if not is_left_to_a_retry and (settings := task.listener_settings()):
            from airflow_dq_provider.runner.runner import announce_crash

            run, store = task_run(context, name).model_copy(update={"attempt": 0}), None  # No stored one has it.
            with suppress(DQError):
                store = task.settings().store
                # The last, as a stream's task has a run for each window.
                run = [run, *(each.run for each in reports_of_try(store, run))][-1]
            announce_crash(run, error, settings, store)
        raise


def alert_of_no_results(task: DQBaseOperator, report: Report) -> Report:
    if not (settings := task.listener_settings()):
        return report
    from airflow_dq_provider.runner.runner import announce

    return announce(report, settings, task.settings().store)
