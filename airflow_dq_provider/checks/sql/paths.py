"""Following a column path, such as `items[].tags['color']`, through a table's schema.

A path cannot be parsed without the schema, because a name in the schema may itself hold dots or brackets.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

from airflow_dq_provider.checks.sql import dialect
from airflow_dq_provider.checks.sql.columns import ColumnType, Field, Kind, Value
from airflow_dq_provider.checks.sql.elements import NestedField, element_of
from airflow_dq_provider.checks.sql.tree import Sql, quoted
from airflow_dq_provider.common.errors import RuleError

if TYPE_CHECKING:
    from pyspark.sql.types import DataType, StructField

# Spark reads a CHAR(n) or VARCHAR(n) column as a string, and keeps its declared type under this key of the column's
# metadata.
_DECLARED_TYPE = "__CHAR_VARCHAR_TYPE_STRING"
_IN_BACKTICKS = re.compile(r"`((?:[^`]|``)*)`")
_EVERY = re.compile(r"\[\*?\]")
_INDEX = re.compile(r"\[(\d{1,9})\]")
_KEY = re.compile(r"""\['((?:[^']|'')*)'\]|\["((?:[^"]|"")*)"\]|\[(-?\d+)\]|\.`((?:[^`]|``)*)`|\.([^.\[`]+)""")
# A map's key in a path may be quoted, as in `props['a']`. This gives the quote character for each group of the regex
# `_KEY` that matches a quoted key. Inside the key, that character is escaped by doubling it.
_QUOTE_OF_KEY = {1: "'", 2: '"', 4: "`"}


class Move(Enum):
    FIELD = auto()  # A step to a column, or to a struct's field.
    EVERY = auto()  # A step to every element of an array, or to every value of a map.
    INDEX = auto()  # A step to one element of an array.
    KEY = auto()  # A step to the value of one key of a map.


@dataclass(frozen=True)
class Step:
    """One part of a column path. `items[0].price` has three: the column `items`, the index 0 and the field `price`."""

    move: Move
    name: str  # The field's name as the schema spells it, or the array index, or the map key.
    data_type: "DataType"  # The type of the value that the step leads to.
    metadata: Mapping[str, Any] = field(default_factory=dict)


class Names:
    """An index of a table's columns, or of a struct's fields, in which a path such as `a.b[0]` can be looked up."""

    def __init__(self, fields: Iterable["StructField"], folded: Callable[[str], str], table_name: str) -> None:
        self._folded, self._table_name = folded, table_name
        self._fields: dict[str, list[StructField]] = {}
        for each in fields:
            self._fields.setdefault(folded(each.name), []).append(each)

    def find(self, path: str) -> list[Step] | None:
        """Resolve a path such as `a.b[0]` into one `Step` for each field, index or key. None if there is no such path.

        For `a.b`, a column that is named "a.b" is preferred to the field `b` of a struct `a`.
        """
        return self._first(_names_at_start(path))

    def _first(self, readings: Iterable[tuple[str, str]]) -> list[Step] | None:
        for name, rest in readings:
            found = self._fields.get(self._folded(name), [])
            if len(found) > 1 and not rest:
                raise RuleError(
                    f"table {self._table_name!r} has several columns {name!r}; rename one, or set case_sensitive"
                )
            for each in found:
                if (steps := self._inside(each.dataType, rest)) is not None:
                    return [Step(Move.FIELD, each.name, each.dataType, each.metadata), *steps]
        return None

    def _inside(self, data_type: Any, rest: str) -> list[Step] | None:
        """Resolve `rest`, the end of a path such as `.b[0]`, inside a value of `data_type`.

        Returns one `Step` for each field, index or key, or None if the type has no such value inside it.
        """
        if not rest:
            return []
        kind = data_type.typeName()
        if kind == "struct":
            fields = Names(data_type.fields, self._folded, self._table_name)
            if rest.startswith("."):
                return fields.find(rest[1:])
            # A JSON file's objects are read as structs, so a key in brackets also finds a struct's field.
            return (key := _key_at_start(rest)) and fields._first([key])
        if kind not in ("array", "map"):
            return None
        inner = data_type.elementType if kind == "array" else data_type.valueType
        if every := _EVERY.match(rest):
            step, rest = Step(Move.EVERY, "", inner), rest[every.end() :]
        elif kind == "array" and (index := _INDEX.match(rest)):
            step, rest = Step(Move.INDEX, index[1], inner), rest[index.end() :]
        elif kind == "array":  # `items.price` is short for `items[].price`.
            step = Step(Move.EVERY, "", inner)
        elif (key := _key_at_start(rest)) and _can_be_key(key[0], ColumnType.of(data_type.keyType)):
            step, rest = Step(Move.KEY, key[0], inner), key[1]
        else:
            return None
        steps = self._inside(inner, rest)
        return None if steps is None else [step, *steps]


