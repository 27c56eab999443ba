"""Finding and converting the scalar values, such as numbers and strings, inside structs, arrays and maps."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from pyspark.sql.types import ArrayType, DataType, MapType, StructField, StructType

from airflow_dq_provider.checks.sql.tree import Sql, listed, quoted, sql

# The path to a value: a column's name, followed by the names of the struct fields that lead to the value. Passing
# through an array or a map adds no name.
Path = tuple[str, ...]


def retyped(
    fields: Iterable[StructField], change: Callable[[Path, DataType], DataType], above: Path = ()
) -> StructType:
    """The fields, with `change` applied to each scalar type in them, at any depth of structs, arrays and maps.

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
    """Find each column or nested field of the type `wanted`, and map its path to SQL for its values.

    The SQL gives an array, because a field inside an array or a map has many values in one row.
    """
    return {
        path: sql("array({})", Sql(quoted(path[0]))) if values is None else values
        for path, kind, values in plain_values(fields)
        if kind == wanted
    }


def plain_values(fields: Iterable[StructField]) -> Iterator[tuple[Path, DataType, Sql | None]]:
    """Yield each scalar column or nested field as its path, its type, and SQL for an array of its values in one row.

    For `items ARRAY<STRUCT<price: INT>>`, the path is ("items", "price"), and the SQL gives all the prices of a row.
    For a scalar top-level column, the SQL is None.
    """

    def found(kind: DataType, path: Path, values: Sql) -> Iterator[tuple[Path, DataType, Sql]]:
        if isinstance(kind, StructType):
            for field in kind:
                # The struct is tested for null first, because Sail can return a value for a field of a null struct.
                inner = sql("transform({}, each -> IF(each IS NULL, NULL, each.{}))", values, Sql(quoted(field.name)))
                yield from found(field.dataType, (*path, field.name), inner)
        elif isinstance(kind, ArrayType):
            yield from found(kind.elementType, path, sql("flatten(array_compact({}))", values))
        elif isinstance(kind, MapType):
            yield from found(ArrayType(kind.valueType), path, sql("transform({}, each -> map_values(each))", values))
        else:
            yield path, kind, values

    for field in fields:
        for path, kind, values in found(field.dataType, (field.name,), sql("array({})", Sql(quoted(field.name)))):
            yield path, kind, None if kind is field.dataType else values


def converted(value: Sql, kind: DataType, convert: Callable[[Sql, DataType], Sql], depth: int = 0) -> Sql:
    """SQL that rebuilds `value`, of the type `kind`, with `convert` applied to each scalar in it at any depth.

    `convert` is given the scalar's SQL and its type. The keys of maps are left alone.
    """
    if isinstance(kind, StructType):
        inner = (converted(sql("{}.{}", value, Sql(quoted(f.name))), f.dataType, convert, depth) for f in kind)
        pairs = listed(chain.from_iterable(zip(kind.names, inner, strict=True)))
        return sql("IF({} IS NULL, NULL, named_struct({}))", value, pairs)
    if isinstance(kind, ArrayType):
        element = Sql(f"element_{depth}")
        return sql("transform({}, {} -> {})", value, element, converted(element, kind.elementType, convert, depth + 1))
    if isinstance(kind, MapType):
        values = converted(sql("map_values({})", value), ArrayType(kind.valueType), convert, depth)
        return sql("map_from_arrays(map_keys({}), {})", value, values)
    return convert(value, kind)
