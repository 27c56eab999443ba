"""Spark Expectations' SQL as our checks. A ValueError says why an expectation cannot be carried over."""

import re
from collections.abc import Mapping
from typing import Any

from airflow_dq_provider.checks.sql import quoted
from airflow_dq_provider.formats.foreign.sql_text import bracketed, code_of

Check = tuple[str, dict[str, Any]]

_NAME = r"(?:[A-Za-z_]\w*|`[^`]+`)"
_UNIQUENESS = re.compile(
    rf"""[(\s]* (?:(?P<numbered>row_number\s*\(\s*\)) | count\s*\(\s*[*1]\s*\)) \s*over\s*\(
    \s*partition\s+by\s+ (?P<keys>{_NAME}(?:\s*,\s*{_NAME})*) (?:\s+order\s+by\s+(?P<order>[^()]+?))? \s*\)
    [)\s]* (?:==?\s*1 | <=\s*1 | <\s*2) [)\s]*""",
    re.IGNORECASE | re.VERBOSE,
)
_BEYOND_ROW = re.compile(r"\bover\s*\(|\(\s*(?:select|with)\b", re.IGNORECASE)
# Not the braces of a regex: {3}, {2,4}, \p{Alpha}, \x{A0}.
_PLACEHOLDER = re.compile(r"\{(?P<escaped>\{[\w,]+\})\}|(?<!\\[pPxN])\{(?P<name>[A-Za-z_]\w*)\}")
_TOKEN = re.compile(r"is\s+(?:not\s+)?distinct\s+from\b|lateral\s+view\b|[\w.]+(?P<call>(?=\s*\())?|\S", re.IGNORECASE)
_AFTER_FROM = {"where", "group", "having", "order", "sort", "cluster", "distribute", "limit", "window", "lateral view"}
_NO_ALIAS = re.compile(
    r"\s*(?:[),]|$|(?:where|group|having|order|limit|union|except|minus|intersect|on|using|join|inner|left|right|full"
    r"|cross|natural|semi|anti|lateral)\b)",
    re.IGNORECASE,
)


def filled(text: str, variables: Mapping[str, str]) -> str:
    def value(found: re.Match[str]) -> str:
        if found["escaped"]:
            return found["escaped"]
        if (name := found["name"]) not in variables:
            raise ValueError(f"{found[0]} has no value; pass --var {name}=VALUE, or write {{{found[0]}}} for the text")
        return variables[name]

    return _PLACEHOLDER.sub(value, text)


def row_check(expectation: str, batch_names: set[str], *, drops: bool) -> Check:
    if not _BEYOND_ROW.search(code_of(expectation)):
        return "expect_rows_to_satisfy", {"expression": expectation}
    idiom = _UNIQUENESS.fullmatch(expectation)
    keys = _names(idiom["keys"]) if idiom else []
    # Ordered by another column, a count is a running count.
    if idiom and not idiom["numbered"] and set(_names(idiom["order"] or "")) <= set(keys):
        return "expect_compound_columns_to_be_unique", {"column_list": keys, "ignore_row_if": "never"}
    order = [each.strip() for each in (idiom["order"] or "1").split(",")] if idiom else []
    if idiom and idiom["numbered"] and all(re.fullmatch(rf"(?i)\d+|{_NAME}(\s+(asc|desc))?", each) for each in order):
        order_by = [" ".join(_names(each)) for each in order if not each.isdigit()]
        kwargs = {"column_list": keys, "ignore_row_if": "never", "keep_first": True}
        return "expect_compound_columns_to_be_unique", kwargs | ({"order_by": order_by} if order_by else {})
    if drops:
        raise ValueError(
            "a rule with a window or a subquery cannot drop rows, except count(*) or row_number() "
            "OVER (PARTITION BY columns ORDER BY columns) = 1; write that, or set action_if_failed to fail or ignore"
        )
    judged = f"SELECT *, {bracketed(_with_sources(expectation, batch_names))} AS dq_met FROM {{batch}}"
    return _query(f"SELECT * FROM ({judged}) WHERE dq_met IS NOT TRUE")


def aggregate_check(expectation: str, batch_names: set[str]) -> Check:
    if not _BEYOND_ROW.search(code_of(expectation)):
        return "expect_aggregate_to_satisfy", {"expression": expectation}
    return _unmet(f"SELECT {bracketed(_with_sources(expectation, batch_names))} FROM {{batch}}")


def query_check(expectation: str, delimiter: str, variables: Mapping[str, str], batch_names: set[str]) -> Check:
    """`expectation` is a condition, then optionally @alias@subquery for each {alias} in it."""
    cuts = [found.start() for found in re.finditer(re.escape(delimiter), code_of(expectation))]
    starts = [0, *(cut + len(delimiter) for cut in cuts)]
    condition, *rest = (expectation[start:end] for start, end in zip(starts, [*cuts, None], strict=True))
    if len(rest) % 2:
        raise ValueError(f"write its subqueries as {delimiter}alias{delimiter}query, or set query_dq_delimiter")
    aliases = {alias.strip(): filled(query, variables) for alias, query in zip(rest[::2], rest[1::2], strict=True)}
    return _unmet(_with_sources(filled(condition, {**aliases, **variables}).strip(), batch_names))


def _unmet(condition: str) -> Check:
    return _query(f"SELECT 1 AS unmet WHERE {bracketed(condition)} IS NOT TRUE")


def _query(query: str) -> Check:
    return "unexpected_rows_expectation", {"unexpected_rows_query": query}


def _names(listed: str) -> list[str]:
    return [name.strip("`") for name in re.findall(_NAME, listed)]


def _views(code: str) -> list[tuple[int, int]]:
    """Where the SQL names a view: after FROM, after JOIN, or after a comma between them."""
    defined = {name.lower() for name in re.findall(r"\b(\w+)\s+as\s*\(", code, re.IGNORECASE)}
    clauses = [""]  # For each open bracket, since extract(year FROM day) names no view.
    views, previous = [], ""
    for token in _TOKEN.finditer(code):
        word = " ".join(token[0].lower().split())
        if word == "(":
            clauses.append("")
        elif word == ")":
            clauses = clauses[:-1] or [""]
        elif clauses[-1] == "from" and previous in ("from", "join", ","):
            if token["call"] is None and word not in {*defined, "values", "lateral"}:
                views.append(token.span())
        elif word == "select" or (clauses[-1] and word in {"from", *_AFTER_FROM}):
            clauses[-1] = word
        previous = word
    return views


def _with_sources(sql: str, batch_names: set[str]) -> str:
    """Each view as a {source}."""
    code = code_of(sql)
    for start, end in reversed(_views(code)):
        name = sql[start:end].replace("`", "")
        source = "{batch}" if name.lower() in batch_names else f"{{{name}}}"
        # Its columns may be written as view.column, so the view's name stays as an alias.
        short = name.rpartition(".")[2]
        if re.search(rf"\b{re.escape(short)}\.", code, re.IGNORECASE) and _NO_ALIAS.match(code, end):
            source += f" AS {quoted(short)}"
        sql = sql[:start] + source + sql[end:]
    return sql
