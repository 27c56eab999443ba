"""A table's data files as a listing or a log describes them, and which of them can hold a partition's rows."""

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

# The least and the greatest value of a column in a file, as text, with times in ISO form. Both are None if the file has
# only nulls.
Extent = tuple[str | None, str | None]

_ROUNDING = timedelta(milliseconds=1)  # Delta's statistics cut a time off after its milliseconds.


class DataFile(NamedTuple):
    name: str
    extents: Mapping[str, Extent]  # By a column's name in lower case. A column that is missing may have any value.

    def has_extents_for(self, partition: Partition) -> bool:
        return all(part.column.lower() in self.extents for part in partition.parts)

    def may_hold(self, partition: Partition, zone: ZoneInfo) -> bool:
        """False only if the file cannot have a row of the partition."""
        known = [part for part in partition.parts if part.column.lower() in self.extents]
        return all(_reaches(self.extents[part.column.lower()], part, zone) for part in known)


def extents_of_values(values: Mapping[str, str | None]) -> dict[str, Extent]:
    """The extents of columns that have one value in a whole file, as partition columns do."""
    return {name.lower(): (value, value) for name, value in values.items()}


@lru_cache(maxsize=2**16)  # A table may have a million files, but those of one partition have the same extent.
def _reaches(extent: Extent, part: Partition, zone: ZoneInfo) -> bool:
    """Whether the extent includes the partition's value. The column's type is unknown, so every type is tried."""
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
        first, last = (_on_the_clock(text, zone) for text in (least, greatest))
        return first < start + length and start - _ROUNDING < last
    return False


def _on_the_clock(text: str, zone: ZoneInfo) -> datetime:
    """An ISO date or time as the clocks of `zone` show it."""
    moment = datetime.fromisoformat(text)
    return moment.astimezone(zone).replace(tzinfo=None) if moment.tzinfo else moment
