"""Finding partition columns and their types from folder names, as Spark would.

This serves the files that Spark's own readers do not load: workbooks, and files on Sail.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from urllib.parse import unquote

from pyspark.sql import types
from pyspark.sql.types import DataType, StructField

from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.runtime.io_arguments import lower_keys
from airflow_dq_provider.settings.sources import Source

NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"  # In a partition folder's name, this value stands for null.
_DAY = r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])"


@dataclass(frozen=True)
class FolderColumns:
    fields: list[StructField]
    values: dict[str, list[str | None]]  # For each file's URL, its partition values as text, in the order of `fields`.


def folder_columns(source: Source, urls: Sequence[str]) -> FolderColumns:
    """The partition columns, from the `name=value` folders between the source's path (or basePath) and each file."""
    options = lower_keys(source.options)
    root = re.sub(r"\\(.)", r"\1", options.get("basepath", source.path or "")).rstrip("/")
    # Only the `name=value` folders below the source's path give columns: with the path `orders/year=2024`, `year` is
    # not one. `in_root` counts such folders at the end of the path, including those that a `*` stands for.
    in_root = sum("=" in name or (name == "*" and "basepath" not in options) for name in _last_folders(root))
    is_of_files = any(unquote(url).rpartition("/")[2] == root.rpartition("/")[2] for url in urls[:1]) or (
        "." in root.rpartition("/")[2] and "*" in root.rpartition("/")[2]
    )
    if options.get("recursivefilelookup") == "true" or is_of_files:
        return FolderColumns([], {url: [] for url in urls})
    found = {url: [*partition_values(url).items()][in_root:] for url in urls}
    if len(names := {tuple(name for name, _ in pairs) for pairs in found.values()}) > 1:
        raise RuleError("its partition folders name different columns; move those of another table away")
    values = {url: [value for _, value in pairs] for url, pairs in found.items()}
    fields = [
        StructField(name, type_of_folders({each[place] for each in values.values()}))
        for place, name in enumerate(next(iter(names), ()))
    ]
    return FolderColumns(fields, values)


def partition_values(url: str) -> dict[str, str | None]:
    """The partition values in the `name=value` folders directly above a file, outermost first.

    For `orders/year=2024/month=1/a.csv` they are {"year": "2024", "month": "1"}.
    """
    folders = [*takewhile(lambda name: "=" in name, reversed(unquote(url).split("/")[:-1]))]
    pairs = (map(unquote, name.split("=", 1)) for name in reversed(folders))
    return {name: None if value == NULL_FOLDER else value for name, value in pairs}


def _last_folders(path: str) -> list[str]:
    return [*takewhile(lambda name: "=" in name or name == "*", reversed(path.split("/")))]


def type_of_folders(values: set[str | None]) -> DataType:
    """The type that Spark would infer for a partition column from these values in its folders' names."""
    texts = [value for value in values if value is not None]

    def all_match(pattern: str) -> bool:
        return bool(texts) and all(re.fullmatch(pattern, text, re.ASCII) for text in texts)

    if all_match(r"[-+]?\d{1,38}"):
        bits = max(max(int(text), ~int(text)).bit_length() for text in texts)
        digits = max(len(str(abs(int(text)))) for text in texts)
        return types.IntegerType() if bits < 32 else types.LongType() if bits < 64 else types.DecimalType(digits)
    if all_match(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"):
        return types.DoubleType()
    if all_match(_DAY):
        return types.DateType()
    return types.TimestampType() if all_match(rf"{_DAY}( \d\d:\d\d:\d\d(\.\d)?)?") else types.StringType()
