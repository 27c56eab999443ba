"""The reference dates of the runs that check a range of dates, or the partitions within a table's `lookback`."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import count, takewhile
from zoneinfo import ZoneInfo

from dateutil.relativedelta import relativedelta

from airflow_dq_provider.common.durations import period_of_format, shifted
from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.common.limits import MAX_RUNS
from airflow_dq_provider.rules.partitions import Partition
from airflow_dq_provider.rules.rule import TableOptions, table_key
from airflow_dq_provider.rules.rulebook import RuleBook


def dates_in_range(
    rules: RuleBook, start: datetime, last: datetime, end: datetime, time_zone: str
) -> dict[datetime, set[str]]:
    """For a range of dates, each reference date that needs a run, with the lower-case names of the tables to check.

    The oldest date comes first. Each table is checked once for each of its partitions, or once a day if it has none.
    `last` is the range's last date as the user gave it. `end` is the same moment, or the end of that day if the user
    gave no time.
    """
    alike: dict[TableOptions, set[str]] = defaultdict(set)
    for key in {table_key(rule.table_name) for rule in rules}:
        alike[_scheduling_options(rules.options_of(key))].add(key)
    found: dict[datetime, set[str]] = defaultdict(set)
    for options, keys in alike.items():
        for date in _one_date_for_each_partition(options, start, last, end, time_zone):
            found[date] |= keys
            if len(found) > MAX_RUNS:
                raise UsageError(
                    f"The range needs more than {MAX_RUNS:,} runs, which is the limit. Split it: "
                    f"the first part can end before {max(found).astimezone(ZoneInfo(time_zone)):%Y-%m-%d %H:%M}."
                )
    return dict(sorted(found.items()))


def partitions_in_lookback(
    options: TableOptions, reference_date: datetime, time_zone: str
) -> dict[Partition, datetime]:
    """The earlier partitions that a run may check again for late data, such as three days' with `lookback: 3d`.

    Each is mapped to a reference date with which a run would check it.
    """
    earliest = shifted(reference_date.astimezone(ZoneInfo(time_zone)), f"-{options.lookback}").astimezone(UTC)
    backwards = _steps(reference_date, -period_of_format(options.partition_format), time_zone)
    found: dict[Partition, datetime] = {}
    for date in [*takewhile(lambda date: date >= earliest, backwards), earliest]:
        found.setdefault(_partition_at(options, date, time_zone), date)
    del found[_partition_at(options, reference_date, time_zone)]
    return found


def _scheduling_options(options: TableOptions) -> TableOptions:
    """A table's options, reduced to those that decide on which dates of a range the table needs a run.

    Tables whose reduced options are equal can share one list of dates. A table with no partitions is treated as daily.
    """
    names = {"partition_format", "partition_offset"} if options.partition_column else set()
    return TableOptions(table_name="any", partition_column="any", **options.model_dump(include=names))


def _one_date_for_each_partition(
    options: TableOptions, start: datetime, last: datetime, end: datetime, time_zone: str
) -> Iterator[datetime]:
    previous, reached = None, start
    for reached in takewhile(end.__ge__, _steps(start, period_of_format(options.partition_format), time_zone)):
        # When the clocks go back, two different hours are written alike and so name one partition. It is checked once.
        if previous != (previous := _partition_at(options, reached, time_zone)):
            yield reached
    # The steps may stop short of the range's last date, whose partition must still be checked. Monthly steps from 15
    # January, for example, end on 15 February if the range ends on 10 March.
    if last > reached and _partition_at(options, last, time_zone) != previous:
        yield last


def _steps(start: datetime, step: relativedelta, time_zone: str) -> Iterator[datetime]:
    """Yield `start`, `start + step`, `start + 2 * step` and so on, in UTC.

    Steps of a day or more keep the local time of day when clocks change.
    """
    origin = start.astimezone(ZoneInfo(time_zone) if step.days or step.months or step.years else UTC)
    for number in count():
        try:
            yield (origin + step * number).astimezone(UTC)
        except (OverflowError, ValueError):  # The next step would lie outside the years that Python's dates can hold.
            return


def _partition_at(options: TableOptions, date: datetime, time_zone: str) -> Partition:
    partition = Partition.of(options, date, time_zone)
    assert partition
    return partition
