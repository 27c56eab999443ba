"""What monitors keep of each slice of a table: a small summary of its data, and what they found unusual in it."""

from datetime import datetime
from typing import NamedTuple

from typing_extensions import TypedDict  # Before Python 3.12, pydantic refuses that of `typing`.

# Monitors compare with at most this many earlier slices (partitions or runs), which is eight weeks of daily data.
HISTORY_LENGTH = 56
# `Profile.repeats` counts duplicates by key column. Duplicates of the whole row are counted under this empty name.
WHOLE_ROW = ""
# A logarithm is multiplied by this and rounded before it is stored, so 2.3456 becomes 2346. Integers keep the stored
# JSON short.
LOG_UNITS = 1_000


class Segment(TypedDict):
    """The sampled rows that have one value in a column such as `country`."""

    rows: int
    nulls: dict[str, int]  # The number of nulls in each column among these rows. Columns with no nulls are left out.
    sizes: dict[str, list[int]]  # For each column of numbers, the mean and standard deviation of their logarithms.


class Profile(TypedDict):
    """The summary that monitors keep of one slice, which is one partition of a table or the table in one run.

    `rows`, `newest` and `repeats` are measured on all rows, and the other fields on a sample.
    """

    rows: int
    sampled_rows: int
    # The type of every column and struct field, including those that monitors ignore. It is empty if the slice was read
    # together with others, so that its own schema is unknown.
    types: dict[str, str]
    nulls: dict[str, int]  # For each column that monitors watch, the number of nulls among the sampled rows.
    # For each column of amounts, three integers: the number of non-zero values, and the mean and standard deviation of
    # their logarithms, in `LOG_UNITS`.
    sizes: dict[str, list[int]]
    # For each column of few distinct values, the number of rows with each value, counted in a separate sample. It is
    # None for a column that turned out to have too many values.
    values: dict[str, dict[str, int] | None]
    # Nulls and sizes for parts of the sample, keyed by column and then by value, as in `segments["country"]["DE"]`.
    segments: dict[str, dict[str, Segment]]
    newest: dict[str, int]  # The newest value in each of a few date or time columns, in seconds since 1970.
    # For each key column, the number of rows that duplicate another row's key. The first copy is not counted.
    repeats: dict[str, int]


class ProfiledSlice(NamedTuple):
    """A row of `dq_profiles`: the monitors' summary of one partition or run, with what they found unusual in it."""

    # The key that all profiles of one history share: a digest of the table, its partitioning and its source's
    # variables.
    series_key: str
    table_name: str
    # The time that the data belongs to: the start of the partition's period, or the run's reference date if there is no
    # partition.
    moment: datetime
    profile: Profile
    # For each monitor that failed, the names of the measurements that it found unusual, such as `nulls:price`,
    # including side effects. Later runs leave this slice out of those measurements' history.
    findings: dict[str, list[str]] | None = None
    # `dqctl accept` stores a copy of the row with this set to a monitor's name. What that monitor found unusual here
    # then counts as normal.
    accepted_monitor: str = ""
    # The id of the run whose monitors checked this data. It is None if the data was only measured afterwards, to serve
    # as history.
    judged_by: str | None = None
    # In a row that `dqctl accept` has made, this is the start of the earliest partition or run for which the accepted
    # change counts as normal.
    accepted_from: datetime | None = None


def empty_profile() -> Profile:
    return Profile(rows=0, sampled_rows=0, types={}, nulls={}, sizes={}, values={}, segments={}, newest={}, repeats={})
