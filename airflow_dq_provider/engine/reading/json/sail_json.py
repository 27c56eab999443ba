"""Parsing JSON files in Python for Sail.

Sail's own reader cannot read a file that is one array, and guesses types from the first records only.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession, types
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, MapType, NullType, StringType, StructField, StructType

from airflow_dq_provider.checks.sql.columns import MOST_DIGITS
from airflow_dq_provider.checks.sql.tree import Sql, all_of, any_of, is_null, listed, present, quoted, sql
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading.dataset import RAW_RECORD
from airflow_dq_provider.engine.reading.files import fetched_files
from airflow_dq_provider.engine.reading.files.folder_columns import FolderColumns, folder_columns
from airflow_dq_provider.engine.reading.files.nested_types import converted, plain_values, retyped
from airflow_dq_provider.engine.reading.text.sail_cells import USE_JAVA, cast_cell
from airflow_dq_provider.engine.reading.text.text_files import (
    ENCODING_REMEDY,
    POSITION,
    UNDECODED,
    require_known_to_sail,
)
from airflow_dq_provider.engine.runtime.io_arguments import encoding_in
from airflow_dq_provider.settings.sources import Source

_OPENS_AN_ARRAY = re.compile(r"\s*\[[^\r\n]*(?<!\])(?<!\s)[ \t]*[\r\n]|\s*\[\s*[\r\n]")
_QUOTED_FLOATS = ("NaN", "Infinity", "-Infinity", "+Infinity")


class _Whole(str):
    """A JSON integer, kept as the text that the file has, so that no digit is lost."""


class _Fraction(str):
    """A JSON number with a point or an exponent, or NaN or Infinity, kept as the text that the file has."""


_decode = json.JSONDecoder(parse_int=_Whole, parse_float=_Fraction, parse_constant=_Fraction).decode


@dataclass
class ParsedJson:
    """A source's JSON records as Python parsed them, by file URL, from which DataFrames are made for Sail."""

    spark: SparkSession
    records: dict[str, list[dict[str, Any]]]
    folders: FolderColumns
    options: Mapping[str, str]
    # The frames that have been sent to Sail, in which every value is still text. They are kept by schema, so that the
    # records are not sent twice.
    _texts: dict[str, DataFrame] = field(default_factory=dict)

    @cached_property
    def _kinds(self) -> dict[str, DataType]:
        return {url: _kind_of(records) for url, records in self.records.items()}

    def guessed(self, urls: Iterable[str], *, drops_null_keys: bool = False) -> StructType:
        """The schema that Spark would guess for these files, without partition columns."""
        kind = _finished(reduce(_merged, (self._kinds[url] for url in urls)), drops_null_keys)
        return kind if isinstance(kind, StructType) else StructType([])

    def read(self, fields: Iterable[StructField]) -> DataFrame:
        """A frame of the records in the types of `fields`, with their partition columns.

        Two hidden columns follow: the text of a record that has a value of the wrong type, and each record's position.
        """
        wanted = {each.name: each for each in fields}
        in_folders = [wanted.pop(each.name, each) for each in self.folders.fields]
        schema = StructType([*wanted.values(), *in_folders])
        as_text = retyped(schema, lambda *_: StringType()).add(POSITION)
        if (key := as_text.json()) not in self._texts:
            self._texts[key] = fetched_files.frame_of(self.spark, as_text, [*self._columns([*wanted.values()])])

        def typed(text: Sql, kind: DataType) -> Sql:
            return cast_cell(text, kind, self.options)

        def is_unparsed(text: Sql, kind: DataType) -> Sql:
            return all_of(present(text), is_null(typed(text, kind)))

        cells = {each.name: Sql(quoted(each.name)) for each in schema}
        is_flawed = any_of(
            *(
                sql("exists({}, each_text -> {})", values, is_unparsed(Sql("each_text"), kind))
                if values is not None
                else is_unparsed(cells[path[0]], kind)
                for path, kind, values in plain_values(wanted.values())
                if kind != StringType()
            )
        )
        mark = sql("IF({}, to_json(struct({})), CAST(NULL AS STRING))", is_flawed, listed(cells.values()))
        return self._texts[key].select(
            *(
                F.expr(converted(cells[each.name], each.dataType, typed).text).alias(each.name, metadata=each.metadata)
                for each in schema
            ),
            F.expr(mark.text).alias(RAW_RECORD),
            POSITION.name,
        )

    def _columns(self, fields: Sequence[StructField]) -> Iterator[list[Sequence[Any]]]:
        for place, (url, records) in enumerate(self.records.items()):
            try:
                stored = [[_as_text(record.get(each.name), each.dataType) for record in records] for each in fields]
            except TypeError:
                raise RuleError(
                    f"{unquote(url)} has an object or array where other records or its schema have another kind of "
                    f"value, which Sail cannot read; {USE_JAVA}"
                ) from None
            folders = ([value] * len(records) for value in self.folders.values[url])
            yield [*stored, *folders, fetched_files.positions(place, len(records))]


def parsed_json(spark: SparkSession, source: Source, urls: Sequence[str], options: Mapping[str, str]) -> ParsedJson:
    """Fetch and parse the files. Raises RuleError for a file that is not well-formed."""
    require_known_to_sail(options, "header|inferschema")
    files = fetched_files.contents(spark, source, urls, f"convert it to Parquet, or {USE_JAVA}")
    records = {url: [*_records(url, fetched_files.decoded(content, options), options)] for url, content in files}
    return ParsedJson(spark, records, folder_columns(source, urls), options)


