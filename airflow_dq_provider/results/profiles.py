"""What monitors keep of each partition or run of a table: a small summary of the data, and what was unusual in it."""

from datetime import datetime
from typing import NamedTuple

from typing_extensions import TypedDict  # Before Python 3.12, pydantic refuses `typing.TypedDict`.

# Monitors compare new data with at most this many earlier partitions or runs, which is eight weeks of daily data.
HISTORY_LENGTH = 56
# `Profile.repeats` counts duplicates by key column. Duplicates of the whole row are counted under this empty name.
WHOLE_ROW = ""
# Monitors track the typical size of a column's numbers through their logarithms. A logarithm is multiplied by this and
# rounded before it is stored, so 2.3456 becomes 2346. Integers keep the stored JSON short.
LOG_UNITS = 1_000
# `Profile.types` has this for a column whose files disagree on its type, so that it cannot be read.
SEVERAL_TYPES = "several types"


class Segment(TypedDict):
    """A summary of the sampled rows that share one value in a column, such as the rows with `country = DE`."""

    rows: int
    nulls: dict[str, int]  # The number of nulls in each column among these rows. Columns with no nulls are left out.
    # The typical size of each numeric column's values in these rows: the mean and standard deviation of their
    # logarithms, multiplied by `LOG_UNITS`.
    sizes: dict[str, list[int]]


class Profile(TypedDict):
    """The summary that monitors keep of one partition of a table, or of the whole table in one run.

    `rows`, `newest` and `repeats` are measured on all rows, and the other statistics on a sample.
    """

    rows: int
    sampled_rows: int
    # The type of every column and struct field, including those that monitors ignore. It can be empty for an old
    # partition that was read together with others, because that partition's own schema is then unknown.
    types: dict[str, str]
    nulls: dict[str, int]  # For each column that monitors watch, the number of nulls among the sampled rows.
    # The typical size of the numbers in each column of amounts, as three integers: the count of non-zero values, and
    # the mean and standard deviation of their logarithms, multiplied by `LOG_UNITS`.
    sizes: dict[str, list[int]]
    # For each column of few distinct values, the number of rows with each value, counted in a separate sample. It is
    # None for a column that turned out to have too many values.
    values: dict[str, dict[str, int] | None]
    # Separate summaries of the sampled rows that share a value, keyed by column and then by value. For example,
    # `segments["country"]["DE"]` describes the rows with `country = DE`.
    segments: dict[str, dict[str, Segment]]
    newest: dict[str, int]  # The newest value in each of a few date or time columns, in seconds since 1970.
    # For each key column, the number of rows that duplicate another row's key. The first copy is not counted.
    repeats: dict[str, int]


class ProfiledSlice(NamedTuple):
    """A row of `dq_profiles`: the monitors' summary of one partition or run, with what they found unusual in it."""

    # Identifies the history that this row belongs to. It is a digest of the table, its partitioning and its source's
    # variables, such as `region=eu`.
    series_key: str
    table_name: str
    # The time that the data belongs to: the start of the partition's period, or the run's reference date if there is no
    # partition.
    moment: datetime
    profile: Profile
    # For each monitor that failed, the names of the measurements that it found unusual, such as `nulls:price`,
    # including those that are only side effects of the main problem. Later runs do not use this row as a normal example
    # of those measurements.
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
