"""Quality rules of the type `sql`. A query of one aggregate over the rule's own table becomes an ordinary check."""

import re

from airflow_dq_provider.checks.must_be import Limit
from airflow_dq_provider.checks.sql.tree import quoted
from airflow_dq_provider.importers.conversion import ImportOptions, Unsupported
from airflow_dq_provider.importers.limits import count_limits, value_limits
from airflow_dq_provider.importers.odcs.clauses import Row, Words, check
from airflow_dq_provider.importers.odcs.contract import Element
from airflow_dq_provider.importers.odcs.operators import limit_of
from airflow_dq_provider.importers.plain_queries import plain_query
from airflow_dq_provider.importers.sql_text import bracketed
from airflow_dq_provider.rules.rule import Scope, table_key

_TABLE, _COLUMN, _PLACE = "object|table|model", "property|column|field", "schema|dataset|project|catalog|database"
PLACEHOLDERS = f"{_TABLE}|{_COLUMN}|{_PLACE}".split("|")
# Until the query is Spark SQL, these plain names stand for its placeholders, which no SQL parser can read.
_TABLE_MARK, _COLUMN_MARK = "dq_this_table", "dq_this_column"


def sql_check(element: Element, words: Words, options: ImportOptions) -> Row:
    if not isinstance(query := words.get("query"), str) or not query.strip():
        raise Unsupported("it has no query; add one")
    limit = limit_of(words)
    try:
        text = _spark_query(query, element, options)
    except ValueError as error:
        raise Unsupported(f"query: {error}") from None
    plain = plain_query(text)
    if plain and not plain.keys and table_key(plain.table) in (_TABLE_MARK, table_key(element.table)):
        # A query that gives the table's name, and not a placeholder, reads all of the table's partitions.
        scope = {} if plain.table == _TABLE_MARK else {"scope": Scope.TABLE}
        if aggregate := plain.aggregate() or plain.test_as_number():
            return _aggregate_check(aggregate, plain.condition, limit) | scope
    # `{batch}` has no name by which a column could be qualified, so a query that does so gets the table's own name.
    table = ".".join(map(quoted, element.table.split("."))) if f"{_TABLE_MARK}." in text else "{batch}"
    bounds = value_limits(fails_unless=limit)[1]
    return check("query_result_to_be_between", query=text.replace(_TABLE_MARK, table), **bounds)


def _placeholder(names: str) -> str:
    """The pattern of `{name}` or `${name}`, with any quotes that the author put around it."""
    return "(?:{})".format("|".join(rf"{quote}\$?\{{(?:{names})\}}{quote}" for quote in ('"', "'", "`", "")))


def _spark_query(query: str, element: Element, options: ImportOptions) -> str:
    # The run's source says where the table is, so a `{schema}.` in front of the table is dropped.
    marked = re.sub(rf"(?:{_placeholder(_PLACE)}\.)*{_placeholder(_TABLE)}", _TABLE_MARK, query)
    marked = re.sub(_placeholder(_COLUMN), _COLUMN_MARK, marked).strip().rstrip(";").rstrip()
    if server_part := re.search(_placeholder(_PLACE), marked):
        raise Unsupported(f"{server_part[0]} comes from the contract's server, which is not used; write the name")
    options.require_clear_quotes(marked)
    text = options.spark_sql(marked)
    return text.replace(_COLUMN_MARK, element.column_sql) if _COLUMN_MARK in text else text


def _aggregate_check(aggregate: str, where: str | None, limit: Limit) -> Row:
    bounds = value_limits(fails_unless=limit)[1]
    if "".join(aggregate.upper().split()) not in ("COUNT(*)", "COUNT(1)"):
        return check("aggregate_to_be_between", expression=aggregate, row_condition=where, **bounds)
    allowance = count_limits(fails_unless=limit)[1]
    if where and "must_be" not in allowance:
        # Only an upper limit says that the counted rows are bad ones, and so worth showing as samples.
        return check("rows_to_satisfy", expression=f"{bracketed(where)} IS NOT TRUE", **allowance)
    return check("table_row_count_to_be_between", row_condition=where, **bounds)
