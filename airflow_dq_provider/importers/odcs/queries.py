"""Converting ODCS quality rules of the type `sql`. A simple query on the rule's table becomes a built-in check."""

import re

from airflow_dq_provider.checks.must_be import Limit
from airflow_dq_provider.checks.sql.tree import quoted
from airflow_dq_provider.importers.conversion import ImportOptions, Unsupported
from airflow_dq_provider.importers.limits import count_limits, is_upper_limit, value_limits
from airflow_dq_provider.importers.odcs.clauses import Row, Spec, check
from airflow_dq_provider.importers.odcs.contract import Element
from airflow_dq_provider.importers.odcs.operators import limit_of
from airflow_dq_provider.importers.plain_queries import PlainQuery, counted_subquery, plain_query, row_counter
from airflow_dq_provider.rules.rule import Scope, table_key

_TABLE, _COLUMN, _PLACE = "object|table|model", "property|column|field", "schema|dataset|project|catalog|database"
PLACEHOLDERS = f"{_TABLE}|{_COLUMN}|{_PLACE}".split("|")
# An ODCS query names its table and column with placeholders such as `{object}` and `{property}`, which sqlglot cannot
# parse. These words replace them while the query is parsed and translated.
_TABLE_MARK, _COLUMN_MARK = "dq_this_table", "dq_this_column"


def sql_check(element: Element, spec: Spec, options: ImportOptions) -> Row:
    if not isinstance(query := spec.get("query"), str) or not query.strip():
        raise Unsupported("it has no query; add one")
    limit = limit_of(spec)
    try:
        text = _spark_query(query, element, options)
    except ValueError as error:
        raise Unsupported(f"query: {error}") from None
    bounds = value_limits(fails_unless=limit)[1]
    counter = row_counter(inner) if (inner := counted_subquery(text)) else None
    plain = counter.query if counter else plain_query(text)
    if plain and table_key(plain.table) in (_TABLE_MARK, table_key(element.table)):
        # A query that spells out the table's name, instead of using `{object}`, reads the whole table. So its rule must
        # not be limited to the run's partition.
        scope = {} if plain.table == _TABLE_MARK else {"scope": Scope.TABLE}
        if counter and not counter.finds_rows:
            return {"expectation_type": counter.check, "kwargs": counter.kwargs | bounds, **scope}
        if counter or plain.counts_rows:
            return _count_check(plain, limit) | scope
        if not plain.keys and (measured := plain.aggregate() or plain.test_as_number()):
            return (
                check("aggregate_to_be_between", expression=measured, row_condition=plain.condition, **bounds) | scope
            )
    # The query's table normally becomes `{batch}`, the rows that the run checks. But `{batch}.id` is not valid, so a
    # query that writes `{object}.id` gets the table's real name instead.
    table = ".".join(map(quoted, element.table.split("."))) if f"{_TABLE_MARK}." in text else "{batch}"
    return check("query_result_to_be_between", query=text.replace(_TABLE_MARK, table), **bounds)


def _placeholder(names: str) -> str:
    """A regex for an ODCS query's placeholder `{name}` or `${name}`, including any quotes around it."""
    return "(?:{})".format("|".join(rf"{quote}\$?\{{(?:{names})\}}{quote}" for quote in ('"', "'", "`", "")))


def _spark_query(query: str, element: Element, options: ImportOptions) -> str:
    # In `{schema}.{object}`, the schema is dropped, because the run's own settings say where the table is.
    marked = re.sub(rf"(?:{_placeholder(_PLACE)}\.)*{_placeholder(_TABLE)}", _TABLE_MARK, query)
    marked = re.sub(_placeholder(_COLUMN), _COLUMN_MARK, marked).strip().rstrip(";").rstrip()
    if server_part := re.search(_placeholder(_PLACE), marked):
        raise Unsupported(f"{server_part[0]} comes from the contract's server, which is not used; write the name")
    options.require_one_meaning(marked)
    text = options.spark_sql(marked)
    return text.replace(_COLUMN_MARK, element.column_sql) if _COLUMN_MARK in text else text


def _count_check(query: PlainQuery, limit: Limit) -> Row:
    allowance = count_limits(fails_unless=limit)[1]
    if query.condition and is_upper_limit(allowance):
        return check("rows_to_satisfy", **query.row_test, **allowance)
    return check("table_row_count_to_be_between", row_condition=query.condition, **value_limits(fails_unless=limit)[1])
