"""Finding likely mistakes in a rule that is valid, such as a column that no run has seen in its table.

These are only warnings, because a rule may be written before its table or column exists. The rule form asks the user to
confirm before it saves such a rule, and `dqctl rules import` prints the likely mistakes.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

from airflow_dq_provider.checks.sql.paths import columns_at_start
from airflow_dq_provider.common.errors import suggest
from airflow_dq_provider.common.exact_json import dumps
from airflow_dq_provider.common.names import first_few
from airflow_dq_provider.reports.wording import brief
from airflow_dq_provider.rules.rule import Rule, table_key
from airflow_dq_provider.rules.rule_sets import other_tables
from airflow_dq_provider.rules.rulebook import RuleBook

# The names of each table's columns, as a run last saw them. The key is the table's name as `table_key` normalises it.
SeenColumns = Mapping[str, Sequence[str]]

COLUMN_KWARGS = ("column", "column_A", "column_B", "column_list", "key_columns", "group_by")
_OTHER_COLUMN_KWARGS = ("other_column", "other_column_list")
_SQL_KWARGS = ("row_condition", "expression")
_OTHER_SQL_KWARGS = ("other_row_condition", "other_expression")
PATTERN_KWARGS = ("regex", "regex_list", "like_pattern", "like_pattern_list")
IN_QUOTES = re.compile("'([^']*)'|[\u2018\u2019]([^\u2018\u2019]*)\u2019|[\u201c\u201d]([^\u201c\u201d]*)\u201d")
_PASTED_VALUE = re.compile(
    r"""\w[,;]$ | ^['"\u2018\u201c]\w | ^[\[(].+[\])]$ | ^-\ \w  # A separator, quote, bracket or dash of a list.
    | \w\t\w | ^\w+(;\ ?\w+)+$ | ^[A-Z]+(,\ ?[A-Z]+)+$  # Several values on one line.""",
    re.VERBOSE,
)
# Matches a regex that was probably pasted with something extra: Python's quotes (`r"^a$"`), JavaScript's slashes
# (`/^a$/`), or a space before its `^` or after its `$`.
_PASTED_PATTERN = re.compile(r"""r?(['"])[^'"]+\1|/\^.*/|\s+\^.*|.*[^\\]\$\s+""")


class _Mention(NamedTuple):
    """A column that a rule names: the field or kwarg that names it, the column's table, and the column's name."""

    key: str
    table: str
    name: str


def tables_of(rule: Rule) -> list[str]:
    return [rule.table_name, *other_tables(rule).values()]


def likely_mistakes(rule: Rule, seen: SeenColumns) -> list[str]:
    """Warnings about parts of a rule that are probably wrong.

    They cover a column that the table did not have in its last run, SQL such as `x = NULL`, which is never true, a
    missing pattern, and values or patterns that seem to have been pasted with their quotes or commas.
    """
    found = [
        f"{key}: a comparison with NULL is true for no row; write IS NULL or IS NOT NULL"
        for key in (*_SQL_KWARGS, *_OTHER_SQL_KWARGS)
        if _compares_with_null(rule.kwargs.get(key))
    ]
    if rule.expectation_type == "expect_column_values_to_match_regex" and "regex" not in rule.kwargs:
        found.append("regex: with no pattern, every value passes; give one")
    for key, table, name in _mentions(rule):
        if (columns := seen.get(table_key(table))) and not _is_among(name, columns):
            found.append(f"{key}: the last run of {table} found no column {name!r}{_remedy(key, name, columns)}")
    values = _texts(rule.kwargs.get("value_set"))
    odd = {"value_set": [*filter(_PASTED_VALUE.search, values)]}
    odd |= {key: [*filter(_PASTED_PATTERN.fullmatch, _texts(rule.kwargs.get(key)))] for key in PATTERN_KWARGS}
    return found + [
        f"{key}: the spaces and punctuation in {brief(first_few([*map(dumps, texts)]))} are taken literally; "
        "remove any that the data does not have"
        for key, texts in odd.items()
        if texts
    ]


