"""Finding the runs that ended in an error, such as a crash, and whose data no later run has checked."""

from datetime import datetime
from itertools import islice
from typing import Any

from sqlalchemy import ColumnElement, Connection, case, func, select

from airflow_dq_provider.results.health import Audience
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.rules.partitions import Partition
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.store.runs import TASK, recent_runs, seen_by
from airflow_dq_provider.store.tables import dq_results, dq_runs


def broken_runs(
    connection: Connection, audience: Audience, since: datetime, limit: int, book: RuleBook, time_zone: str
) -> list[Run]:
    """The latest `limit` runs since `since` that ended with an error message and that no later run has made up for.

    Such a run crashed, selected no rule, or was skipped because an upstream task did not pass. A later run makes up for
    it if the later run has the same task and source variables (such as `region=eu`), and either has a reference date
    that is no earlier, or checked the same partitions. Trial runs are left out.
    """
    runs = dq_runs.c

    def newest_date_since(*group: ColumnElement[Any]) -> ColumnElement[datetime]:
        """SQL for the latest reference date among the runs that started after a run and share its `group` columns."""
        return func.max(runs.reference_date).over(partition_by=group, order_by=runs.started_at.desc(), rows=(None, -1))

    # A crash normally counts as repaired by a later run of the same task with the same source variables, such as
    # `region=eu`. If the crashed run recorded no variables, a later run of its task with any variables will do.
    newest = case(
        (runs.source_variables.is_(None), newest_date_since(*TASK)),
        else_=newest_date_since(*TASK, runs.source_variables),
    )
    recent = (
        select(runs.run_id, runs.reference_date, runs.started_at, runs.error, newest.label("newest"))
        .where(seen_by(audience), runs.started_at >= since, ~runs.is_trial)
        .subquery()
    ).c
    # A later run repairs a crash if its reference date is no earlier than the crashed run's. If the crashed run's date
    # was in the future, as with a mistyped year, that run's start time is used instead, or the crash would never clear.
    is_older = (recent.newest < recent.reference_date) & (recent.newest < recent.started_at)
    not_made_up_for = select(recent.run_id).where(recent.error.is_not(None), recent.newest.is_(None) | is_older)
    found = recent_runs(connection, None, runs.run_id.in_(not_made_up_for))
    return list(islice((run for run in found if not _were_partitions_checked(connection, run, book, time_zone)), limit))


def _were_partitions_checked(connection: Connection, broken: Run, book: RuleBook, time_zone: str) -> bool:
    """Whether a later run of the task checked the partitions that the crashed run would have checked.

    The later run may have an earlier reference date, because many reference dates fall in one partition, as all the
    hours of a day do in a daily one.
    """
    runs, results = dq_runs.c, dq_results.c
    later = select(runs.run_id).where(*(column == getattr(broken, column.name) for column in TASK), ~runs.is_trial)
    later = later.where(runs.started_at > broken.started_at, runs.finished_at.is_not(None), runs.error.is_(None))
    if broken.source_variables:
        later = later.where(runs.source_variables == broken.source_variables)
    nearest = connection.scalar(later.order_by(runs.reference_date.desc()).limit(1))
    read = select(results.table_name, results.partition_value).distinct()
    partitions = connection.execute(read.where(results.run_id == nearest, results.partition_value.is_not(None))).all()
    return bool(partitions) and all(
        (partition := Partition.of(book.options_of(table), broken.reference_date, time_zone))
        and partition.value == value
        for table, value in partitions
    )
