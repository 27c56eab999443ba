"""The section `streaming:` of the settings, and what a stream's parts say to each other."""

from datetime import timedelta
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import Field, field_validator

from airflow_dq_provider.common.durations import Interval
from airflow_dq_provider.settings.section import Section, anchored

MOST_SECONDS_AHEAD = 3600  # Of the clock. A row that is dated later than that gets no window.
EARLIEST_EVENT = -2_208_988_800  # 1900. Before it lie placeholders such as 0001-01-01, not events.


class Unjudged(StrEnum):
    """Why a row is in no window. These also name folders of a checkpoint."""

    LATE = "late"
    MALFORMED = "malformed"
    NO_EVENT_TIME = "no_event_time"
    FUTURE = "future"


# Spark writes folders faster by number than by text. No window starts this early.
SLOT_NUMBERS = {Unjudged.MALFORMED: -(10**12), Unjudged.NO_EVENT_TIME: -(10**13), Unjudged.FUTURE: -(10**14)}


def slot_named(number: int) -> str:
    return next((reason.value for reason, its in SLOT_NUMBERS.items() if its == number), str(number))


class Arrival(NamedTuple):
    """Some rows of one micro-batch. Times are seconds since 1970."""

    slot: str  # The start of their window, or why they have none.
    rows: int
    newest: float


class StreamingSettings(Section):
    trigger: Interval = timedelta(seconds=10)
    window: Interval = Field(default=timedelta(minutes=10), gt=timedelta(0))
    watermark: Interval = timedelta(minutes=5)
    idle_timeout: Interval = Field(default=timedelta(hours=1), gt=timedelta(0))
    allow_empty_windows: bool = False
    checkpoint_dir: str | None = None
    kept_windows: int = Field(default=500, ge=0)  # Of those that published nothing, and wait for a repair.

    @field_validator("window")
    @classmethod
    def _is_whole_seconds(cls, window: timedelta) -> timedelta:
        if window.microseconds or window.days > 3660:
            raise ValueError("should be whole seconds, and at most ten years")
        return window

    def starting_at(self, folder: Path) -> Self:
        return self.model_copy(update={"checkpoint_dir": self.checkpoint_dir and anchored(self.checkpoint_dir, folder)})
