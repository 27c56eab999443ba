"""The rows of the control tables: a rule (`dq_rules`), a level (`dq_levels`) and a table's options (`dq_tables`)."""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from enum import StrEnum
from fnmatch import fnmatchcase
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator, model_validator

from airflow_dq_provider.common import exact_json
from airflow_dq_provider.common.durations import period_of_format, shifted
from airflow_dq_provider.common.errors import explain
from airflow_dq_provider.common.limits import MAX_RUNS, require_modest_kwargs

MAX_NAME_LENGTH = 255
_NOT_COLUMNS = ("origin", "unreadable")


def table_key(table_name: str) -> str:
    """The table's name in lower case, for comparing names. Letter case does not matter, as in Spark's catalog."""
    return table_name.lower()


def spelling_among(table_name: str, names: Collection[str]) -> str | None:
    """The entry of `names` that is this table's name, or None. An exact match wins over one in another letter case."""
    if table_name in names:
        return table_name
    return next((name for name in names if table_key(name) == table_key(table_name)), None)


class Severity(StrEnum):
    CRITICAL = "critical"
    WARNING = "warning"
    INFO = "info"


class Action(StrEnum):
    REPORT = "report"
    DROP = "drop"


class Stage(StrEnum):
    SOURCE = "source"
    OUTPUT = "output"


class Scope(StrEnum):
    PARTITION = "partition"
    TABLE = "table"


def _split_list(value: Any) -> Any:
    if isinstance(value, int):
        return [value]
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith("["):
        try:
            return exact_json.loads(value)
        except ValueError as error:
            raise ValueError(f"starts like a JSON list, but is none ({error}); write plain items with commas") from None
    return split_at_commas(value)


def split_at_commas(text: str) -> list[str]:
    """The items of a list that is typed on one line. A semicolon counts as a comma."""
    return [item.strip() for item in text.replace(";", ",").split(",") if item.strip()]


Listed = BeforeValidator(_split_list)
AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]
LevelNumber = Annotated[int, Field(gt=-(2**31), lt=2**31)]


