"""Reaching the plain values inside structs, arrays and maps."""

from collections.abc import Callable, Iterable, Iterator

from pyspark.sql.types import ArrayType, DataType, MapType, StructField, StructType

from airflow_dq_provider.checks.sql.tree import Sql, quoted, sql

# A column's name, followed by the names of the struct fields that lead to a value. Arrays and maps add none.
Path = tuple[str, ...]


def retyped(
    fields: Iterable[StructField], change: Callable[[Path, DataType], DataType], above: Path = ()
) -> StructType:
    """The fields, with `change` applied to the type of each plain value at any depth.

    The keys of maps are left alone.
    """

    def changed(kind: DataType, path: Path) -> DataType:
        if isinstance(kind, StructType):
            return retyped(kind, change, path)
        if isinstance(kind, ArrayType):
            return ArrayType(changed(kind.elementType, path))
        if isinstance(kind, MapType):
            return MapType(kind.keyType, changed(kind.valueType, path))
        return change(path, kind)

    return StructType([StructField(field.name, changed(field.dataType, (*above, field.name))) for field in fields])


def replaced(fields: Iterable[StructField], old: DataType, new: DataType) -> StructType:
    return retyped(fields, lambda _, kind: new if kind == old else kind)


def values_of(fields: Iterable[StructField], wanted: DataType) -> dict[Path, Sql]:
    """For each path at which the type `wanted` occurs, SQL for an array of all of a row's values at that path."""

    def found(kind: DataType, path: Path, values: Sql) -> Iterator[tuple[Path, Sql]]:
        if isinstance(kind, StructType):
            for field in kind:
                inner = sql("transform({}, each -> each.{})", values, Sql(quoted(field.name)))
                yield from found(field.dataType, (*path, field.name), inner)
        elif isinstance(kind, ArrayType):
            yield from found(kind.elementType, path, sql("flatten(array_compact({}))", values))
        elif isinstance(kind, MapType):
            yield from found(ArrayType(kind.valueType), path, sql("transform({}, each -> map_values(each))", values))
        elif kind == wanted:
            yield path, values

    return {
        path: values
        for field in fields
        for path, values in found(field.dataType, (field.name,), sql("array({})", Sql(quoted(field.name))))
    }
