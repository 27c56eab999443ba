"""What `dqctl explain` finds about a failed rule."""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict

FILE_COLUMN = "dq_file"  # If the cause of a failure is one of the table's input files, `Cause.column` has this name.


class Cause(BaseModel):
    """A set of rows that is likely to have caused a failure, such as the rows with `country = DE`.

    If the rows are picked by values in several columns, `column` and `value` are lists.
    """

    model_config = ConfigDict(frozen=True)

    column: str | list[str]
    value: Any
    element_count: int
    # How many of the cause's rows fail the rule. If the data was compared with earlier data, this is instead by how
    # much the number of the cause's rows has changed.
    unexpected_count: int
    # The next three fields are set only if the failed data was compared with earlier data. The last two of them are set
    # only if the rule measures a sum or a mean.
    usual_count: int | None = None
    observed_value: float | None = None
    usual_value: float | None = None
    text: str = ""

    @property
    def terms(self) -> dict[str, Any]:
        """The column values that pick out the cause's rows, such as `{"country": "DE"}`."""
        if isinstance(self.column, str):
            return {self.column: self.value}
        return dict(zip(self.column, self.value, strict=True))

    def as_dict(self) -> dict[str, Any]:
        """The cause's fields for JSON. The fields about earlier data are left out if there was no such comparison."""
        return {name: value for name, value in self if name in self.model_fields_set}


@dataclass(frozen=True)
class Explanation:
    summary: str  # A text for the user that says what was examined and, if `causes` is empty, why no cause is named.
    causes: tuple[Cause, ...] = ()  # The causes that were found, the likeliest first.
