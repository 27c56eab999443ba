"""Running whole queries that users wrote."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from pyspark.sql import DataFrame

from airflow_dq_provider.checks.measures.kinds import CommonRows, Query
from airflow_dq_provider.checks.sql.tokens import spliced, tokens_of, with_whole_names
from airflow_dq_provider.checks.sql.tree import quoted
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading.dataset import Dataset, without_hidden

if TYPE_CHECKING:
    from airflow_dq_provider.engine.reading.tables import Tables

_PLACEHOLDER = re.compile(r"\{([\w.]+)\}")
_BEFORE_A_TABLE = ("FROM", "JOIN", "TABLE", ",", "{")


def count_query(dataset: Dataset, measures: Sequence[Query | CommonRows]) -> list[int]:
    def frame(query: Query) -> DataFrame:
        return frame_of(dataset.tables, query.text, dataset.tables.open(query.batch) if query.batch else dataset)[0]

    (measure,) = measures
    rows = frame(measure) if isinstance(measure, Query) else frame(measure.first).intersectAll(frame(measure.second))
    return [rows.count()]


def require_allowed(tables: "Tables") -> None:
    if not tables.settings.allow_sql_queries:
        raise RuleError("whole queries are switched off; set `allow_sql_queries: true` in the settings")


def sources_in(tables: "Tables", text: str) -> list[str]:
    try:
        pairs = pairwise(with_whole_names(tokens_of(text)))
    except ValueError:  # The guard reports an unclosed quote when that query is run, so it costs no other source.
        return []
    named = {token.text.lower() for before, token in pairs if before.word in _BEFORE_A_TABLE and token.is_name}
    return [name for name in tables.source_names if name.lower() in named]


def frame_of(
    tables: "Tables", text: str, batch: Dataset | None = None, other_than: str = ""
) -> tuple[DataFrame, tuple[Dataset, ...]]:
    """The query's rows, and the sources that it reads. All but `{batch}` are read whole."""
    require_allowed(tables)
    named = {name: tables.open(name, whole=True) for name in sources_in(tables, text) if name != other_than}

    def as_name(name: str) -> str:
        if tables.key(name) == other_than:
            return name
        alias = f"dq_table_{len(named)}"
        named[alias] = batch if batch and name == "batch" else tables.open(name, whole=True)
        return alias

    placeholders = filter(None, (_PLACEHOLDER.match(text, token.start) for token in tokens_of(text)))
    # The spaces keep a name from joining the token beside it, which would change what the guard has read.
    filled = spliced(text, ((*found.span(), f" {as_name(found[1])} ") for found in placeholders))
    # As a subquery it can only read, whatever it says.
    wrapped = f"SELECT * FROM (\n{filled}\n)"
    if not named:
        return tables.spark.sql(wrapped), ()
    definitions = ", ".join(f"{quoted(name)} AS (SELECT * FROM {{t{place}}})" for place, name in enumerate(named))
    # Never a frame itself: Spark drops the view that it makes of it, and with that its owner's cache.
    frames: Any = {f"t{place}": without_hidden(each.frame).where("true") for place, each in enumerate(named.values())}
    escaped = wrapped.replace("{", "{{").replace("}", "}}")
    return tables.spark.sql(f"WITH {definitions} {escaped}", **frames), tuple(dict.fromkeys(named.values()))
