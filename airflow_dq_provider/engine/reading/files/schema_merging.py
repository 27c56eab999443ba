"""Merging the differing schemas of a table's files into one schema that can hold all of their values."""

from collections.abc import Callable, Sequence

from pyspark.sql import types
from pyspark.sql.types import ArrayType, DataType, DecimalType, MapType, NullType, StructField, StructType

from airflow_dq_provider.checks.sql.columns import MOST_DIGITS, ColumnType

Folding = Callable[[str], str]  # Turns a column's name into the form in which names are compared, such as lower case.

_IN_A_DOUBLE = (types.ByteType, types.ShortType, types.IntegerType, types.FloatType, types.DoubleType)


def merged(kinds: Sequence[DataType], folded: Folding) -> tuple[DataType, bool]:
    """A type that can hold the values of all the types `kinds`, and whether they merged without conflict.

    Where they conflict, as a date and a number do, the returned type has STRING in that place.
    """
    kinds = [kind for kind in dict.fromkeys(kinds) if kind != NullType()] or [NullType()]
    if len(kinds) == 1:
        return kinds[0], True
    if len(structs := [kind for kind in kinds if isinstance(kind, StructType)]) == len(kinds):
        columns = merged_fields(structs, folded)
        return StructType([field for field, _ in columns]), all(is_sound for _, is_sound in columns)
    if len(arrays := [kind for kind in kinds if isinstance(kind, ArrayType)]) == len(kinds):
        element, is_sound = merged([kind.elementType for kind in arrays], folded)
        return ArrayType(element), is_sound
    if len(maps := [kind for kind in kinds if isinstance(kind, MapType)]) == len(kinds):
        key, is_key_sound = merged([kind.keyType for kind in maps], folded)
        value, is_sound = merged([kind.valueType for kind in maps], folded)
        return MapType(key, value), is_key_sound and is_sound
    wider = _holding_all(kinds)
    return wider or types.StringType(), wider is not None


def merged_fields(schemas: Sequence[StructType], folded: Folding) -> list[tuple[StructField, bool]]:
    """The columns of all the schemas, in the order of first appearance, each in a type that fits every schema.

    Each column comes with a flag, which is False if its types conflict, as a date and a number do.
    """
    by_name: dict[str, list[StructField]] = {}
    for field in (field for schema in schemas for field in schema):
        by_name.setdefault(folded(field.name), []).append(field)
    found = [(fields[0].name, *merged([field.dataType for field in fields], folded)) for fields in by_name.values()]
    return [(StructField(name, kind), is_sound) for name, kind, is_sound in found]


def as_stored(common: DataType, in_file: DataType, folded: Folding) -> DataType:
    """The type in which to read one file: the table's structure (`common`), with the file's scalar types (`in_file`).

    If the table has STRUCT<a: BIGINT, b: STRING> and the file has STRUCT<a: INT>, the result is STRUCT<a: INT, b:
    STRING>. Spark can read the file in that type, and then cast it to the table's.
    """
    if isinstance(common, StructType) and isinstance(in_file, StructType):
        stored = {folded(field.name): field.dataType for field in in_file}
        kinds = (as_stored(field.dataType, stored.get(folded(field.name), field.dataType), folded) for field in common)
        return StructType([StructField(field.name, kind) for field, kind in zip(common, kinds, strict=True)])
    if isinstance(common, ArrayType) and isinstance(in_file, ArrayType):
        return ArrayType(as_stored(common.elementType, in_file.elementType, folded))
    if isinstance(common, MapType) and isinstance(in_file, MapType):
        return MapType(in_file.keyType, as_stored(common.valueType, in_file.valueType, folded))
    return in_file


def _holding_all(kinds: Sequence[DataType]) -> DataType | None:
    """The numeric type that holds every value of all `kinds` exactly, or None if there is no such type."""
    if all(isinstance(kind, types.IntegralType) for kind in kinds):
        return max(kinds, key=lambda kind: ColumnType.of(kind).bits)
    if all(isinstance(kind, _IN_A_DOUBLE) for kind in kinds):
        return types.DoubleType()
    if all(isinstance(kind, types.IntegralType | DecimalType) for kind in kinds):
        numbers = [*map(ColumnType.of, kinds)]
        scale = max(number.scale for number in numbers)
        precision = max(number.precision - number.scale for number in numbers) + scale
        return DecimalType(precision, scale) if precision <= MOST_DIGITS else None
    return None
