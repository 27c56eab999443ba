"""Translating a warehouse's SQL and type names to Spark's, and finding SQL that the two would read differently."""

import re

import sqlglot
from sqlglot import exp
from sqlglot.dialects import DIALECT_MODULE_NAMES

from airflow_dq_provider.common.sql_tokens import STRING, tokens_of, words_of

SPARK_DIALECTS = ("spark", "spark2", "databricks", "hive")

# In Spark, DECIMAL with no precision holds only whole numbers. In these dialects it keeps the fraction, so the
# translation writes out a precision and a scale.
_BARE_DECIMALS = {"postgres": "DECIMAL(38, 18)", "oracle": "DECIMAL(38, 18)", "bigquery": "DECIMAL(38, 9)"}
# In these dialects, DATEDIFF counts the calendar boundaries that lie between two times: from 23:00 to 01:00 is 1 day.
# Spark's DATEDIFF with a unit counts whole units that have passed, and gives 0.
_WITH_CALENDAR_DATEDIFF = ("snowflake", "redshift", "tsql", "duckdb", "bigquery")
_CALENDAR_UNITS = ("YEAR", "QUARTER", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND")
# The characters that form an escape after a backslash in a Spark SQL string. Before any other character, Spark drops
# the backslash, so `'\d'` is just `d`.
_ESCAPES = "0123bnrtZuU\\%_'\""

_WHOLE_NUMBERS = ["tinyint", "smallint", "int", "bigint"]
# For each name that databases have for a type, the Spark types that such a column may have when Spark reads it.
_TYPES = {
    name: spark_types
    for names, spark_types in {
        "string, varchar, character varying, text, char, character, nvarchar, nchar, varchar2, bpchar, uuid": [
            "string"
        ],
        "int, integer, int4": ["int"],
        "int8": ["bigint"],
        "int64": _WHOLE_NUMBERS,
        "double precision, float8, float64": ["double"],
        "decimal, numeric, money": ["decimal"],
        "number": ["decimal", *_WHOLE_NUMBERS],
        "bytea, bytes": ["binary"],
        "time": ["time"],
        # A TIMESTAMP has a time zone in Spark and none in standard SQL, so either Spark type is accepted.
        "timestamp": ["timestamp", "timestamp_ntz"],
        "timestamp without time zone, datetime, datetime2": ["timestamp_ntz"],
        "timestamp with time zone, timestamptz, timestamp_tz, timestamp_ltz": ["timestamp_ltz"],
    }.items()
    for name in names.split(", ")
}
# Snowflake and BigQuery have a single type for all whole numbers, and a single one for all floats. So there a name such
# as INT says nothing about size, and Spark's types of every size are accepted.
_ONE_SIZE = {"int": _WHOLE_NUMBERS, "integer": _WHOLE_NUMBERS, "bigint": _WHOLE_NUMBERS, "float": ["float", "double"]}
_TYPES_OF_DIALECT = {"snowflake": _ONE_SIZE, "bigquery": _ONE_SIZE}
_SPARKS_OWN = {*_WHOLE_NUMBERS, "float", "double", "decimal", "string", "boolean", "binary", "date", "time"}
_SPARKS_OWN |= {"timestamp", "timestamp_ntz", "timestamp_ltz", "array", "map", "struct", "variant"}


def ambiguity_in(sql: str, *, double_quotes_are_text: bool = False) -> str | None:
    """Describe a part of the SQL that Spark would accept, but read differently than most databases do.

    Returns None if there is no such part.
    """
    tokens = tokens_of(sql)
    for text in (sql[token.start : token.end] for token in tokens if token.word == STRING):
        if text.endswith('"') and not double_quotes_are_text:
            return '"double quotes", which are text in Spark and a name in most databases'
        dropped = [each for each in re.findall(r"\\(.)", text) if each not in _ESCAPES]
        if dropped and text[0] not in "rR":
            return f"\\{dropped[0]} in quotes, whose backslash Spark drops and many databases keep"
    words = words_of(tokens)
    for before, word, after, next_after in zip(words, words[1:], [*words[2:], ""], [*words[3:], "", ""], strict=False):
        if before in (":", "::", "AS") and word == "NUMERIC" and after != "(":
            return "a cast to NUMERIC, which rounds to a whole number in Spark and not in many databases"
        if (before, word, next_after) == ("DATEDIFF", "(", ",") and after in _CALENDAR_UNITS:
            return "DATEDIFF with a unit, which counts whole units in Spark and calendar boundaries in many databases"
    return None


def translated(text: str, dialect: str) -> list[str]:
    """Translate each SQL statement in the text from `dialect` to Spark SQL. Raises sqlglot's errors."""
    trees = (tree for tree in sqlglot.parse(text, dialect) if tree)
    return [_to_spark(_with_meaning_kept(tree, dialect)) for tree in trees]


def _to_spark(node: exp.Expr) -> str:
    return node.sql("spark", unsupported_level=sqlglot.ErrorLevel.RAISE)


def _with_meaning_kept(tree: exp.Expr, dialect: str) -> exp.Expr:
    """Rewrite the parts of a parsed SQL statement whose meaning sqlglot's own translation to Spark would change."""
    root = exp.Paren(this=tree)
    # Inner nodes are rewritten before outer ones. Rewriting a node may turn it into plain text, after which the nodes
    # inside it could no longer be rewritten.
    for node in reversed([*tree.walk()]):
        if (kept := _meaning_of(node, dialect)) is not None:
            node.replace(kept)
    return root.this  # type: ignore[no-any-return]


def _meaning_of(node: exp.Expr, dialect: str) -> exp.Expr | None:
    percentiles = exp.PercentileCont | exp.PercentileDisc
    if isinstance(node, exp.WithinGroup) and isinstance(node.this, percentiles):
        # sqlglot would translate an exact percentile to Spark's `percentile_approx`, which can give another value.
        return exp.var(f"{_to_spark(node.this)} WITHIN GROUP ({_to_spark(node.expression).strip()})")
    if isinstance(node, percentiles) and node.expression:
        # DuckDB writes a percentile as `quantile_cont(x, 0.5)`. Spark needs the form with WITHIN GROUP.
        return exp.var(
            f"{node.sql_name()}({_to_spark(node.expression)}) WITHIN GROUP (ORDER BY {_to_spark(node.this)})"
        )
    if isinstance(node, exp.DataType) and node.is_type("decimal") and not node.expressions:
        return exp.DataType.build(_BARE_DECIMALS[dialect]) if dialect in _BARE_DECIMALS else None
    unit = node.text("unit").upper() if dialect in _WITH_CALENDAR_DATEDIFF else None
    if isinstance(node, exp.DateAdd | exp.TsOrDsAdd) and unit == "DAY":
        # sqlglot would translate adding days to Spark's `date_add`, which drops the time of day.
        # A fixed number of days is written as one INTERVAL, because Sail cannot multiply an interval.
        days = _to_spark(node.expression)
        interval = f"INTERVAL '{days}' DAY" if re.fullmatch(r"-?\d+", days) else f"({days}) * INTERVAL '1' DAY"
        return exp.var(f"({_to_spark(node.this)} + {interval})")
    if isinstance(node, exp.DateDiff | exp.TsOrDsDiff) and unit in _CALENDAR_UNITS:
        # A difference in days is written as `datediff(end, start)` and not with `timestampdiff`. That form counts
        # calendar days, and also runs on Sail, a Spark-compatible engine that this package supports.
        if unit == "DAY":
            return exp.var(f"datediff(date({_to_spark(node.this)}), date({_to_spark(node.expression)}))")
        start, end = (f"date_trunc('{unit}', {_to_spark(each)})" for each in (node.expression, node.this))
        return exp.var(f"timestampdiff({unit}, {start}, {end})")
    if isinstance(node, exp.RegexpLike) and dialect == "snowflake":
        # Snowflake's REGEXP_LIKE must match the whole value, and Spark's RLIKE may match any part, so anchors are
        # added.
        if node.args.get("flag"):
            raise sqlglot.errors.UnsupportedError("Spark's RLIKE takes no flags")
        whole = exp.func("concat", exp.Literal.string("^(?:"), node.expression, exp.Literal.string(")\\z"))
        return exp.RegexpLike(this=node.this, expression=whole)
    return None


def spark_types(written: str, dialect: str | None) -> list[str]:
    """The Spark types that a column may have if its type in a warehouse is `written`. Empty if Spark has none."""
    text = " ".join(written.lower().split())
    name, _, digits = (part.strip() for part in text.partition("("))
    if types := _TYPES_OF_DIALECT.get(dialect or "", {}).get(name) or _TYPES.get(name):
        if digits and types[0] == "decimal":
            return [f"decimal({digits}", *(types[1:] if re.fullmatch(r"\d+\s*(,\s*0\s*)?\)", digits) else ())]
        return types
    try:
        parsed = exp.DataType.build(text, dialect=dialect if dialect in DIALECT_MODULE_NAMES else "spark")
    except (sqlglot.errors.SqlglotError, ValueError):
        return []
    in_spark = parsed.sql("spark").lower()
    return [in_spark] if re.split(r"\W", in_spark)[0] in _SPARKS_OWN else []
