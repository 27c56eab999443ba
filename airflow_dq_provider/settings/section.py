"""The base model and the helpers that all sections of the settings share."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict

SparkOption = Annotated[str, BeforeValidator(lambda value: str(value).lower() if isinstance(value, bool) else value)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, hide_input_in_errors=True)


def anchored(path: str, folder: Path) -> str:
    """Resolve a relative path against `folder`. An absolute path or a URI stays as it is."""
    return path if re.match(r"[A-Za-z][\w+.-]*:/", path) else str(folder / Path(path).expanduser())
