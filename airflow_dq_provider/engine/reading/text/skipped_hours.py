"""Finding local times that never occurred in their zone, such as 02:30 on the day that summer time starts.

Spark silently moves such a time forward, so that 02:30 and 03:30 become the same time.
"""

import re
from collections.abc import Callable, Mapping, Sequence

from pyspark.sql import DataFrame
from pyspark.sql.types import StringType, StructField, StructType, TimestampType

from airflow_dq_provider.checks.sql.tree import FALSE, Sql, all_of, any_of, sql
from airflow_dq_provider.engine.reading.dataset import Search
from airflow_dq_provider.engine.reading.files.nested_types import replaced, values_of
from airflow_dq_provider.engine.reading.text.text_files import parsed_cell

_FIXED_ZONE = re.compile(r"(Etc/)?(UTC|UCT|GMT|UT|Z|Zulu|Universal|Greenwich)?([+-]?[\d:]+)?")
# The zone UTC+14. To tell whether a time's text has an offset of its own, it is parsed in both the source's zone and
# this one: only a text with an offset gives the same instant twice. No zone with summer time is ever at UTC+14.
_OTHER_ZONE = "Etc/GMT-14"
_TIME = Sql("time")


def may_skip_hours(zone: str) -> bool:
    return not _FIXED_ZONE.fullmatch(zone)


def is_skipped(wall_clock: Sql, zone: str) -> Sql:
    """SQL that is true if `wall_clock`, a TIMESTAMP_NTZ, is a time that the zone's clocks skipped."""
    if not may_skip_hours(zone):
        return FALSE
    return sql("convert_timezone('UTC', {1}, convert_timezone({1}, 'UTC', {0})) != {0}", wall_clock, zone)


def search_for_skipped(
    fields: Sequence[StructField], options: Mapping[str, str], read: Callable[[StructType], DataFrame]
) -> tuple[Search, ...]:
    """Build the search for times in a CSV or JSON source that never occurred, as when summer time skips 02:30.

    The result is empty if `fields` have no TIMESTAMP, or the time zone has a fixed offset. `read` loads the source in a
    given schema, and is used to get the times as they were written.
    """
    zone, places = options.get("timezone", "UTC"), values_of(fields, TimestampType()).values()
    if not places or not may_skip_hours(zone):
        return ()

    def anywhere(test: Sql) -> Sql:
        return any_of(*(sql("exists({}, {} -> {})", values, _TIME, test) for values in places))

    # Only a time with no offset can fall in a skipped hour. To recognise one, its text is parsed in two zones, which
    # then gives two different instants.
    here, there = (parsed_cell(_TIME, TimestampType(), {**options, "timezone": each}) for each in (zone, _OTHER_ZONE))
    as_written = sql("from_utc_timestamp({}, {})", there, _OTHER_ZONE)
    was_moved = all_of(sql("{} != {}", here, there), sql("from_utc_timestamp({}, {}) != {}", here, zone, as_written))
    cause = (
        f"have a time that the clocks of {zone} skipped; declare the column as TIMESTAMP_NTZ, "
        "or set the option timeZone to the zone in which the file was written"
    )
    as_text = replaced(fields, TimestampType(), StringType())
    return (Search(anywhere(_follows_a_skip(zone)), lambda: read(as_text).where(anywhere(was_moved).text), cause),)


def _follows_a_skip(zone: str) -> Sql:
    """SQL that is true for an instant just after the clocks jumped forward, which is where Spark puts skipped times.

    If the clocks jump from 02:00 to 03:00, it is true from 03:00 until 04:00.
    """

    def offset(micros: Sql) -> Sql:
        return sql("(unix_micros(from_utc_timestamp(timestamp_micros({0}), {1})) - {0})", micros, zone)

    now = sql("unix_micros({})", _TIME)
    skip = sql("({} - {})", offset(now), offset(sql("({} - {})", now, 86_400 * 10**6)))
    return all_of(sql("{} > 0", skip), sql("{} != {}", offset(now), offset(sql("({} - {})", now, skip))))
