"""Refusing a rule's SQL if it is so large or deeply nested that it would crash Spark, and so fail all other rules.

A stack overflow in a task ends the JVM, unless Spark was started with `spark.executor.killOnFatalError.depth=0`. The
SQL that this package generates is built to stay shallow. For a user's own SQL, on a Spark without that setting, the
depth is estimated before it runs.
"""

import re
from collections.abc import Iterator
from itertools import islice

from airflow_dq_provider.checks.measures.kinds import CommonRows, Measure, Query
from airflow_dq_provider.checks.sql import dialect
from airflow_dq_provider.checks.sql.columns import NESTED, Kind
from airflow_dq_provider.checks.sql.computed import Custom, Expression
from airflow_dq_provider.checks.sql.regex_depth import shape_of
from airflow_dq_provider.checks.sql.row_errors import Refusal
from airflow_dq_provider.checks.sql.tree import listed, sql
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading.dataset import Dataset
from airflow_dq_provider.engine.reading.queries import sources_in
from airflow_dq_provider.engine.runtime.forbidden_settings import setting_of
from airflow_dq_provider.engine.runtime.jvm_options import FATAL_ERROR_DEPTH

MOST_TERMS = 200_000
# How many operators deep a user's SQL may be, where a stack overflow would end the JVM. With Java's default stack, a
# sum of 300 columns ran and one of 600 overflowed.
MOST_DEPTH = 250

# Matches quoted text and comments in SQL. A regex is used and not sqlglot, because the text may be the printed form of
# a custom check's Column, which is not valid SQL.
_QUOTED_OR_COMMENT = re.compile(
    r"""\b[rR]'[^']*'|\b[rR]"[^"]*"|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`|--(?:\\\n|[^\r\n])*|/\*.*?\*/"""
    r"""|(?:['"]|/\*).*""",
    re.DOTALL,
)
_USES_A_REGEX = re.compile(r"rlike|regexp|split|str_to_map", re.IGNORECASE)
# Matches the brackets, separators and operators from which the depth of SQL is estimated. AND and OR count as
# separators that add no depth, because Spark builds a balanced tree from a chain of them.
_STRUCTURE = re.compile(r"[()]|(?P<separator>,|\b(?:and|or|when|then|else)\b)|[-+*/%^&]|\|+|\bdiv\b", re.IGNORECASE)
_OTHER_REMEDY = f"or start Spark with {FATAL_ERROR_DEPTH}=0"


def require_room(dataset: Dataset, measure: Measure) -> None:
    """Raise RuleError if the SQL of this count or aggregate is too large to plan, or could overflow the JVM's stack."""
    nodes = list(islice((node for tree in measure.trees() for node in tree.walk()), MOST_TERMS + 1))
    if len(nodes) > MOST_TERMS:
        raise RuleError(f"it comes to more than {MOST_TERMS:,} terms of SQL, too many to plan; split it into several")
    texts = [node.source for node in nodes if isinstance(node, Expression)]
    # The tests below for a stack overflow are not needed on Sail. Its regular expressions cannot overflow a stack, and
    # a user's SQL had its depth checked when it was rewritten for Sail.
    if dialect.on_sail():
        return
    texts += [repr(node.build()).removeprefix("Column<'") for node in nodes if isinstance(node, Custom)]
    queries = _queries_of(measure) if dataset.tables.settings.allow_sql_queries else []
    for text, query in [*((text, None) for text in texts), *((query.text, query) for query in queries)]:
        is_deep, safe_length = _depth(text) > MOST_DEPTH, min(_safe_lengths(text), default=None)
        if (not is_deep and safe_length is None) or setting_of(dataset.tables.spark, FATAL_ERROR_DEPTH) == "0":
            continue
        if safe_length is None or is_deep:
            raise RuleError(f"its SQL is more than {MOST_DEPTH} operators deep; bracket it in parts, {_OTHER_REMEDY}")
        if any(_longest_value(each, text) > safe_length for each in _datasets_read_by(query, dataset)):
            raise RuleError(f"{Refusal.DQ_REGEX_TOO_DEEP.value}, {_OTHER_REMEDY}")


def _queries_of(measure: Measure) -> list[Query]:
    if isinstance(measure, CommonRows):
        return [measure.first, measure.second]
    return [measure] if isinstance(measure, Query) else []


def _depth(text: str) -> int:
    """Estimate the depth of the tree that Spark parses from the text. Each operator in `a + b + c` adds a level."""
    # `levels` is a stack, with one entry for the whole text and one for each open bracket. An entry has three numbers:
    # the greatest depth of its finished expressions, the operators in its current expression (2 for `a + b + c`), and
    # the depth of the deepest bracket in that expression. A comma or a keyword such as AND finishes an expression.
    levels = [[0, 0, 0]]
    for found in _STRUCTURE.finditer(_QUOTED_OR_COMMENT.sub(" ", text)):
        deepest, operators, operand = level = levels[-1]
        if found[0] == "(":
            levels.append([0, 0, 0])
        elif found[0] == ")" and len(levels) > 1:
            levels.pop()
            levels[-1][2] = max(levels[-1][2], max(deepest, operators + operand) + 1)
        elif found["separator"]:
            level[:] = max(deepest, operators + operand), 0, 0
        else:
            level[1] += 1
    return max(max(deepest, operators + operand) for deepest, operators, operand in levels)


def _safe_lengths(text: str) -> Iterator[float]:
    """For each string literal in the SQL that may be a risky regex, yield the longest value that it can safely match.

    Java matches a regex such as `(a|b)*` by recursion, so a long value can overflow the stack.
    """
    if not _USES_A_REGEX.search(text):
        return
    written = [found[0].lstrip("rR")[1:-1] for found in _QUOTED_OR_COMMENT.finditer(text) if found[0][-1] in "'\""]
    # The text is either SQL or the printed form of a custom check's Column. SQL doubles the backslashes in a regex, so
    # each literal is tried both as written and unescaped. A printed Column may leave out the quotes, so `unquoted`
    # finds its regexes too.
    unquoted = re.findall(r"(?i)(?:rlike|regexp\w*|split)\(\w+, ([^'\"].*)", text)
    for literal in (*written, *(re.sub(r"\\(.)", r"\1", each) for each in written), *unquoted):
        if (shape := shape_of(literal)).loops or not shape.safe_length:
            yield shape.safe_length


def _datasets_read_by(query: Query | None, dataset: Dataset) -> list[Dataset]:
    """The datasets that a query reads, or just `dataset` if the SQL is an expression and not a query."""
    if query is None:
        return [dataset]
    tables = dataset.tables
    others = (tables.open(name, whole=True) for name in sources_in(tables, query.text))
    return [tables.open(query.batch) if query.batch else dataset, *others]


def _longest_value(dataset: Dataset, text: str) -> int:
    """The length of the longest value in the columns that the SQL `text` names, found by a scan.

    Only text, binary, variant and nested columns are measured. The result is 0 if the SQL names none.
    """
    table = dataset.table
    text = _QUOTED_OR_COMMENT.sub(lambda found: " " if found[0].endswith("'") else found[0], text)
    named = [name for name in table.column_names if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text, re.IGNORECASE)]
    lengths = [
        sql("max(length(CAST({} AS STRING)))", column)
        for column in map(table.column, named)
        if column.kind in (Kind.TEXT, Kind.BINARY, Kind.VARIANT, *NESTED)
    ]
    if not lengths:
        return 0
    return int(dataset.frame.selectExpr(sql("greatest(0, {})", listed(lengths)).text).collect()[0][0])
