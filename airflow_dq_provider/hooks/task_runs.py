"""The data-quality runs that belong to an Airflow task instance."""

from airflow.sdk import Context

from airflow_dq_provider.common.names import shortened
from airflow_dq_provider.results.run import Report, Run
from airflow_dq_provider.rules.rule import MAX_NAME_LENGTH
from airflow_dq_provider.store import Store


def task_run(context: Context, name: str | None = None) -> Run:
    """Build the `Run` of a task instance, without storing it.

    `name` is the last part of the run's id. It defaults to the task's id, with the map index if the task is mapped.
    """
    ti, dag_run = context["ti"], context["dag_run"]
    map_index = -1 if ti.map_index is None else ti.map_index
    return Run(
        run_id=_run_id(context, name or (ti.task_id if map_index < 0 else f"{ti.task_id}/{map_index}")),
        dag_id=ti.dag_id,
        dag_run_id=ti.run_id,
        task_id=ti.task_id,
        map_index=map_index,
        try_number=ti.try_number,
        task_url=ti.log_url,
        is_backfill=dag_run.run_type == "backfill",
        reference_date=dag_run.logical_date or dag_run.run_after,
    )


def reports_of_task(store: Store, run: Run) -> list[Report]:
    """The stored reports, oldest first, of all tries of the Airflow task instance that `run` belongs to."""
    reports = store.reports_of_dag_run(str(run.dag_id), str(run.dag_run_id))
    return [each for each in reports if (each.run.task_id, each.run.map_index) == (run.task_id, run.map_index)]


def reports_of_try(store: Store, run: Run) -> list[Report]:
    return [each for each in reports_of_task(store, run) if each.run.try_number == run.try_number]


def _run_id(context: Context, name: str) -> str:
    """The run id `<dag id>/<DAG run id>/<name>`.

    The id is the same for every try of the task, so that a retry replaces the earlier results.
    """
    return short_enough(f"{context['ti'].dag_id}/{context['ti'].run_id}/{name}")


def short_enough(run_id: str) -> str:
    """The run id, cut to fit the store's column. A cut id ends in a digest, so that it stays unique."""
    return shortened(run_id, MAX_NAME_LENGTH, digest_length=16)