def _names_at_start(path: str) -> Iterator[tuple[str, str]]:
    """Each way to split a path into a first name and the rest, in the order in which they are tried.

    For `a.b` they are ("a.b", "") and then ("a", ".b"), because a column's name may itself hold a dot.
    """
    yield path, ""
    for separator in re.finditer(r"[.\[]", path):
        yield path[: separator.start()], path[separator.start() :]
    if found := _IN_BACKTICKS.match(path):
        yield found[1].replace("``", "`"), path[found.end() :]


def _key_at_start(rest: str) -> tuple[str, str] | None:
    if not (found := _KEY.match(rest)):
        return None
    key, quote = found[found.lastindex or 0], _QUOTE_OF_KEY.get(found.lastindex or 0)
    return key.replace(quote * 2, quote) if quote else key, rest[found.end() :]


def _can_be_key(key: str, key_type: ColumnType) -> bool:
    if key_type.kind is Kind.INTEGER:
        limit = 2 ** (key_type.bits - 1)
        return bool(re.fullmatch(r"-?[0-9]{1,19}", key)) and -limit <= int(key) < limit
    return key_type.kind is Kind.TEXT


def spellings_of(name: str) -> list[str]:
    """The names that a top-level column may have if a rule calls it `name`.

    They are `name` itself and, if it is in backticks, the text inside them.
    """
    return [first for first, rest in _names_at_start(name) if not rest]


def columns_at_start(path: str) -> list[str]:
    """The names that the top-level column of a path may have. For `a.b` they are "a.b" and "a"."""
    return [first for first, _ in _names_at_start(path)]


def in_lower_case(path: str) -> str:
    """A column path with its names in lower case. Quoted map keys keep their case, as map keys are case-sensitive."""
    return re.sub(r"""\['.*?'\]|\[".*?"\]|([^\[]+)""", lambda found: found[0].lower() if found[1] else found[0], path)


def value_at(steps: Sequence[Step], label: str) -> Value:
    """The SQL for the value that a path leads to. It is a `Field` if the path passes only through structs."""
    names = tuple(step.name for step in steps)
    padding = re.match(r"(?:array<)?char\((\d+)\)", declared_type(steps))
    value_type = ColumnType.of(steps[-1].data_type, int(padding[1]) if padding else 0)
    if all(step.move is Move.FIELD for step in steps):
        return Field(dialect.struct_field(names), type=value_type, label=label, path=names)
    parent, step = value_at(steps[:-1], label), steps[-1]
    if step.move is Move.FIELD:
        return NestedField("{}.{}", (parent, Sql(quoted(step.name))), type=value_type, label=label)
    if step.move is Move.INDEX:
        return parent.derived(value_type, "try_element_at({}, {})", int(step.name) + 1)
    if step.move is Move.KEY:
        key_type = ColumnType.of(steps[-2].data_type.keyType)  # type: ignore[attr-defined]
        key = f"CAST({{}} AS {key_type.name})" if key_type.kind is Kind.INTEGER else "{}"
        return parent.derived(value_type, f"try_element_at({{}}, {key})", step.name)
    if parent.kind is Kind.MAP:
        array_type = ColumnType(f"array<{value_type.name}>", Kind.ARRAY, element=value_type)
        parent = parent.derived(array_type, "map_values({})")
    element = element_of(parent)
    return Value(element.template, element.args, type=value_type, label=label)


def declared_type(steps: Sequence[Step]) -> str:
    """The SQL type of the value that a path leads to, keeping CHAR(n) and VARCHAR(n).

    Spark reads both as strings, and records them only in the metadata of the top-level column.
    """
    declared: str = steps[0].metadata.get(_DECLARED_TYPE, "")
    if declared and len(steps) == 1:
        return declared
    pattern = "^"
    for step in steps[1:] if declared else ():
        inside = r"(?:array<|map<[^<>,]+,)"
        pattern = f"[<,]{re.escape(step.name)}:" if step.move is Move.FIELD else pattern + inside
    found = re.search(rf"{pattern}((?:var)?char\(\d+\)|array<(?:var)?char\(\d+\)>)", declared)
    return found[1] if found else steps[-1].data_type.simpleString()
