"""Converting Spark Expectations' SQL into checks. A ValueError says why an expectation cannot be converted."""

import re
from collections.abc import Iterator, Mapping
from itertools import groupby, pairwise
from typing import Any

from airflow_dq_provider.checks.sql.tree import quoted
from airflow_dq_provider.common.sql_tokens import (
    QUOTED_NAME,
    STRING,
    Token,
    spliced,
    tokens_of,
    with_whole_names,
    words_of,
)
from airflow_dq_provider.importers.entries import Check
from airflow_dq_provider.importers.sql_text import bracketed
from airflow_dq_provider.rules.rule import table_key

# Matches a `{name}` placeholder or an escaped `{{name}}`, but not the braces of a regex: {3}, \p{Alpha}, \x{A0}.
_PLACEHOLDER = re.compile(r"\{(?P<escaped>\{[\w,]+\})\}|(?<!\\[pPxN])\{(?P<name>[A-Za-z_]\w*)\}")
_AFTER_FROM = {"WHERE", "GROUP", "HAVING", "ORDER", "SORT", "CLUSTER", "DISTRIBUTE", "LIMIT", "WINDOW", "LATERAL VIEW"}
_JOINS = {"JOIN", "INNER", "LEFT", "RIGHT", "FULL", "CROSS", "NATURAL", "SEMI", "ANTI", "LATERAL", "ON", "USING"}
_NOT_AN_ALIAS = {"", ")", ",", "UNION", "EXCEPT", "MINUS", "INTERSECT", *_AFTER_FROM, *_JOINS}


def with_variables(text: str, variables: Mapping[str, str]) -> str:
    def value(found: re.Match[str]) -> str:
        if found["escaped"]:
            return found["escaped"]
        if (name := found["name"]) not in variables:
            raise ValueError(f"{found[0]} has no value; pass --var {name}=VALUE, or write {{{found[0]}}} for the text")
        return variables[name]

    return _PLACEHOLDER.sub(value, text)


def row_check(expectation: str, batch_names: set[str], *, drops: bool) -> Check:
    if not _has_window_or_subquery(expectation):
        return "expect_rows_to_satisfy", {"expression": expectation}
    if kwargs := _uniqueness_kwargs(tokens_of(expectation)):
        return "expect_compound_columns_to_be_unique", kwargs
    if drops:
        raise ValueError(
            "a rule with a window or a subquery cannot drop rows, except count(*) or row_number() "
            "OVER (PARTITION BY columns ORDER BY columns) = 1; write that, or set action_if_failed to fail or ignore"
        )
    judged = f"SELECT *, {bracketed(_with_table_placeholders(expectation, batch_names))} AS dq_met FROM {{batch}}"
    return _query(f"SELECT * FROM ({judged}) WHERE dq_met IS NOT TRUE")


def aggregate_check(expectation: str, batch_names: set[str]) -> Check:
    if not _has_window_or_subquery(expectation):
        return "expect_aggregate_to_satisfy", {"expression": expectation}
    return _condition_check(f"SELECT {bracketed(_with_table_placeholders(expectation, batch_names))} FROM {{batch}}")


def query_check(expectation: str, delimiter: str, variables: Mapping[str, str], batch_names: set[str]) -> Check:
    """Convert the SQL of a Spark Expectations `query_dq` rule into a check that fails unless its condition is true.

    The text is the condition, followed by `@alias@subquery` for each `{alias}` in it, as in `({n}) > 0@n@SELECT
    count(*) FROM orders`. `delimiter` is the separator, which is `@` by default.
    """
    code = [token for token in tokens_of(expectation) if token.word not in (STRING, QUOTED_NAME)]
    in_code = {place for token in code for place in range(token.start, token.end)}
    cuts = [found.start() for found in re.finditer(re.escape(delimiter), expectation) if found.start() in in_code]
    starts = [0, *(cut + len(delimiter) for cut in cuts)]
    condition, *rest = (expectation[start:end] for start, end in zip(starts, [*cuts, None], strict=True))
    if len(rest) % 2:
        raise ValueError(f"write its subqueries as {delimiter}alias{delimiter}query, or set query_dq_delimiter")
    aliases = {
        alias.strip(): with_variables(query, variables) for alias, query in zip(rest[::2], rest[1::2], strict=True)
    }
    return _condition_check(
        _with_table_placeholders(with_variables(condition, {**aliases, **variables}).strip(), batch_names)
    )


def _condition_check(condition: str) -> Check:
    return _query(f"SELECT 1 AS unmet WHERE {bracketed(condition)} IS NOT TRUE")


def _query(query: str) -> Check:
    return "unexpected_rows_expectation", {"unexpected_rows_query": query}


def _has_window_or_subquery(sql: str) -> bool:
    return not {("OVER", "("), ("(", "SELECT"), ("(", "WITH")}.isdisjoint(pairwise(words_of(tokens_of(sql))))


