"""The section `streaming:` of the settings, and the types that the engine and the `streams` package share."""

from datetime import timedelta
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import Field, field_validator

from airflow_dq_provider.common.durations import Interval
from airflow_dq_provider.settings.section import Section, anchored

# A row whose event time is more than this many seconds in the future is counted as `future`, and goes into no window.
MOST_SECONDS_AHEAD = 3600
# 1 January 1900, in seconds since 1970. A row with an earlier time counts as having no event time, because such times
# are placeholders like 0001-01-01.
EARLIEST_EVENT = -2_208_988_800


class Unjudged(StrEnum):
    """The reasons why a stream's row belongs to no time window, and so is not checked by any rule.

    Each value also names the folder of the checkpoint in which such rows wait.
    """

    LATE = "late"
    MALFORMED = "malformed"
    NO_EVENT_TIME = "no_event_time"
    FUTURE = "future"


# A stream saves the rows that it reads in Parquet folders that are partitioned by a number: the start of the row's
# window, in seconds since 1970. A row with no window gets one of these numbers instead, which are too low to be a
# window's start. Numbers are used because Spark partitions faster by number than by text.
SLOT_NUMBERS = {Unjudged.MALFORMED: -(10**12), Unjudged.NO_EVENT_TIME: -(10**13), Unjudged.FUTURE: -(10**14)}


def slot_named(number: int) -> str:
    return next(
        (reason.value for reason, reason_number in SLOT_NUMBERS.items() if reason_number == number), str(number)
    )


class Arrival(NamedTuple):
    """The count and the newest event time of those rows of a micro-batch that belong to one time window.

    Rows that fit in no window are grouped by the reason, such as `malformed`. The time is in seconds since 1970.
    """

    slot: str  # The start of the rows' window, or the `Unjudged` reason why they have no window.
    rows: int
    newest: float


class StreamingSettings(Section):
    trigger: Interval = timedelta(seconds=10)
    window: Interval = Field(default=timedelta(minutes=10), gt=timedelta(0))
    watermark: Interval = timedelta(minutes=5)
    idle_timeout: Interval = Field(default=timedelta(hours=1), gt=timedelta(0))
    allow_empty_windows: bool = False
    checkpoint_dir: str | None = None
    # The most windows that a stream keeps for another try. If a failure stops a window's outputs from being written,
    # its rows are kept, to be checked again after a repair. Beyond this number, the oldest window's rows are deleted.
    kept_windows: int = Field(default=500, ge=0)

    @field_validator("window")
    @classmethod
    def _is_whole_seconds(cls, window: timedelta) -> timedelta:
        if window.microseconds or window.days > 3660:
            raise ValueError("should be whole seconds, and at most ten years")
        return window

    def starting_at(self, folder: Path) -> Self:
        return self.model_copy(update={"checkpoint_dir": self.checkpoint_dir and anchored(self.checkpoint_dir, folder)})
