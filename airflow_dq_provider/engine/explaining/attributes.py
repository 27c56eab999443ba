"""The facts about a row that may explain a failure: a column's value, a time's date or hour, or the row's file."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any
from urllib.parse import unquote

from airflow_dq_provider.checks.sql.columns import SINGLE_VALUES, ColumnType, Kind
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import Sql, quoted, sql
from airflow_dq_provider.engine.reading.dataset import FILE, Dataset
from airflow_dq_provider.results.causes import FILE_COLUMN

_LONGEST_TEXT = 200
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d")
_PARTS_OF_A_TIME = (("date", range(10), Kind.DATE), ("hour", range(11, 13), Kind.INTEGER))

Cells = Sequence[str | None]


@dataclass(frozen=True)
class Attribute:
    """Something that is known of each row and could be a cause, such as a column's value, or the hour of a time.

    Every attribute is read as text, so that all types are treated alike.
    """

    name: str
    kind: Kind
    column: str  # The column that the attribute comes from, such as `placed` for the attribute `hour(placed)`.
    # The characters of the column's text that make up the attribute, such as a timestamp's hour. None for all of them.
    part: range | None = None

    def text(self, column: Sql) -> Sql:
        if self.part is None:
            return column
        return sql("substring({}, {}, {})", column, self.part.start + 1, len(self.part))

    def value(self, text: str | None) -> Any:
        """Convert a cell that was read as text back to the value to show in a cause, such as "7" to the number 7.

        Numbers and booleans are converted, a file's URL is unquoted, and anything else stays text.
        """
        if text is None:
            return None
        if self.column == FILE_COLUMN:
            return unquote(text)
        if self.kind is Kind.INTEGER and text.lstrip("-").isdecimal():
            return int(text)
        if self.kind in (Kind.DECIMAL, Kind.FLOAT) and Decimal(text).is_finite():
            return Decimal(text) if self.kind is Kind.DECIMAL else float(text)
        return text == "true" if self.kind is Kind.BOOLEAN else text


def texts_of(dataset: Dataset, left_out: Collection[str], *, with_folders: bool) -> dict[Attribute, Sql]:
    """List what could explain a failure in this table, each with the SQL that reads its value as text.

    That is every column or struct field that is not an array, map or struct, and the row's file if that is known.
    `left_out` names columns to skip. Without `with_folders`, a file is given by its name and not its full path.
    """
    table, texts = dataset.table, {}
    skipped = [tuple(step.name for step in steps) for name in left_out if (steps := table.find(name))]
    for path in _paths(table, [(each.name, ColumnType.of(each.dataType)) for each in table.schema]):
        if path[0] not in table.mixed_columns and not any(path[: len(each)] == each for each in skipped):
            column = table.written(".".join(map(quoted, path)))
            name = ".".join(quoted(each) if "." in each else each for each in path)
            texts[Attribute(name, column.kind, name)] = _cut(column.as_text(), column.kind)
    if FILE in dataset.frame.columns:
        file = Sql(FILE) if with_folders else Sql(f"substring_index({FILE}, '/', -1)")
        texts[Attribute(FILE_COLUMN, Kind.TEXT, FILE_COLUMN)] = file
    return texts


def _paths(
    table: Table, fields: Sequence[tuple[str, ColumnType]], parents: tuple[str, ...] = ()
) -> Iterator[tuple[str, ...]]:
    counts = Counter(table.folded(name) for name, _ in fields)
    for name, column_type in fields:
        # A name that two columns share is left out, because Spark cannot refer to either of them.
        if counts[table.folded(name)] > 1:
            continue
        if column_type.kind in SINGLE_VALUES:
            yield (*parents, name)
        elif column_type.kind is Kind.STRUCT:
            yield from _paths(table, column_type.fields, (*parents, name))


def _cut(text: Sql, kind: Kind) -> Sql:
    """SQL that shortens a long text to its start, so that a column of documents cannot overload the driver.

    Values of other types are left as they are.
    """
    if kind is not Kind.TEXT:
        return text
    return sql("IF(length({0}) > {1}, concat(left({0}, {1}), {2}), {0})", text, _LONGEST_TEXT, "…")


def with_parts_of_times(sampled: Iterable[tuple[Attribute, Cells]]) -> dict[Attribute, Cells]:
    """Return each sampled column's cells, adding the columns `date(x)` and `hour(x)` for each column x of times.

    A column holds times if all its non-empty cells look like timestamps, even if its type is text.
    """
    found = dict(sampled)
    for attribute, cells in [*found.items()]:
        if any(cells) and all(map(_TIME.match, filter(None, cells))):
            for name, part, kind in _PARTS_OF_A_TIME:
                derived = replace(attribute, name=f"{name}({attribute.name})", kind=kind, part=part)
                found[derived] = [cell and cell[part.start : part.stop] for cell in cells]
    return found
