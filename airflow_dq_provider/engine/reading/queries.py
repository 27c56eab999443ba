"""Running the SQL queries that users write in rules and in the definitions of sources."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from airflow_dq_provider.checks.measures.kinds import CommonRows, Query
from airflow_dq_provider.checks.sql import dialect
from airflow_dq_provider.checks.sql.clock import stopped_at
from airflow_dq_provider.checks.sql.tree import quoted
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.common.sql_tokens import possible_tables, spliced, tokens_of, words_of
from airflow_dq_provider.engine.reading.dataset import Dataset, own_columns, without_hidden
from airflow_dq_provider.rules.rule import table_key

if TYPE_CHECKING:
    from airflow_dq_provider.engine.reading.tables import Tables

_PLACEHOLDER = re.compile(r"\{([\w.]+)\}")
# The keywords that can come right after a table's name. Any other word in that place is the table's alias.
_AFTER_A_TABLE = re.compile(
    "ANTI|CLUSTER|CROSS|DISTRIBUTE|EXCEPT|FULL|GROUP|HAVING|INNER|INTERSECT|JOIN|LATERAL|LEFT|LIMIT|MINUS|NATURAL|OFFSET"
    "|ON|ORDER|PIVOT|QUALIFY|RIGHT|SELECT|SEMI|SORT|UNION|UNPIVOT|USING|WHERE|WINDOW"
)


def count_query(dataset: Dataset, measures: Sequence[Query | CommonRows]) -> list[int]:
    (measure,) = measures
    if isinstance(measure, Query):
        return [query_frame(dataset, measure).count()]
    return [_rows_in_common(query_frame(dataset, measure.first), query_frame(dataset, measure.second))]


def query_frame(dataset: Dataset, query: Query) -> DataFrame:
    """Run a rule's SQL query, and return its rows.

    `{batch}` in the query stands for the table `query.batch` if that is set, and otherwise for `dataset`.
    """
    return frame_of(dataset.tables, query.text, dataset.tables.open(query.batch) if query.batch else dataset)[0]


def _rows_in_common(first: DataFrame, second: DataFrame) -> int:
    if not dialect.on_sail():
        return first.intersectAll(second).count()
    ours, theirs = _with_numbered_copies(first, second)
    return ours.intersect(theirs).count()


def unshared_rows(first: DataFrame, second: DataFrame) -> tuple[DataFrame, DataFrame]:
    """The rows that only `first` has, and those that only `second` has, as by EXCEPT ALL in both directions.

    Duplicates count: a row that is three times in `first` and once in `second` is returned twice for `first`.
    """
    if not dialect.on_sail():
        return first.exceptAll(second), second.exceptAll(first)
    ours, theirs = _with_numbered_copies(first, second)
    return ours.subtract(theirs).drop("copy"), theirs.subtract(ours).drop("copy")


def _with_numbered_copies(first: DataFrame, second: DataFrame) -> tuple[DataFrame, DataFrame]:
    """Both frames with an extra column `copy`, which numbers the duplicates of each row 1, 2, 3 and so on.

    Plain INTERSECT and EXCEPT on the results then act as INTERSECT ALL and EXCEPT ALL. Sail needs this, because its own
    ALL variants ignore how often the second query has a row.
    """
    from airflow_dq_provider.checks.sql.sail.queries import comparable_columns

    def numbered(frame: DataFrame, columns: list[str]) -> DataFrame:
        names = [f"c{place}" for place in range(len(columns))]
        number = f"row_number() OVER (PARTITION BY {', '.join(names)} ORDER BY 1) AS copy"
        return frame.selectExpr(*map("{} AS {}".format, columns, names)).selectExpr("*", number)

    ours, theirs = comparable_columns(first.schema, second.schema)
    return numbered(first, ours), numbered(second, theirs)


def require_allowed(tables: "Tables") -> None:
    if not tables.settings.allow_sql_queries:
        raise RuleError("whole queries are switched off; set `allow_sql_queries: true` in the settings")


def sources_in(tables: "Tables", text: str) -> list[str]:
    """The names of the run's sources that a query seems to read, judged from its tokens."""
    named = set(map(table_key, possible_tables(text)))
    return [name for name in tables.source_names if table_key(name) in named]


