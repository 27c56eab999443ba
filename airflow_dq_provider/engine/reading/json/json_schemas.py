"""The schema of each JSON file: the keys that it has, and the types of their values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import cast

from pyspark.sql import DataFrame, types
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, MapType, StringType, StructField, StructType

from airflow_dq_provider.checks.sql.table import Detail, FileSchema
from airflow_dq_provider.checks.sql.tree import sql
from airflow_dq_provider.engine.reading.dataset import RAW_RECORD
from airflow_dq_provider.engine.reading.files.file_schemas import grouped, with_folders
from airflow_dq_provider.engine.reading.files.listing import path_of
from airflow_dq_provider.engine.reading.json.sail_json import ParsedJson
from airflow_dq_provider.engine.runtime.io_arguments import without
from airflow_dq_provider.engine.runtime.threads import side_by_side

_IN_QUOTES = r'(?:[^"\\]++|\\.)*+"'
# SQL that reduces a JSON line to its keys and the characters that decide each value's type, so that `{"a": 12}` and
# `{"a": 7}` give the same text. Files whose lines reduce to the same texts have the same schema.
_SHAPE = sql("regexp_replace(value, {}, {})", rf'("{_IN_QUOTES}\s*:)|("){_IN_QUOTES}|-?\d{{1,18}}', "$1$2#")
_SPELLED_AS_TEXT = (types.DateType, types.TimestampType, types.TimestampNTZType, types.BinaryType, types.DecimalType)


@dataclass
class JsonSchemas:
    """A callable that finds the schema of each file of a JSON source. Nothing is read until a schema rule calls it."""

    lines: DataFrame
    urls: Sequence[str]
    options: Mapping[str, str]
    table: StructType  # The whole table's schema: as declared, or as guessed from all files.
    from_folders: Sequence[StructField]
    is_declared: bool
    # Whether a file may lack a key that another of the files has, without failing a schema rule. This is set for
    # streams, where a file may hold a single record, and many writers leave out a key whose value is null.
    shares_keys: bool = False
    # The files' records, set only on Sail, where JSON is parsed and its types are guessed in Python.
    parsed: ParsedJson | None = None

    def __call__(self, detail: Detail) -> list[FileSchema]:
        if len(self.urls) < 2 and not self.is_declared:
            return [FileSchema(tuple(self.urls), with_folders(self.table, self.from_folders))]
        found = []
        for place, (urls, keys) in enumerate(zip(self._groups, self._with_nulls, strict=True)):
            values = keys if detail is Detail.NAMES else self._without_nulls[place]
            file_type = _type_in_file(
                self.table, keys, values, is_widened=self.is_declared or detail is not Detail.TYPES_OF_EACH_ALONE
            )
            if isinstance(file_type, StructType) and file_type:
                found.append(FileSchema(urls, with_folders(file_type, self.from_folders)))
        return found

    @cached_property
    def _groups(self) -> list[tuple[str, ...]]:
        """The files, grouped so that the files of a group have lines with the same keys and kinds of value.

        Guessing a schema takes a Spark job, which then runs for only one file of each group.
        """
        if len(self.urls) < 2 or self.parsed:
            return [(url,) for url in self.urls]
        shapes = self.lines.select(F.input_file_name().alias("url"), F.xxhash64(F.expr(_SHAPE.text)).alias("shape"))
        return grouped({row[0]: row[1] for row in shapes.distinct().groupBy("url").agg(F.bit_xor("shape")).collect()})

    @cached_property
    def _with_nulls(self) -> list[StructType]:
        found = self._guessed({})
        if not self.shares_keys:
            return found
        return [cast(StructType, _with_keys_of(found, each, self.table)) for each in found]

    @cached_property
    def _without_nulls(self) -> list[StructType]:
        """For each group of similar files, the schema that is guessed without the keys whose values are all null.

        Spark would guess such a key to be text, although its nulls fit any type.
        """
        return self._guessed({"dropfieldifallnull": "true"})

    def _guessed(self, more_options: Mapping[str, str]) -> list[StructType]:
        if self.parsed:
            return [self.parsed.guessed(urls, drops_null_keys=bool(more_options)) for urls in self._groups]
        spark = self.lines.sparkSession
        options = without(self.options, "basepath") | dict(more_options)
        return side_by_side(
            spark, lambda urls: spark.read.load(path_of(urls[0]), "json", **options).schema, self._groups
        )


def _with_keys_of(others: Sequence[DataType], own: DataType, table: DataType) -> DataType:
    """Add to one file's type (`own`) the keys that it lacks, if both the table's type and another file have them.

    Keys are added at any depth. `others` are the types of the same field in all of the files.
    """
    if isinstance(own, ArrayType) and isinstance(table, ArrayType):
        elements = [each.elementType for each in others if isinstance(each, ArrayType)]
        return ArrayType(_with_keys_of(elements, own.elementType, table.elementType))
    if not (isinstance(own, StructType) and isinstance(table, StructType)):
        return own
    kinds = {field.name: field.dataType for field in own}
    structs = [each for each in others if isinstance(each, StructType)]
    for field in table:
        if found := [each[field.name].dataType for each in structs if field.name in each.names]:
            kinds[field.name] = _with_keys_of(found, kinds.get(field.name, found[0]), field.dataType)
    return StructType([StructField(name, kind) for name, kind in kinds.items()])


def _type_in_file(table: DataType | None, keys: DataType, values: DataType | None, *, is_widened: bool) -> DataType:
    """The type that schema rules see for a field in one file: the table's if the file's values fit it, else the file's.

    `table` is the field's type in the whole table. `keys` is the type guessed from this file, and `values` is the same
    guess without the keys that are always null. With `is_widened`, values fit any type that can hold them, as whole
    numbers fit DOUBLE.
    """
    inner = partial(_type_in_file, is_widened=is_widened)
    if isinstance(table, StructType) and isinstance(keys, StructType):
        wanted, in_file = ({each.name: each.dataType for each in kind} for kind in (table, keys))
        present = {each.name: each.dataType for each in values} if isinstance(values, StructType) else {}
        # The keys of a JSON object have no order, so they are listed in the table's order.
        names = [name for name in wanted | in_file if name in in_file and name != RAW_RECORD]
        return StructType(
            [StructField(name, inner(wanted.get(name), in_file[name], present.get(name))) for name in names]
        )
    if isinstance(table, ArrayType) and isinstance(keys, ArrayType):
        elements = values.elementType if isinstance(values, ArrayType) else None
        return ArrayType(inner(table.elementType, keys.elementType, elements))
    if isinstance(table, MapType) and isinstance(keys, StructType):
        entries = values.fields if isinstance(values, StructType) else []
        found = [inner(table.valueType, each.dataType, each.dataType) for each in entries]
        return MapType(table.keyType, next((kind for kind in found if kind != table.valueType), table.valueType))
    if table is None:
        return keys
    return table if values is None or (is_widened and _can_hold(table, keys)) else keys


def _can_hold(table: DataType, in_file: DataType) -> bool:
    """Whether JSON values that Spark guesses as `in_file` can be read as the type `table`, as a string can as a date.

    Only types are compared. A value that is too large, or is not a valid date, counts as a malformed record instead.
    """
    if table.typeName() == "variant":
        return True
    if in_file == StringType():
        return isinstance(table, _SPELLED_AS_TEXT) or table.typeName() == "time" or "interval" in table.simpleString()
    if in_file == types.LongType():
        return isinstance(table, types.NumericType | types.TimestampType)
    return isinstance(in_file, types.FractionalType) and isinstance(table, types.FractionalType)