def _uniqueness_kwargs(tokens: list[Token]) -> dict[str, Any] | None:
    """The kwargs of a uniqueness check that means the same as the SQL, or None if there is no such check.

    The SQL must be `count(*)` or `row_number()`, followed by `OVER (PARTITION BY columns ORDER BY columns) = 1`. The
    ORDER BY is optional, and `<= 1` or `< 2` means the same.
    """
    words = words_of(tokens)
    if "BY" not in words or ")" not in words[(first := words.index("BY") + 1) :]:
        return None
    last = words.index(")", first)
    function = "".join(words[:first]).lstrip("(").removesuffix("OVER(PARTITIONBY")
    comparison = "".join(words[last:]).replace(")", "")
    if function not in ("COUNT(*)", "COUNT(1)", "ROW_NUMBER()") or comparison not in ("=1", "==1", "<=1", "<2"):
        return None
    cut = next((index for index in range(first, last) if words[index : index + 2] == ["ORDER", "BY"]), last)
    keys, order = _listed_columns(tokens[first:cut], ()), _listed_columns(tokens[cut + 2 : last], ("ASC", "DESC"))
    if not keys or order is None:
        return None
    kwargs = {"column_list": keys, "ignore_row_if": "never"}
    if function == "ROW_NUMBER()":
        return kwargs | {"keep_first": True} | ({"order_by": order} if order else {})
    # With ORDER BY on a column outside PARTITION BY, `count(*)` is a running count, and does not test uniqueness.
    return kwargs if set(order) <= set(keys) else None


def _listed_columns(tokens: list[Token], suffixes: tuple[str, ...]) -> list[str] | None:
    """The column names in a comma-separated SQL list, or None if an item of the list is an expression.

    Constants, such as the 1 of `ORDER BY 1`, are left out. A column may be followed by a word from `suffixes`, such as
    DESC, which is kept with its name.
    """
    columns = []
    for item in (list(group) for is_comma, group in groupby(tokens, lambda token: token.word == ",") if not is_comma):
        if len(item) == 1 and (item[0].word.isdigit() or item[0].word == "NULL"):
            continue
        if not item[0].is_name or item[0].word[0].isdigit() or any(token.word not in suffixes for token in item[1:]):
            return None
        columns.append(" ".join(token.text for token in item))
    return columns


def _tables_read(tokens: list[Token]) -> Iterator[tuple[Token, str]]:
    """Each table or view that the SQL reads in a FROM clause or a JOIN, with the word that follows its name."""
    words = words_of(tokens)
    defined = {token.text.upper() for index, token in enumerate(tokens) if words[index + 1 : index + 3] == ["AS", "("]}
    # A stack with the keyword of the current SQL clause, such as SELECT or FROM, for each depth of brackets. FROM
    # starts a clause only after a SELECT at the same depth, because `extract(year FROM day)` reads no table.
    clauses = [""]
    names_view = False
    for index, token in enumerate(tokens):
        before, word, after = words[index - 1], token.word, words[index + 1]
        # The FROM of `IS DISTINCT FROM` and the VIEW of `LATERAL VIEW` are not followed by a table. Each is joined to
        # the word before it, so that it is not mistaken for the keyword alone.
        if (before, word) in (("DISTINCT", "FROM"), ("LATERAL", "VIEW")):
            word = f"{before} {word}"
        if word == "(":
            clauses.append("")
        elif word == ")":
            clauses = clauses[:-1] or [""]
        elif names_view:
            if (
                token.is_name
                and after != "("
                and word not in ("VALUES", "LATERAL")
                and token.text.upper() not in defined
            ):
                yield token, after
        elif word == "SELECT" or (clauses[-1] and word in {"FROM", *_AFTER_FROM}):
            clauses[-1] = word
        names_view = clauses[-1] == "FROM" and word in ("FROM", "JOIN", ",")


def _with_table_placeholders(sql: str, batch_names: set[str]) -> str:
    """Replace each table or view that the SQL reads with a placeholder that a run fills in.

    A name in `batch_names` becomes `{batch}`, the rows being checked. Any other, such as `customers`, becomes
    `{customers}`.
    """
    tokens = tokens_of(sql)
    qualifiers = {token.text.lower() for token, after in pairwise(tokens) if after.word == "."}

    def source(name: str, after: str) -> str:
        placeholder, short = "{batch}" if table_key(name) in batch_names else f"{{{name}}}", name.rpartition(".")[2]
        # If the SQL names a column through its view, as in `orders.id`, and the view has no alias, the placeholder gets
        # the view's name as its alias so that the column is still found.
        needs_alias = short.lower() in qualifiers and after in _NOT_AN_ALIAS
        return f"{placeholder} AS {quoted(short)}" if needs_alias else placeholder

    views = _tables_read(with_whole_names(tokens))
    return spliced(sql, ((view.start, view.end, source(view.text, after)) for view, after in views))
