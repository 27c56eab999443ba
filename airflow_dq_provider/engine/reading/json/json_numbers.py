"""Keeping all digits of the numbers in JSON. Spark guesses a double for any field in which a number has a point."""

from collections.abc import Callable, Mapping, Sequence

from pyspark.sql import DataFrame
from pyspark.sql.types import DataType, DecimalType, DoubleType, StringType, StructField, StructType

from airflow_dq_provider.checks.sql.tree import Sql, sql
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading.csv.csv_types import guesses_of_arrays
from airflow_dq_provider.engine.reading.dataset import with_public_type
from airflow_dq_provider.engine.reading.files.nested_types import Path, replaced, retyped, values_of


def exact_types(
    fields: Sequence[StructField], read: Callable[[StructType], DataFrame], *, gives_exact_text: bool
) -> StructType:
    """The fields, with each double replaced by the type that the same numbers would get in a CSV.

    That is usually a decimal, which keeps a price such as 0.1 exact. `read` loads the source in a given schema.
    `gives_exact_text` says whether a number that is read as a string keeps all of its digits.
    """
    doubles = values_of(fields, DoubleType())
    if not doubles:
        return StructType([*fields])
    texts = read(replaced(fields, DoubleType(), StringType()))
    found = dict(zip(doubles, guesses_of_arrays(texts, [*doubles.values()]), strict=True))
    guesses = {path: guess for path, guess in found.items() if guess.public_type or guess.has_long_numbers}
    if not gives_exact_text:
        _refuse_rounding(fields, read, {path: doubles[path] for path in doubles if not found[path].has_long_numbers})

    def measured(path: Path, kind: DataType) -> DataType:
        return guesses[path].type if path in guesses else kind

    def public(path: Path, kind: DataType) -> DataType:
        return guesses[path].shown_type if path in guesses else kind

    pairs = zip(retyped(fields, measured), retyped(fields, public), strict=True)
    return StructType([with_public_type(exact.name, exact.dataType, shown.dataType) for exact, shown in pairs])


def _refuse_rounding(
    fields: Sequence[StructField], read: Callable[[StructType], DataFrame], places: Mapping[Path, Sql]
) -> None:
    """Raise RuleError if one of the JSON fields `places` has a number with more digits than a double keeps.

    The digits are normally seen by reading the numbers as text. This function is for the cases in which Spark rounds a
    number to a double even then, as Spark 3.5 does. It reads the numbers as wide decimals instead.
    """
    digits = "transform({}, each -> trim(TRAILING '0' FROM format_number(each, '0.000000000000000000')))"
    decimals = read(replaced(fields, DoubleType(), DecimalType(38, 18)))
    found = guesses_of_arrays(decimals, [sql(digits, values) for values in places.values()]) if places else []
    if rounded := [path for path, guess in zip(places, found, strict=True) if guess.has_long_numbers]:
        raise RuleError(
            f"{'.'.join(rounded[0])} has numbers that a double would round; give the source a schema with a DECIMAL"
        )
