"""What monitors keep of each slice of a table: a small summary of its data, and what they found unusual in it."""

from datetime import datetime
from typing import NamedTuple

from typing_extensions import TypedDict  # Before Python 3.12, pydantic refuses that of `typing`.

HISTORY_LENGTH = 56  # How many earlier slices monitors compare with: eight weeks of days.
WHOLE_ROW = ""  # In `Profile.repeats`, the name under which repeats of whole rows are counted.
# Logarithms are stored as whole numbers of this many to the power of ten, which keeps a profile short and exact.
LOG_UNITS = 1_000


class Segment(TypedDict):
    """The sampled rows that have one value in a column such as `country`."""

    rows: int
    nulls: dict[str, int]  # Only the columns that have nulls.
    sizes: dict[str, list[int]]  # For each column of numbers, the mean and standard deviation of their logarithms.


class Profile(TypedDict):
    """A summary of one slice. `rows`, `newest` and `repeats` are of all rows, and the rest is of the sampled rows."""

    rows: int
    sampled_rows: int
    types: dict[str, str]  # Every column and field of a struct, watched or not. Empty if the slice's own are unknown.
    nulls: dict[str, int]  # Every watched column.
    # For each column of numbers: how many are not zero, and the mean and standard deviation of their logarithms.
    sizes: dict[str, list[int]]
    # For each column of few values, the rows of each value, in a sample of its own. None if it had too many values.
    values: dict[str, dict[str, int] | None]
    segments: dict[str, dict[str, Segment]]  # By the column that divides the rows, and then by its value.
    newest: dict[str, int]  # For each column of times, the latest, in seconds since 1970.
    repeats: dict[str, int]  # For each key, the rows that repeat an earlier row's value.


class ProfiledSlice(NamedTuple):
    """A row of `dq_profiles`."""

    series_key: str  # A digest of the table, its partition column and its source's variables.
    table_name: str
    moment: datetime  # The start of the partition's period, or else the run's reference date.
    profile: Profile
    # For each monitor that failed, the subjects that were unusual because of its incident, such as `nulls:price`.
    findings: dict[str, list[str]] | None = None
    # Set in the copy of a row that `dqctl accept` makes: the monitor whose findings are the new normal.
    accepted_monitor: str = ""
    judged_by: str | None = None  # The run that judged the slice. None if the slice was only measured, as history.
    # Set with `accepted_monitor`: the moment of the first slice that is judged by the new normal.
    accepted_from: datetime | None = None


def empty_profile() -> Profile:
    return Profile(rows=0, sampled_rows=0, types={}, nulls={}, sizes={}, values={}, segments={}, newest={}, repeats={})