class ControlRow(BaseModel):
    """A row that people type by hand: text is stripped, and a blank or NULL cell takes the field's default."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, row: Any) -> Any:
        return filled_cells(row) if isinstance(row, Mapping) else row


def filled_cells(row: Mapping[Any, Any]) -> dict[str, Any]:
    return {
        str(key): cell
        for key, value in row.items()
        if value is not None and (cell := value.strip() if isinstance(value, str) else value) != ""
    }


class Rule(ControlRow):
    rule_id: str = Field(default="", max_length=MAX_NAME_LENGTH)  # If the id is empty, `RuleBook` derives one.
    rule_level: LevelNumber = 1
    table_name: Name
    column_name: Name | None = None
    expectation_type: Annotated[Name, AnyCase]
    kwargs: dict[str, Any] = {}
    severity: Annotated[Severity, AnyCase] = Severity.CRITICAL
    action: Annotated[Action, AnyCase] = Action.REPORT
    stage: Annotated[Stage, AnyCase] = Stage.SOURCE
    scope: Annotated[Scope, AnyCase] = Scope.PARTITION
    enabled: bool = True
    description: str | None = None
    owner: Name | None = None
    tags: Annotated[tuple[str, ...], Listed] = ()
    runbook_url: str | None = None

    # These two fields are not columns of `dq_rules`. `origin` says where the rule was read, such as a file and line.
    # `unreadable` maps each field that could not be read to the reason.
    origin: str = Field(default="", repr=False)
    unreadable: dict[str, str] = {}

    @field_validator("kwargs", mode="before")
    @classmethod
    def _read_kwargs(cls, value: Any) -> Any:
        if isinstance(value, str):
            try:
                value = exact_json.loads(value)
            except (ValueError, RecursionError) as error:
                raise ValueError(f'not valid JSON ({error}); write an object such as {{"min_value": 0}}') from None
        if value is not None and not isinstance(value, Mapping):
            raise ValueError('should be an object such as {"min_value": 0}')
        require_modest_kwargs(value or {})
        return exact_json.plain(value or {})

    @classmethod
    def from_row(cls, row: Mapping[Any, Any], origin: str = "") -> Self:
        """Read a rule without raising: an invalid field takes its default, and its mistake is noted in `unreadable`."""
        unreadable = {key: f"unknown key {key!r}; remove it" for key in _NOT_COLUMNS if row.get(key) not in (None, "")}
        try:
            return cls.model_validate({**row, "origin": origin, "unreadable": unreadable})
        except ValidationError as error:
            fields = (str(mistake["loc"][0]) for mistake in error.errors())
            lines = explain(error, RULE_COLUMNS, "a parameter of the check goes under kwargs")
            unreadable |= dict(zip(fields, lines, strict=True))
        readable = {key: value for key, value in filled_cells(row).items() if key not in unreadable}
        placeholders = {"table_name": "?", "expectation_type": "?"}
        return cls.model_validate({**placeholders, **readable, "origin": origin, "unreadable": unreadable})

    def with_mistakes(self, by_field: Mapping[str, str]) -> Self:
        return self.model_copy(update={"unreadable": {**self.unreadable, **by_field}})

    def to_row(self) -> dict[str, Any]:
        return {column: getattr(self, column) for column in RULE_COLUMNS}

    def __eq__(self, other: object) -> bool:
        """Compare rules without `origin`, so that the same rule read from two places is equal."""
        return isinstance(other, Rule) and (self.to_row(), self.unreadable) == (other.to_row(), other.unreadable)

    def __hash__(self) -> int:
        return hash(self.rule_id)

    @property
    def rule_set(self) -> str | None:
        """The name of the rule set (a group of rules to reuse on many tables) that this rule is in, or None.

        A rule joins the set `ids` by having the table name `@ids`.
        """
        return self.table_name[1:] if self.table_name.startswith("@") else None

    @property
    def columns(self) -> list[str]:
        """The columns that the rule names, in `column_name` or in its kwargs."""
        named = [self.column_name or self.kwargs.get("column"), *map(self.kwargs.get, ("column_A", "column_B"))]
        if isinstance(listed := self.kwargs.get("column_list"), list):
            named += listed
        return [name for name in named if isinstance(name, str)]


RULE_COLUMNS = tuple(name for name in Rule.model_fields if name not in _NOT_COLUMNS)


class Level(ControlRow):
    rule_level: LevelNumber
    name: Name | None = None
    depends_on: Annotated[tuple[LevelNumber, ...], Listed] = ()


class TableOptions(ControlRow):
    table_name: Name  # A table's name, or a glob such as `sales.*`.
    partition_column: Name | None = None
    partition_format: Name = "%Y-%m-%d"
    partition_offset: Name | None = None
    # How far back a run looks for partitions that have changed since they were checked, such as `3d`. The run checks
    # the changed partitions again.
    lookback: Name | None = None
    allow_empty: bool = False
    owner: Name | None = None
    rule_sets: Annotated[tuple[str, ...], Listed] = ()
    # Whether the table gets monitors: automatic checks that compare it with its own history. If None, the next most
    # specific row of `dq_tables` that matches the table, such as `sales.*`, decides.
    monitor: bool | None = None
    monitor_severity: Annotated[Severity, AnyCase] = Severity.WARNING
    # Glob patterns for the columns that monitors watch. If there are none, all columns are watched.
    monitor_columns: Annotated[tuple[str, ...], Listed] = ()
    monitor_ignore: Annotated[tuple[str, ...], Listed] = ()

    @property
    def is_glob(self) -> bool:
        return any(symbol in self.table_name for symbol in "*?[")

    def matches(self, table_name: str) -> bool:
        return fnmatchcase(table_key(table_name), table_key(self.table_name))

    @field_validator("partition_offset")
    @classmethod
    def _is_an_offset(cls, offset: str | None) -> str | None:
        shifted(datetime.now(UTC), offset)
        return offset

    @field_validator("lookback")
    @classmethod
    def _is_a_length_of_time(cls, lookback: str | None) -> str | None:
        shifted(datetime.now(UTC), lookback and f"-{lookback}")
        return lookback

    @model_validator(mode="after")
    def _a_format_for_each_column(self) -> Self:
        columns = (self.partition_column or "").count(",") + 1
        if "%" not in self.partition_format or (columns > 1 and self.partition_format.count(",") + 1 != columns):
            raise ValueError("partition_format should be a strftime format such as %Y-%m-%d, one for each column")
        return self

    @model_validator(mode="after")
    def _monitor_options_take_effect(self) -> Self:
        has_options = self.monitor_columns or self.monitor_ignore or self.monitor_severity is not Severity.WARNING
        if has_options and self.monitor is None:
            raise ValueError(
                "monitor_severity, monitor_columns and monitor_ignore count only in a row that sets monitor; "
                "add monitor: true"
            )
        return self

    @model_validator(mode="after")
    def _lookback_covers_partitions(self) -> Self:
        if not self.lookback:
            return self
        if not self.partition_column:
            raise ValueError("lookback checks partitions again, so it needs a partition_column")
        # Compare the lookback with the longest allowed one by subtracting both from the same date. The year 9000 is
        # used so that a very long period does not go back past the year 1, which Python cannot represent.
        now = datetime(9000, 1, 1, tzinfo=UTC)
        if shifted(now, f"-{self.lookback}") < now - period_of_format(self.partition_format) * MAX_RUNS:
            raise ValueError(f"lookback covers more than {MAX_RUNS:,} partitions, which is the limit; shorten it")
        return self
