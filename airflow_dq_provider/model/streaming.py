"""The section `streaming:` of the settings."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field

from airflow_dq_provider.model.duration import parse_duration
from airflow_dq_provider.model.section import Section, anchored


def _fixed_length(text: Any) -> Any:
    if isinstance(text, timedelta):
        return text
    if short := re.fullmatch(r"(\d{1,9})\s*(ms|millis?|milliseconds?)", str(text).strip()):
        return timedelta(milliseconds=int(short[1]))
    length = parse_duration(str(text))
    if length.months or length.years:
        raise ValueError("should be a fixed length; use days, not months or years")
    return timedelta(days=length.days, hours=length.hours, minutes=length.minutes, seconds=length.seconds)


Interval = Annotated[timedelta, BeforeValidator(_fixed_length)]


class StreamingSettings(Section):
    trigger: Interval = timedelta(seconds=10)
    window: Interval = Field(default=timedelta(minutes=10), gt=timedelta(0))
    watermark: Interval = timedelta(minutes=5)
    allow_empty_windows: bool = False
    checkpoint_dir: str | None = None

    def starting_at(self, folder: Path) -> Self:
        return self.model_copy(update={"checkpoint_dir": self.checkpoint_dir and anchored(self.checkpoint_dir, folder)})
