"""A CSV's first line: what it says of the file's separator and padding, and of its columns."""

import re
from collections import Counter

from pyspark.sql import SparkSession
from pyspark.sql.types import StringType, StructField

from airflow_dq_provider.engine.reading.text_files import ENCODING_REMEDY, UNDECODED
from airflow_dq_provider.model.errors import RuleError

_SEPARATORS = ",;\t|"
_UNNAMED = re.compile(r"_c\d+")


def read_header(spark: SparkSession, path: str, options: dict[str, str]) -> tuple[list[str], dict[str, str]]:
    """Its cells as Spark names them, and the options with those that it calls for."""

    def cells() -> list[str]:
        # With multiLine, Spark would read the name of the file that it found as a glob again.
        first_line = {"inferschema": "false"} | ({"multiline": "false"} if "\\" in path else {})
        return spark.read.load(path, "csv", **(options | first_line)).columns

    header = cells()
    if options["header"] != "true":
        return header, options
    line = ",".join(header)
    if "\0" in line or (UNDECODED in line and "encoding" not in options):
        raise RuleError(f"its header is not UTF-8; {ENCODING_REMEDY}")
    if options.keys().isdisjoint({"sep", "delimiter"}) and (separator := max(_SEPARATORS, key=line.count)) != ",":
        options = options | {"sep": separator}
        header = cells()
    if len(header) > 1 and all(name.startswith(" ") for name in header[1:]):
        is_aligned = any(name.endswith(" ") for name in header)
        options = {"ignoreleadingwhitespace": "true", "ignoretrailingwhitespace": str(is_aligned).lower()} | options
        header = cells()
    return header, options


def column_names(header: list[str]) -> list[str]:
    """Without padding. Names that repeat get their place, as Spark does it."""
    names = [name.strip() or f"_c{place}" for place, name in enumerate(header)]
    counts = Counter(names)
    return [f"{name}{place}" if counts[name] > 1 else name for place, name in enumerate(names)]


def as_spelled(header: list[str], options: dict[str, str]) -> list[str]:
    """For Spark to compare with the header of each file."""
    spelled = [options.get("nullvalue", "") if name == f"_c{place}" else name for place, name in enumerate(header)]
    if len(set(spelled)) < len(spelled):
        raise RuleError(
            "its header has several empty names, so its files cannot be compared; "
            "name those columns, or set the option enforceSchema if all files have the same header"
        )
    return spelled


def may_be_a_title(header: list[str]) -> bool:
    return len(header) == 1 or bool(_UNNAMED.fullmatch(header[-1]))


def in_order_of(header: list[str], declared: list[StructField]) -> list[StructField]:
    """Spark lays a schema over a file by position. Go by name where the header has the names."""
    by_name = {field.name.lower(): field for field in declared}
    names = [name.lower() for name in header]
    if by_name.keys() <= set(names):
        return [by_name.get(name.lower(), StructField(name, StringType())) for name in header]
    is_misplaced = any(name in by_name and name != wanted for name, wanted in zip(names, by_name, strict=False))
    if is_misplaced or len(names) != len(by_name):
        absent = [field.name for key, field in by_name.items() if key not in names]
        raise RuleError(f"the schema has {', '.join(absent)}, and the file's header has not; correct one of them")
    return declared
