"""Testing a column against the values that a rule lists, after converting them to the column's type."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import AfterValidator

from airflow_dq_provider.checks.sql import literals
from airflow_dq_provider.checks.sql.columns import DOUBLE, MOMENTS, SINGLE_VALUES, TIMESTAMP, ColumnType, Kind, Value
from airflow_dq_provider.checks.sql.comparisons import with_one_nan
from airflow_dq_provider.checks.sql.tree import FALSE, Sql, all_of, is_null, literal, present, untrue
from airflow_dq_provider.common.errors import RuleError

# One value of a rule's `value_set`, converted to the Python literal that goes into the SQL, such as days since 1970 for
# a date. It may also be a bool, which Python counts as an int.
Member = int | str

NULL_WORDS = ["NA", "N/A", "n/a", "NULL", "null", "None", "\\N", ""]

_LOOKS_LIKE_A_DATE = re.compile(r"\d+[-/. ]\w+[-/. ,]+\d+|[A-Za-z]{3,9}\.? \d+,? \d+")
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


def _single_values(values: list[Any]) -> list[Any]:
    if not {list, dict}.isdisjoint(map(type, values)):
        raise ValueError("should list single values, not lists or objects")
    return values


ValueSet = Annotated[list[Any], AfterValidator(_single_values)]


@dataclass(frozen=True, kw_only=True)
class InSet(Sql):
    """The SQL test `args[0] IN (members)`. `template` is the SQL that casts one member to the type of `args[0]`."""

    members: tuple[Member, ...]

    @cached_property
    def text(self) -> str:
        values = ", ".join(self.template.format(literal(member).text) for member in self.members)
        return f"({self.args[0].text} IN ({values}))"


@dataclass(frozen=True, kw_only=True)
class InPairs(Sql):
    """The SQL test that the two columns in `args` hold one of the listed `pairs` of values, where null equals null.

    `spellings` has a SQL template for each of the two columns, which casts a listed value to that column's type.
    """

    template: str = "named_struct('a', {}, 'b', {})"
    spellings: tuple[str, ...]
    pairs: tuple[tuple[Member | None, ...], ...]

    @cached_property
    def text(self) -> str:
        spelling = self.template.format(*self.spellings)
        values = ", ".join(spelling.format(literal(a).text, literal(b).text) for a, b in self.pairs)
        return f"({self.template.format(*(arg.text for arg in self.args))} IN ({values}))"


def among(value: Value, values: Iterable[Any], zone: ZoneInfo) -> Sql:
    members = tuple(dict.fromkeys(member for member in read_members(value, values, zone) if member is not None))
    return InSet(literals.literal_template(value.type), (with_one_nan(value),), members=members) if members else FALSE


def has_real_text(text: Value) -> Sql:
    """The SQL test that text is neither null nor a word for null, such as NA."""
    return all_of(present(text), untrue(among(text, NULL_WORDS, ZoneInfo("UTC"))))


def is_unparsed(text: Value, types: Iterable[ColumnType] = (DOUBLE, TIMESTAMP)) -> Sql:
    """The SQL test for text that is not null, is not a word for null, and parses as none of the types."""
    return all_of(*(is_null(text.cast(each)) for each in types), has_real_text(text))


def among_pairs(a: Value, b: Value, given: list[list[Any]], zone: ZoneInfo) -> Sql:
    """The SQL test that a row's values of `a` and `b` are one of the pairs in `given`.

    A pair with a value that its column cannot hold, such as 1.5 for an integer column, matches no row.
    """
    sides = [read_members(value, [pair[place] for pair in given], zone) for place, value in enumerate((a, b))]
    read = zip(zip(*sides, strict=True), given, strict=True)
    pairs = tuple(dict.fromkeys(pair for pair, raw in read if pair.count(None) == raw.count(None)))
    spellings = tuple(f"CAST({literals.literal_template(value.type)} AS {_literal_type(value)})" for value in (a, b))
    return InPairs(args=(with_one_nan(a), with_one_nan(b)), spellings=spellings, pairs=pairs) if pairs else FALSE


def _literal_type(value: Value) -> str:
    """The SQL type to which a rule's listed values are cast before they are compared with this column.

    It is the column's own type, with any collation. CHAR, VARCHAR and VOID give STRING, as Spark cannot cast to them.
    """
    return "string" if value.kind is Kind.TEXT and not value.type.name.startswith("string") else value.type.name


def read_members(value: Value, values: Iterable[Any], zone: ZoneInfo) -> list[Member | None]:
    """A rule's values as literals of the column's type.

    A null gives None, and so does a value that the column cannot hold, such as 1.5 for an integer column.
    """
    value.require(*SINGLE_VALUES, needs="text, numbers, dates, timestamps or booleans")
    if value.kind is Kind.TEXT:
        texts = [given if given is None or type(given) is str else _as_text(given) for given in values]
        if length := value.type.padded_to:
            return [None if text is None else text.rstrip(" ").ljust(length) for text in texts]
        return [*texts]
    if value.kind is Kind.BOOLEAN:
        return [_BOOLEANS.get(_as_text(given).strip().lower()) for given in values]
    if value.kind is Kind.FLOAT:
        return [_float_member(value, given) for given in values]
    least, most = literals.step_limits(value.type)
    is_integer = value.kind is Kind.INTEGER
    counts = (given if is_integer and type(given) is int else _whole_steps(value, given, zone) for given in values)
    return [None if n is None or not least <= n <= most else literals.literal_of_steps(n, value.type) for n in counts]


def _as_text(given: Any) -> str:
    return str(given).lower() if isinstance(given, bool) else str(given)


def _float_member(value: Value, given: Any) -> str | None:
    number = literals.read_number(given)
    nearest = None if number is None else literals.nearest_float(number, value.type)
    return None if nearest is None else repr(nearest + 0.0)


def _whole_steps(value: Value, given: Any, zone: ZoneInfo) -> int | None:
    read = literals.read_moment(given) if value.kind in MOMENTS else literals.read_number(given)
    if read is None and value.kind in MOMENTS and _LOOKS_LIKE_A_DATE.match(str(given).strip()):
        raise RuleError(f"{given!r} is not an ISO date, and {value.label} holds dates; write it as in 2024-01-31")
    if read is None or read != read:
        return None
    count = literals.steps(read, value.type, zone)
    return count.numerator if count.denominator == 1 else None
