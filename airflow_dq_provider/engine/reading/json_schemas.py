"""The schema of each JSON file: the keys that it has, and the types of their values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from pyspark.sql import DataFrame, types
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, MapType, StringType, StructField, StructType

from airflow_dq_provider.checks.sql.table import Detail, FileSchema
from airflow_dq_provider.checks.sql.tree import sql
from airflow_dq_provider.engine.reading.dataset import RAW_RECORD
from airflow_dq_provider.engine.reading.file_schemas import grouped, with_folders
from airflow_dq_provider.engine.reading.listing import path_of
from airflow_dq_provider.engine.runtime.threads import side_by_side

_IN_QUOTES = r'(?:[^"\\]++|\\.)*+"'
# A line with its keys kept, and of each value only what gives its type.
_SHAPE = sql("regexp_replace(value, {}, {})", rf'("{_IN_QUOTES}\s*:)|("){_IN_QUOTES}|-?\d{{1,18}}', "$1$2#")
_SPELLED_AS_TEXT = (types.DateType, types.TimestampType, types.TimestampNTZType, types.BinaryType, types.DecimalType)


@dataclass
class JsonSchemas:
    lines: DataFrame
    urls: Sequence[str]
    options: Mapping[str, str]
    table: StructType  # The declared columns, or those guessed from all files.
    from_folders: Sequence[StructField]
    is_declared: bool

    def __call__(self, detail: Detail) -> list[FileSchema]:
        if len(self.urls) < 2 and not self.is_declared:
            return [FileSchema(tuple(self.urls), with_folders(self.table, self.from_folders))]
        found = []
        for place, (urls, keys) in enumerate(zip(self._groups, self._with_nulls, strict=True)):
            values = keys if detail is Detail.NAMES else self._without_nulls[place]
            own = _as_in(
                self.table, keys, values, is_widened=self.is_declared or detail is not Detail.TYPES_OF_EACH_ALONE
            )
            if isinstance(own, StructType) and own:
                found.append(FileSchema(urls, with_folders(own, self.from_folders)))
        return found

    @cached_property
    def _groups(self) -> list[tuple[str, ...]]:
        """Guessing a file's schema takes a job, and files whose lines have the same shapes need only one."""
        if len(self.urls) < 2:
            return [(url,) for url in self.urls]
        shapes = self.lines.select(F.input_file_name().alias("url"), F.xxhash64(F.expr(_SHAPE.text)).alias("shape"))
        return grouped({row[0]: row[1] for row in shapes.distinct().groupBy("url").agg(F.bit_xor("shape")).collect()})

    @cached_property
    def _with_nulls(self) -> list[StructType]:
        return self._guessed({})

    @cached_property
    def _without_nulls(self) -> list[StructType]:
        """Spark guesses text for a key whose values are all null, and those fit any type."""
        return self._guessed({"dropfieldifallnull": "true"})

    def _guessed(self, more_options: Mapping[str, str]) -> list[StructType]:
        spark = self.lines.sparkSession
        options = {key: value for key, value in self.options.items() if key != "basepath"} | dict(more_options)
        return side_by_side(
            spark, lambda urls: spark.read.load(path_of(urls[0]), "json", **options).schema, self._groups
        )


def _as_in(table: DataType | None, keys: DataType, values: DataType | None, *, is_widened: bool) -> DataType:
    """A file's type: the table's where its values are of that type, and otherwise its own.

    `keys` is guessed from all of the file's values, and `values` from those that are not null.
    """
    inner = partial(_as_in, is_widened=is_widened)
    if isinstance(table, StructType) and isinstance(keys, StructType):
        wanted, own = ({each.name: each.dataType for each in kind} for kind in (table, keys))
        present = {each.name: each.dataType for each in values} if isinstance(values, StructType) else {}
        # An object's keys have no order, so they take the table's.
        names = [name for name in wanted | own if name in own and name != RAW_RECORD]
        return StructType([StructField(name, inner(wanted.get(name), own[name], present.get(name))) for name in names])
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


def _can_hold(table: DataType, own: DataType) -> bool:
    """Whether JSON writes the table's type so. A value that is too large or no date is malformed."""
    if table.typeName() == "variant":
        return True
    if own == StringType():
        return isinstance(table, _SPELLED_AS_TEXT) or table.typeName() == "time" or "interval" in table.simpleString()
    if own == types.LongType():
        return isinstance(table, types.NumericType | types.TimestampType)
    return isinstance(own, types.FractionalType) and isinstance(table, types.FractionalType)
