"""The columns of a rule's `group_by`, and the text id that identifies a group both in Spark and in Python."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self
from zoneinfo import ZoneInfo

from airflow_dq_provider.checks.sql.columns import SINGLE_VALUES, Kind, Value
from airflow_dq_provider.checks.sql.comparisons import comparable, with_one_nan, without_negative_zero
from airflow_dq_provider.checks.sql.computed import (
    HIDDEN_PREFIX,
    Computed,
    CopyNumber,
    InOtherPartition,
    Previous,
    Repeats,
)
from airflow_dq_provider.checks.sql.elements import AnyElement
from airflow_dq_provider.checks.sql.extreme_dates import from_spark_text
from airflow_dq_provider.checks.sql.literals import moment_at
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import Sql, listed, sql
from airflow_dq_provider.common import exact_json
from airflow_dq_provider.common.errors import RuleError

# The id of one group of a `group_by`: its value in each grouping column, as the hexadecimal bytes of the value's text,
# joined by commas. Using bytes keeps apart two texts that are not valid UTF-8, which would reach Python as the same
# string.
GroupId = str

_NULL = "-"


@dataclass(frozen=True)
class Grouping:
    keys: tuple[Value, ...]
    names: tuple[str, ...] = field(compare=False)  # Each key's column name, as the rule wrote it.

    @classmethod
    def of(cls, table: Table, names: Sequence[str]) -> Self:
        # The column names are sorted, so that `group_by: [a, b]` and `group_by: [b, a]` can share a scan.
        in_order = tuple(sorted(names, key=table.folded))
        return cls(tuple(_key(table, name) for name in in_order), in_order)

    def on(self, other: Table) -> "Grouping":
        """Group the table `other` by columns of the same names, so that a group has the same id in both tables.

        Raises RuleError if a column's types in the two tables would give equal values different ids, as 1 and 1.00
        have.
        """
        there = Grouping.of(other, self.names)
        for ours, theirs in zip(self.keys, there.keys, strict=True):
            if (ours.kind, ours.type.scale) != (theirs.kind, theirs.type.scale):
                raise RuleError(
                    f"group_by: {ours.label} is {ours.type.name} here and {theirs.type.name} in {other.name}; "
                    "give it one type in both, by a source's schema or sql"
                )
        return there

    @cached_property
    def columns(self) -> dict[Sql, Sql]:
        """Maps each grouping column's SQL to the hidden column that holds its value during a scan."""
        return {key: Sql(f"{HIDDEN_PREFIX}group_{place}") for place, key in enumerate(self.keys)}

    @cached_property
    def id(self) -> Sql:
        """The SQL that computes the `GroupId` of the group that a row belongs to."""
        # A timestamp is identified by its microseconds. Its text would be the same for the two instants that share a
        # clock time when summer time ends.
        cells = (sql("unix_micros({})", key) if key.kind is Kind.TIMESTAMP else key for key in self.keys)
        parts = (sql("coalesce(hex(CAST(CAST({} AS STRING) AS BINARY)), {})", cell, _NULL) for cell in cells)
        return sql("concat_ws(',', {})", listed(parts))

    def key_of(self, group: GroupId, zone: ZoneInfo) -> dict[str, Any]:
        """Decode a group's id into its value in each grouping column, such as `{"country": "DE"}`, in JSON's types."""
        parts = zip(self.names, self.keys, group.split(","), strict=True)
        return {name: None if part == _NULL else _read(part, key, zone) for name, key, part in parts}

    def within_groups(self, node: Sql) -> Sql | None:
        """Rewrite one SQL node that compares rows, such as a uniqueness test, to compare only within each group.

        This is a callback for `Sql.rewritten`. It returns None for a node that needs no change.
        """
        match node:
            case Repeats() | CopyNumber():
                return replace(node, args=(*self.keys, *node.args))
            case InOtherPartition():
                there = Grouping.of(node.other, self.names).keys
                here, there_too = zip(*map(comparable, self.keys, there), strict=True)
                return replace(node, args=(*node.args, *here), other_keys=(*node.other_keys, *there_too))
            case Previous(args=(value, series, *order)):
                return replace(node, args=(value, listed([*self.keys, series]), *order))
            case AnyElement():
                args = tuple(arg.rewritten(self.within_groups) for arg in node.args)
                return replace(node, args=args, test=node.test.rewritten(self.within_groups))
        return None


@dataclass(frozen=True, kw_only=True)
class GroupConstants(Computed):
    """A join that gives each row the constants of its `group_by` group, such as that group's mean.

    `rows_json` is the small table to join, as JSON: `[[group id, constant, ...], ...]`, all as text. A row gets the
    inner list whose group id equals `args[0]`, or NULL if there is none.
    """

    rows_json: str


def _key(table: Table, name: str) -> Value:
    try:
        if table.is_in_array(name):
            raise RuleError(f"column {name!r} is inside an array; name a column with one value for each row")
        column = table.column(name)
    except RuleError as error:
        raise RuleError(f"group_by: {error}") from None
    if column.kind not in SINGLE_VALUES:
        raise RuleError(
            f"group_by: {column.label} is {column.type.name}; name a column or field that holds text, numbers, dates, "
            "timestamps or booleans"
        )
    # The text's collation is removed. Under a case-insensitive one, `de` and `DE` would be one group, and Spark would
    # pick either spelling as its key.
    return column.as_text() if column.kind is Kind.TEXT else without_negative_zero(with_one_nan(column))


def _read(hexadecimal: str, key: Value, zone: ZoneInfo) -> Any:
    text = bytes.fromhex(hexadecimal).decode(errors="backslashreplace")
    match key.kind:
        case Kind.TEXT:
            return text
        case Kind.BOOLEAN:
            return text == "true"
        case Kind.TIMESTAMP:
            return exact_json.plain(moment_at(int(text), zone))
        case Kind.DATE | Kind.LOCAL_TIMESTAMP:
            return exact_json.plain(from_spark_text(text))
        case Kind.FLOAT:
            return exact_json.plain(float(text))
    return exact_json.number(text) if key.type.scale else int(text)
