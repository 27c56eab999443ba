"""Reaching the plain values inside structs, arrays and maps."""

from collections.abc import Callable, Iterable, Iterator

from pyspark.sql.types import ArrayType, DataType, MapType, StructField, StructType

from airflow_dq_provider.checks.sql.tree import Sql, quoted, sql

Path = tuple[str, ...]  # The names of a column and of the fields in it. Arrays and maps add no step.


def retyped(
    fields: Iterable[StructField], change: Callable[[Path, DataType], DataType], above: Path = ()
) -> StructType:
    """With the type of each plain value changed. Map keys stay."""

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
    """For each place that holds the type, an array of a row's values there."""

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
