"""Converting a cell's text to a type on Sail, as Spark's CSV parser would.

Sail's own from_csv cannot be used, because it raises an error for an invalid cell where Spark gives null.
"""

import re
from collections.abc import Mapping

from pyspark.sql import types
from pyspark.sql.types import DataType

from airflow_dq_provider.checks.sql import dialect
from airflow_dq_provider.checks.sql.tree import Sql, sql
from airflow_dq_provider.common.errors import RuleError

# A made-up reader option, which this package adds to a source's options to record that the run is on Sail. Code that
# has only the options can then tell that it must convert cells with `cast_cell`.
ON_SAIL = "dq.on_sail"
USE_JAVA = "run it on Spark with Java"
_NUMBER = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"
_HAS_NO_OFFSET = r"^[^T ]*([T ][0-9:.]*)?\z"


def cast_cell(text: Sql, kind: DataType, options: Mapping[str, str]) -> Sql:
    """SQL that converts `text` to `kind`, and gives null if Spark's parser would refuse it."""

    def cast(value: Sql, pattern: str = "") -> Sql:
        tested = sql("IF({} RLIKE {}, {}, NULL)", value, rf"^(?:{pattern})\z", value) if pattern else value
        return sql("try_cast({} AS {})", tested, Sql(kind.simpleString()))

    match kind:
        case types.StringType():
            return text
        case types.IntegralType():
            return cast(text, "[-+]?[0-9]+")
        case types.DecimalType():
            return dialect.converted(text, "string", kind.simpleString())
        case types.DoubleType() | types.FloatType():
            return cast(sql("trim({})", text), f"{_NUMBER}|NaN|-?Inf|[-+]?Infinity")
        case types.BooleanType():
            return cast(text, "(?i:true|false)")
        case types.DateType():
            pattern = options.get("dateformat")
            return cast(_by_pattern(text, pattern) if pattern else text)
        case types.TimestampNTZType():
            pattern = options.get("timestampntzformat")
            return _by_pattern(text, pattern) if pattern else cast(text, r" *[^T ]*([T ][0-9:.]*)? *")
        case types.TimestampType():
            pattern = options.get("timestampformat")
            if pattern and _names_a_zone(pattern):
                return sql("try_to_timestamp({}, {})", text, pattern)
            clock = sql("CAST({} AS STRING)", _by_pattern(text, pattern)) if pattern else sql("trim({})", text)
            # A time with no offset is in the source's time zone, so the zone's name is appended to the text before the
            # cast. A plain cast would use the session's zone, which may have changed by the time the rows are read.
            local = sql("CAST(try_cast({} AS TIMESTAMP_NTZ) AS STRING) || {}", clock, f" {options['timezone']}")
            return cast(sql("IF({} RLIKE {}, {}, {})", clock, _HAS_NO_OFFSET, local, clock))
    raise RuleError(f"Sail cannot read {kind.simpleString()} from a text file; declare it as STRING, or {USE_JAVA}")


def _names_a_zone(pattern: str) -> bool:
    return bool(re.search("[VzOXxZ]", re.sub("'[^']*'", "", pattern)))


def _by_pattern(text: Sql, pattern: str) -> Sql:
    """SQL that parses `text` by a date pattern into a TIMESTAMP_NTZ.

    The text is parsed as UTC, so that a change to summer time cannot move it.
    """
    if _names_a_zone(pattern):
        raise RuleError(f"on Sail, only timestampFormat can name a zone; {USE_JAVA}")
    micros = sql("unix_micros(try_to_timestamp({} || ' +0000', {}))", text, f"{pattern} Z")
    return sql("timestampadd(MICROSECOND, {}, TIMESTAMP_NTZ'1970-01-01 00:00:00')", micros)
