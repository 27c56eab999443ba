"""Which partition of a table a run reads for its reference date, and which partitions come before that one."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo

from airflow_dq_provider.common.durations import period_of_format, shifted
from airflow_dq_provider.rules.rule import TableOptions

MOST_EARLIER_PARTITIONS = 2500

# The `value` of the special partition that holds the rows whose partition column is null or empty.
NULL_PARTITION = "null"


@dataclass(frozen=True)
class Partition:
    """One partition of a table.

    With several partition columns, the fields are comma-separated: column `year,month`, format `%Y,%m`, value
    `2024,01`.
    """

    column: str
    format: str
    value: str

    @classmethod
    def of(
        cls, options: TableOptions, reference_date: datetime, time_zone: str, *, is_null: bool = False
    ) -> Self | None:
        """The partition that a run with this reference date checks, or None if the table has no partitions.

        With `is_null`, it is instead the special partition of the rows whose partition column is null.
        """
        if not options.partition_column:
            return None
        if is_null:
            return cls(options.partition_column, options.partition_format, NULL_PARTITION)
        moment = shifted(reference_date.astimezone(ZoneInfo(time_zone)), options.partition_offset)
        return cls(options.partition_column, options.partition_format, moment.strftime(options.partition_format))

    @property
    def is_null(self) -> bool:
        """Whether this partition holds the rows that have a null, or text that is no date, in any partition column."""
        return self.value == NULL_PARTITION

    @property
    def parts(self) -> list["Partition"]:
        """The partition split into one single-column `Partition` for each of its columns."""
        if "," not in self.column:
            return [self]
        names = self.column.split(",")
        values = [self.value] * len(names) if self.is_null else self.value.split(",")
        columns = zip(names, self.format.split(","), values, strict=True)
        return [Partition(*map(str.strip, fields)) for fields in columns]


class DatedPartition(NamedTuple):
    reference_date: datetime  # The reference date of a run that would check this partition.
    partition: Partition


def earlier_partitions(
    options: TableOptions, reference_date: datetime, time_zone: str, most: int = MOST_EARLIER_PARTITIONS
) -> list[DatedPartition]:
    """Up to `most` partitions before the one that a run checks, newest first, whether or not they exist.

    The list is empty if the table has no partitions, or if their format has no year, as values such as `01-31` then
    repeat.
    """
    if not options.partition_column or not re.search("%[YyGF]", options.partition_format):
        return []
    step = period_of_format(options.partition_format)
    local = reference_date.astimezone(ZoneInfo(time_zone))
    # The table's `partition_offset` is applied first, and only then are whole days, months and so on subtracted. The
    # other order could skip a month, because months differ in length.
    own = shifted(local, options.partition_offset)
    dates = {own.strftime(options.partition_format): reference_date}
    # Stepping back by years can pass the year 1, which Python's dates cannot hold. The list then ends there.
    with suppress(OverflowError, ValueError):
        for back in range(1, most + 1):
            value = (own - step * back).strftime(options.partition_format)
            dates.setdefault(value, (local - step * back).astimezone(UTC))
    column, spelling = options.partition_column, options.partition_format
    return [DatedPartition(date, Partition(column, spelling, value)) for value, date in dates.items()][1:]