def frame_of(
    tables: "Tables", text: str, batch: Dataset | None = None, as_source: str = ""
) -> tuple[DataFrame, tuple[Dataset, ...]]:
    """Run a user's SQL query. Returns its rows, and the sources that it reads.

    `{batch}` in the query stands for `batch`, the rows that a rule checks. Every other source is read whole, not by
    partition.

    `as_source` is set if the query defines a source, and is that source's name. Inside the query, the name then means
    the table in Spark's catalog. Such a query also sees a CSV's or JSON's fractions as doubles. Checks see them as
    decimals whose precision depends on the day's data, which would make the query's result types vary.
    """
    require_allowed(tables)
    named = {name: tables.open(name, whole=True) for name in sources_in(tables, text) if name != as_source}
    for name in named:
        source = tables.source(name)
        # A source that is just the catalog's table of that name is left to Spark, so that VERSION AS OF can follow it.
        if "." in name and (not source or source.format or source.table or source.sql or source.filter):
            text = _with_name_in_backticks(text, name)

    def as_name(name: str) -> str:
        if tables.key(name) == as_source:
            return name
        alias = f"dq_table_{len(named)}"
        named[alias] = batch if batch and name == "batch" else tables.open(name, whole=True)
        return alias

    placeholders = filter(None, (_PLACEHOLDER.match(text, token.start) for token in tokens_of(text)))
    # Replace each placeholder, such as `{batch}`, with its table's alias. The spaces keep the alias from merging with a
    # neighbouring token, which could form SQL that the safety check (`check_query`) never saw.
    filled = spliced(text, ((*found.span(), f" {as_name(found[1])} ") for found in placeholders))
    columns_of = own_columns if as_source else without_hidden
    if dialect.on_sail():
        from airflow_dq_provider.checks.sql.sail.queries import query_for_sail

        def find_table(name: str) -> tuple[str, StructType]:
            # A query may write a source's name in any letter case, but Sail finds it only as the WITH below spells it.
            for alias, each in named.items():
                if quoted(alias).lower() == name.lower():
                    return quoted(alias), columns_of(each.frame).schema
            return name, tables.spark.table(name).schema

        filled = stopped_at(tables.opened_at, filled, ())
        filled = query_for_sail(filled, tables.settings, find_table, needs_names=bool(as_source))
    # Wrapped as a subquery, the user's text can only read: a statement such as DROP does not parse there.
    wrapped = f"SELECT * FROM (\n{filled}\n)"
    if not named:
        return tables.spark.sql(wrapped), ()
    definitions = ", ".join(f"{quoted(name)} AS (SELECT * FROM {{t{place}}})" for place, name in enumerate(named))
    # `spark.sql` makes a temporary view of each frame, and drops the view afterwards. That would also uncache a
    # DataFrame that the user had cached. Adding `where("true")` makes it a different frame, so the user's cache
    # survives.
    frames: Any = {f"t{place}": columns_of(each.frame).where("true") for place, each in enumerate(named.values())}
    escaped = wrapped.replace("{", "{{").replace("}", "}}")
    return tables.spark.sql(f"WITH {definitions} {escaped}", **frames), tuple(dict.fromkeys(named.values()))


def _with_name_in_backticks(query: str, name: str) -> str:
    """Make a dotted name such as `sales.orders` mean the source of that name, which Spark would seek in its catalog.

    The table gets its last part as an alias unless it has one, so `orders.id` and `sales.orders.id` still work.
    """
    tokens, parts = tokens_of(query), re.split(r"(\.)", name.lower())
    words, alias, changes = words_of(tokens), quoted(parts[-1]), []
    for first in range(1, len(tokens)):
        after = first + len(parts)
        if [each.text.lower() for each in tokens[first:after]] != parts or words[first - 1] == ".":
            continue
        span = tokens[first].start, tokens[after - 1].end
        if words[after] == ".":
            changes.append((*span, f" {alias}"))
        elif words[first - 1] in ("FROM", "JOIN", ","):
            has_alias = words[after] and tokens[after].is_name and not _AFTER_A_TABLE.fullmatch(words[after])
            changes.append((*span, f" {quoted(name)} " if has_alias else f" {quoted(name)} AS {alias} "))
    return spliced(query, changes)
