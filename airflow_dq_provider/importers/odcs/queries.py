"""Quality rules of the type `sql`. A query of one aggregate over the rule's own table becomes an ordinary check."""

import re
from itertools import accumulate, pairwise

from airflow_dq_provider.checks.must_be import Limit
from airflow_dq_provider.checks.sql.tree import quoted
from airflow_dq_provider.common.sql_tokens import STRING, Token, tokens_of, with_whole_names
from airflow_dq_provider.importers.conversion import ImportOptions, Unsupported
from airflow_dq_provider.importers.limits import count_limits, value_limits
from airflow_dq_provider.importers.odcs.clauses import Row, Words, check
from airflow_dq_provider.importers.odcs.contract import Element
from airflow_dq_provider.importers.odcs.operators import limit_of
from airflow_dq_provider.importers.sql_text import bracketed
from airflow_dq_provider.rules.rule import table_key

_TABLE, _COLUMN, _PLACE = "object|table|model", "property|column|field", "schema|dataset|project|catalog|database"
PLACEHOLDERS = f"{_TABLE}|{_COLUMN}|{_PLACE}".split("|")
# Until the query is Spark SQL, these plain names stand for its placeholders, which no SQL parser can read.
_TABLE_MARK, _COLUMN_MARK = "dq_this_table", "dq_this_column"
_AGGREGATES = {"COUNT", "COUNT_IF", "SUM", "AVG", "MIN", "MAX", "STDDEV", "STDDEV_POP", "STDDEV_SAMP", "VARIANCE"}
# A query with any of these words is more than an aggregate and a filter.
_OTHER_CLAUSES = {"SELECT", "FROM", "GROUP", "HAVING", "ORDER", "SORT", "CLUSTER", "DISTRIBUTE", "LIMIT", "OFFSET"}
_OTHER_CLAUSES |= {"UNION", "EXCEPT", "MINUS", "INTERSECT", "WINDOW", "OVER", "QUALIFY", "VALUES", "TABLE", ";", "{"}


def sql_check(element: Element, words: Words, options: ImportOptions) -> Row:
    if not isinstance(query := words.get("query"), str) or not query.strip():
        raise Unsupported("it has no query; add one")
    limit = limit_of(words)
    try:
        text = _spark_query(query, element, options)
        if ordinary := _ordinary_check(text, element.table, limit):
            return ordinary
    except ValueError as error:
        raise Unsupported(f"query: {error}") from None
    return check("query_result_to_be_between", query=text, **value_limits(fails_unless=limit)[1])


def _placeholder(names: str) -> str:
    """The pattern of `{name}` or `${name}`, with any quotes that the author put around it."""
    return "(?:{})".format("|".join(rf"{quote}\$?\{{(?:{names})\}}{quote}" for quote in ('"', "'", "`", "")))


def _spark_query(query: str, element: Element, options: ImportOptions) -> str:
    # The run's source says where the table is, so a `{schema}.` in front of the table is dropped.
    marked = re.sub(rf"(?:{_placeholder(_PLACE)}\.)*{_placeholder(_TABLE)}", _TABLE_MARK, query)
    marked = re.sub(_placeholder(_COLUMN), _COLUMN_MARK, marked).strip().rstrip(";").rstrip()
    if server_part := re.search(_placeholder(_PLACE), marked):
        raise Unsupported(f"{server_part[0]} comes from the contract's server, which is not used; write the name")
    if not options.dialect and any(each.word == STRING and marked[each.end - 1] == '"' for each in tokens_of(marked)):
        raise Unsupported(
            'its query has "double quotes", which hold text in Spark SQL and a name in most other dialects; '
            "say which it is written in with --dialect, such as --dialect spark or --dialect postgres"
        )
    text = options.spark_sql(marked)
    # `{batch}` has no name by which a column could be qualified, so a query that does so gets the table's own name.
    table = quoted(element.table) if f"{_TABLE_MARK}." in text else "{batch}"
    marks = f"{_TABLE_MARK}|{_COLUMN_MARK}"
    return re.sub(marks, lambda found: table if found[0] == _TABLE_MARK else element.column_sql, text)


def _ordinary_check(query: str, table: str, limit: Limit) -> Row | None:
    """The check for `SELECT aggregate FROM table [WHERE condition]`, or None if the query has another shape."""
    tokens = tokens_of(query)
    words = [token.word for token in tokens]
    if words[:1] != ["SELECT"] or "FROM" not in words:
        return None
    start = words.index("FROM")
    end = words.index("WHERE", start) if "WHERE" in words[start:] else len(words)
    selected, source, condition = tokens[1:start], with_whole_names(tokens[start + 1 : end]), tokens[end + 1 :]
    selected = selected[:-2] if words[start - 2] == "AS" else selected
    is_batch = [token.text for token in source] == ["{", "batch", "}"]
    if not (is_batch or [table_key(token.text) for token in source] == [table_key(table)]):
        return None
    if not _is_one_aggregate(selected) or (end < len(words) and not condition):
        return None
    for token, after in pairwise([*selected, *condition, tokens[0]]):
        if token.word in _OTHER_CLAUSES or (after.word == "." and token.text.lower() in table_key(table).split(".")):
            return None
    where = query[condition[0].start : condition[-1].end] if condition else None
    # A query that gives the table's name reads all of its partitions.
    return _aggregate_check(query[selected[0].start : selected[-1].end], where, limit) | (
        {} if is_batch else {"scope": "table"}
    )


def _is_one_aggregate(tokens: list[Token]) -> bool:
    words = [token.word for token in tokens]
    depths = accumulate((word == "(") - (word == ")") for word in words)
    outermost = {word for word, depth in zip(words, depths, strict=True) if not depth}
    has_alias = len(words) > 1 and words[-1] != "END" and tokens[-1].is_name and not words[-1][0].isdigit()
    is_aggregate = any(word in _AGGREGATES and after == "(" for word, after in pairwise(words))
    return is_aggregate and not has_alias and outermost.isdisjoint({",", "DISTINCT", "ALL"})


def _aggregate_check(aggregate: str, where: str | None, limit: Limit) -> Row:
    bounds = value_limits(fails_unless=limit)[1]
    if not re.fullmatch(r"(?i)count\s*\(\s*[*1]\s*\)", aggregate):
        return check("aggregate_to_be_between", expression=aggregate, row_condition=where, **bounds)
    allowance = count_limits(fails_unless=limit)[1]
    if where and "must_be" not in allowance:
        # Only an upper limit says that the counted rows are bad ones, and so worth showing as samples.
        return check("rows_to_satisfy", expression=f"{bracketed(where)} IS NOT TRUE", **allowance)
    return check("table_row_count_to_be_between", row_condition=where, **bounds)