def _records(url: str, text: str, options: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    if UNDECODED in text and not encoding_in(options):
        raise RuleError(f"{unquote(url)} is not UTF-8; {ENCODING_REMEDY}")
    is_one_value = options["multiline"] == "true" if "multiline" in options else _OPENS_AN_ARRAY.match(text)
    for number, line in enumerate([text] if is_one_value else re.split(r"\r\n?|\n", text), 1):
        try:
            value = _decode(line) if line.strip() else []
        except json.JSONDecodeError as error:
            number, value = number + error.lineno - 1, None
        found: list[Any] = value if isinstance(value, list) else [value]
        if not all(isinstance(record, dict) for record in found):
            raise RuleError(
                f"{unquote(url)} is malformed at line {number:,}; write one object a line, or one array of objects in "
                f"each file, or to check the other records {USE_JAVA}"
            )
        yield from found


def _kind_of(values: Sequence[Any]) -> DataType:
    """The type that Spark would guess for these JSON values.

    Nulls and empty strings do not affect the guess. If there is no other value, the result is NullType.
    """
    kinds: list[DataType] = []
    classes = set(map(type, values))
    if dict in classes:
        by_key: dict[str, list[Any]] = {}
        for key, inner in (item for value in values if type(value) is dict for item in value.items()):
            by_key.setdefault(key, []).append(inner)
        kinds.append(StructType([StructField(key, _kind_of(inners)) for key, inners in by_key.items()]))
    if list in classes:
        kinds.append(ArrayType(_kind_of([inner for value in values if type(value) is list for inner in value])))
    if _Whole in classes:
        long = [value for value in values if type(value) is _Whole and len(value) > 18]
        digits = max((len(value.lstrip("-")) for value in long if not -(2**63) <= int(value) < 2**63), default=0)
        wide = types.DecimalType(max(digits, 20)) if digits <= MOST_DIGITS else types.DoubleType()
        kinds.append(wide if digits else types.LongType())
    if _Fraction in classes:
        kinds.append(types.DoubleType())
    if bool in classes:
        kinds.append(types.BooleanType())
    if str in classes and any(type(value) is str and value for value in values):
        kinds.append(StringType())
    return reduce(_merged, kinds or [NullType()])


def _merged(one: DataType, other: DataType) -> DataType:
    if one == other or NullType() in (one, other):
        return other if one == NullType() else one
    if isinstance(one, StructType) and isinstance(other, StructType):
        kinds = {each.name: each.dataType for each in one}
        kinds |= {each.name: _merged(kinds.get(each.name, NullType()), each.dataType) for each in other}
        return StructType([*map(StructField, kinds, kinds.values())])
    if isinstance(one, ArrayType) and isinstance(other, ArrayType):
        return ArrayType(_merged(one.elementType, other.elementType))
    if isinstance(one, types.NumericType) and isinstance(other, types.NumericType):
        return max(one, other, key=lambda kind: (kind == types.DoubleType(), getattr(kind, "precision", 0)))
    return StringType()


def _finished(kind: DataType, drops_null_keys: bool) -> DataType | None:
    """Tidy a guessed JSON type as Spark does: sort keys, remove empty objects, and make a key of only nulls text.

    With `drops_null_keys`, a key of only nulls is removed instead. None if nothing is left of the type.
    """
    if isinstance(kind, StructType):
        inner = {each.name: _finished(each.dataType, drops_null_keys) for each in kind}
        fields = [StructField(name, found) for name, found in sorted(inner.items()) if found is not None]
        return StructType(fields) if fields else None
    if isinstance(kind, ArrayType):
        return None if (element := _finished(kind.elementType, drops_null_keys)) is None else ArrayType(element)
    return kind if kind != NullType() else None if drops_null_keys else StringType()


def _as_text(value: Any, kind: DataType) -> Any:
    """Prepare a parsed JSON value to be cast to the type `kind`, by turning each scalar in it into text.

    Raises TypeError if its objects and arrays do not match the structure of `kind`. A value that Spark would reject,
    such as the string "1" for an INT, keeps its quotes, so that the cast fails too.
    """
    if value is None:
        return None
    if isinstance(kind, StructType) and type(value) is dict:
        return {each.name: _as_text(value.get(each.name), each.dataType) for each in kind}
    if isinstance(kind, MapType) and type(value) is dict:
        return [(key, _as_text(inner, kind.valueType)) for key, inner in value.items()]
    if isinstance(kind, ArrayType) and type(value) is list:
        return [_as_text(inner, kind.elementType) for inner in value]
    if isinstance(kind, StructType | MapType | ArrayType) or isinstance(value, dict | list):
        raise TypeError
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(kind, StringType | types.DecimalType):
        return value
    if isinstance(kind, types.NumericType | types.BooleanType):
        return value if type(value) is not str or value in _QUOTED_FLOATS else f'"{value}"'
    if type(value) is _Whole and isinstance(kind, types.TimestampType):
        raise RuleError(f"Sail cannot read a number as a TIMESTAMP; declare it as BIGINT, or {USE_JAVA}")
    return value if type(value) is str else f'"{value}"'
