"""Failures that no driver lives to tell of, or that come before there is one."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from airflow.providers.common.compat.sdk import AirflowFailException, AirflowSkipException, TaskDeferred
from airflow.sdk import Context

from airflow_dq_provider.hooks.settings import listener_settings
from airflow_dq_provider.model.errors import DQError, StoreError
from airflow_dq_provider.model.run import Report, Run
from airflow_dq_provider.model.settings import Settings
from airflow_dq_provider.operators.base import DQBaseOperator
from airflow_dq_provider.operators.plan import run_id_of


def task_run(context: Context, name: str | None = None) -> Run:
    """The run of a task instance, not yet opened. `name` is the end of its id, by default the task's."""
    ti, dag_run = context["ti"], context["dag_run"]
    map_index = -1 if ti.map_index is None else ti.map_index
    return Run(
        run_id=run_id_of(context, name or (ti.task_id if map_index < 0 else f"{ti.task_id}/{map_index}")),
        dag_id=ti.dag_id,
        dag_run_id=ti.run_id,
        task_id=ti.task_id,
        map_index=map_index,
        try_number=ti.try_number,
        task_url=ti.log_url,
        is_backfill=dag_run.run_type == "backfill",
        reference_date=dag_run.logical_date or dag_run.run_after,
    )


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
        if not is_left_to_a_retry and (settings := _listener_settings(task)):
            from airflow_dq_provider.job import announce_crash

            run, store = task_run(context, name).model_copy(update={"attempt": 0}), None
            with suppress(DQError):
                store = task.settings().store
                if (stored := store.read_report(run.run_id)) and stored.run.try_number == run.try_number:
                    run = stored.run
            announce_crash(run, error, settings, store)
        raise


def alert_of_no_results(task: DQBaseOperator, report: Report) -> Report:
    if not (settings := _listener_settings(task)):
        return report
    from airflow_dq_provider.job import announce

    return announce(report, settings, task.settings().store)


def _listener_settings(task: DQBaseOperator) -> Settings | None:
    return listener_settings(task.settings_file(), {name: str(value) for name, value in (task.variables or {}).items()})
