"""Choosing the earlier data with which to compare a failed volume, aggregate or trend rule, to see what changed."""

from dataclasses import replace
from typing import NamedTuple

from dateutil.relativedelta import relativedelta

from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading import partitions
from airflow_dq_provider.engine.reading.sources import for_the_date
from airflow_dq_provider.engine.stored_run import StoredRun
from airflow_dq_provider.results.result import Result
from airflow_dq_provider.results.run import Report


class Checked(NamedTuple):
    """One rule's result, with the stored run through which the data that it judged can be read again."""

    run: StoredRun
    result: Result


def previous_period(failed: Checked) -> Checked | None:
    """Copy a failed run and its result, with their date and partition moved one period back.

    A rule that has never passed has no good data to compare a failure with, so the copy is used to read the previous
    partition instead, or the previous day for a table with no partition. None if the partition is not a period of time.
    """
    run, result = failed
    stats, length = run.stats_of(result.table_name), relativedelta(days=1)
    partition = run.partition_of(result.table_name) if result.partition_value else None
    if partition:
        try:
            start, length = partitions.period_of(partition)
        except (RuleError, ValueError):
            return None
        partition = replace(partition, value=(start - length).strftime(partition.format))
    dated = {"reference_date": result.reference_date - length}
    moved = {**dated, "partition_value": partition and partition.value}
    report = Report(
        run.report.run.model_copy(update=dated),
        [each.model_copy(update=moved) for each in run.report.results],
        [stats.model_copy(update={**moved, "input_count": 0})] if stats else [],
    )
    earlier = StoredRun(run.tables.spark, run.tables.settings, report, run.book, run.frames)
    return Checked(earlier, result.model_copy(update=moved))


def is_same_data(first: Checked, second: Checked) -> bool:
    """Whether two runs' results point to the same data, so that comparing that data cannot explain a failure.

    That is so for a table that is overwritten each day: reading it again for either run gives today's rows.
    """

    def data_read_for(checked: Checked) -> tuple[object, ...]:
        tables, name = checked.run.tables, checked.result.table_name
        source = tables.source(name)
        # A source that is a query may read any other source, and any Delta or Iceberg table. So it gives the same rows
        # only if all of those are the same in both runs.
        sources = [*tables.settings.sources.values()] if source and source.sql else [source]
        versions = checked.run.report.run.table_versions or {}
        version = versions if source and source.sql else versions.get(tables.key(name))
        described = [for_the_date(repr(dict(each)), tables) for each in sources if each]
        return checked.result.partition_value, version, described

    return data_read_for(first) == data_read_for(second)
