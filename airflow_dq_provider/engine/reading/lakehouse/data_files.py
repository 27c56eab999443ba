"""Telling which of a table's files may hold a partition's rows, from each file's minimum and maximum values.

Those values come from the names of partition folders, or from a Delta or Iceberg log.
"""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading.partitions import period_of
from airflow_dq_provider.rules.partitions import Partition

# A column's minimum and maximum in one file, as text, with times in ISO form. Both are None if the column has only
# nulls in that file.
Extent = tuple[str | None, str | None]

# Delta's file statistics truncate times to milliseconds, so a file's real maximum can be this much later than the
# recorded one.
_ROUNDING = timedelta(milliseconds=1)


class DataFile(NamedTuple):
    name: str
    # Each column's minimum and maximum in this file, by lower-case name. A column that is not listed may have any
    # value.
    extents: Mapping[str, Extent]

    def has_extents_for(self, partition: Partition) -> bool:
        return all(part.column.lower() in self.extents for part in partition.parts)

    def may_hold(self, partition: Partition, zone: ZoneInfo) -> bool:
        """Whether this file may have rows of the partition, judging by its columns' minimum and maximum values."""
        known = [part for part in partition.parts if part.column.lower() in self.extents]
        return all(_may_include(self.extents[part.column.lower()], part, zone) for part in known)


def extents_of_values(values: Mapping[str, str | None]) -> dict[str, Extent]:
    """Turn a file's partition values into a (minimum, maximum) pair for each column, by lower-case name.

    A partition column has one value in the whole file, so that value is both its minimum and its maximum.
    """
    return {name.lower(): (value, value) for name, value in values.items()}


# This function is cached because a table may have a million files, and the files of one partition have the same minimum
# and maximum.
@lru_cache(maxsize=2**16)
def _may_include(extent: Extent, part: Partition, zone: ZoneInfo) -> bool:
    """Whether a partition's value may lie between a column's minimum and maximum in one file.

    The column's type is not known here, so the values are compared as text, as numbers and as times.
    """
    least, greatest = extent
    if least is None or greatest is None:
        return False
    if least <= part.value <= greatest:
        return True
    with suppress(InvalidOperation):
        if Decimal(least) <= Decimal(part.value) <= Decimal(greatest):
            return True
    with suppress(ValueError, RuleError):
        start, length = period_of(part)
        first, last = (_as_local_time(text, zone) for text in (least, greatest))
        return first < start + length and start - _ROUNDING < last
    return False


def _as_local_time(text: str, zone: ZoneInfo) -> datetime:
    """Parse an ISO date or time, and return it as a local time in `zone`, with no time zone attached."""
    moment = datetime.fromisoformat(text)
    return moment.astimezone(zone).replace(tzinfo=None) if moment.tzinfo else moment