def unconfirmed_names(rule: Rule, seen: SeenColumns, stored: RuleBook, sources: Collection[str]) -> list[str]:
    """Warnings about parts of a rule that cannot be confirmed, although they may be right.

    They cover a table or column that no run has seen and no stored rule names, and SQL that sqlglot cannot parse.
    """
    found = [
        f"{key}: this does not look like Spark SQL"
        for key in (*_SQL_KWARGS, *_OTHER_SQL_KWARGS)
        if _sql_nodes(rule.kwargs.get(key)) is None
    ]
    tables = known_tables(stored, sources)
    for table in dict.fromkeys(tables_of(rule)):
        if table_key(table) in seen:
            continue
        if table_key(table) not in map(table_key, tables):
            key = "table_name" if table == rule.table_name else "other_table"
            found.append(f"{key}: no source, rule or run has the table {table!r}{suggest(table, tables)}")
            continue
        columns = columns_in_rules(stored, table)
        found += [
            f"{key}: {name!r} is not known as a column of {table}, whose columns no run has listed yet"
            + _remedy(key, name, get_close_matches(name, columns, 1))
            for key, its_table, name in _mentions(rule)
            # A rule set (`@name`) or a name with a variable (`${env}.orders`) can stand for several tables. Runs record
            # columns only under real table names, so the columns of such a rule cannot be confirmed, and get no
            # warning.
            if its_table == table and not _is_among(name, columns) and not re.search(r"^@|\$\{", table)
        ]
    return found


def known_tables(stored: RuleBook, sources: Collection[str]) -> list[str]:
    listed = [row.table_name for row in stored.tables if not row.is_glob]
    in_rules = [name for rule in stored if "table_name" not in rule.unreadable for name in tables_of(rule)]
    return sorted({table_key(name): name for name in [*in_rules, *listed, *sources]}.values())


def columns_in_rules(stored: RuleBook, table: str) -> list[str]:
    return sorted({name for rule in stored if table_key(rule.table_name) == table_key(table) for name in rule.columns})


def _remedy(key: str, name: str, columns: Sequence[str]) -> str:
    is_in_sql = key in (*_SQL_KWARGS, *_OTHER_SQL_KWARGS)
    return f"; if it is text, write '{name}'" * is_in_sql + suggest(name, columns)


def _is_among(path: str, columns: Collection[str]) -> bool:
    return not {name.lower() for name in columns_at_start(path)}.isdisjoint(map(str.lower, columns))


def _mentions(rule: Rule) -> Iterator[_Mention]:
    if rule.column_name:
        yield _Mention("column_name", rule.table_name, rule.column_name)
    for table, name_keys, sql_keys in (
        (rule.table_name, COLUMN_KWARGS, _SQL_KWARGS),
        (other_tables(rule).get("other_table"), _OTHER_COLUMN_KWARGS, _OTHER_SQL_KWARGS),
    ):
        for key in (*name_keys, *sql_keys) if table else ():
            names = (_texts if key in name_keys else _columns_in_sql)(rule.kwargs.get(key))
            yield from (_Mention(key, str(table), name) for name in dict.fromkeys(names))


def _texts(value: Any) -> list[str]:
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)]


def _columns_in_sql(text: Any) -> list[str]:
    """The names of the columns that an SQL expression uses. A nested field such as `address.city` gives `address`."""
    return [node.parts[0].name for node in _sql_nodes(text) or () if node.key == "column"]


def _compares_with_null(text: Any) -> bool:
    comparisons = (node for node in _sql_nodes(text) or () if node.key in ("eq", "neq"))
    return any("null" in (node.left.key, node.right.key) for node in comparisons)


def _sql_nodes(text: Any) -> list[Any] | None:
    """Parse an SQL expression with sqlglot, and return all the nodes of its tree, or None if it does not parse.

    A condition in Great Expectations' own syntax, such as `col("x") > 1`, is valid but is not SQL, so it gives an empty
    list.
    """
    if not isinstance(text, str) or not text.strip() or re.match(r"[\s(]*col\(", text, re.IGNORECASE):
        return []
    # SQL that ends in a semicolon counts as not parsing: sqlglot accepts it after an expression, but Spark does not.
    if text.rstrip().endswith(";"):
        return None
    from sqlglot import exp, parse_one
    from sqlglot.errors import SqlglotError

    try:
        return list(parse_one(text, dialect="spark", into=exp.Condition).walk())
    except (SqlglotError, RecursionError):
        return None
