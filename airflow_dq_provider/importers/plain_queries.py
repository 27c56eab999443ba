"""Recognising imported SQL queries that are simple enough to be replaced with built-in checks.

A built-in check is preferred, because it can show failing rows as samples, and because it runs even if the setting
`allow_sql_queries` forbids rules that are whole SQL queries.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import sqlglot
from sqlglot import exp

from airflow_dq_provider.common.sql_tokens import spliced, tokens_of
from airflow_dq_provider.importers.sql_text import bracketed, outer_words

# Each parsed expression of a SELECT list keeps its original SQL text under this key of sqlglot's `meta` dict.
_WRITTEN = "written"
_PLAIN_CLAUSES = {"expressions", "from_", "where", "group", "order", "distinct"}
_WITH_HAVING = {"expressions", "from_", "where", "group", "having", "order"}
_AFTER_A_CONDITION = (["GROUP", "BY"], ["ORDER", "BY"])
# SQL functions that are known to give one value for each input row. A query that selects any other function might
# change the number of rows, as `sum` and `explode` do.
_OF_ONE_ROW = (
    *(exp.Abs, exp.Case, exp.Cast, exp.Coalesce, exp.Concat, exp.Connector, exp.If),
    *(exp.Length, exp.Lower, exp.Round, exp.Trim, exp.Upper),
)


@dataclass(frozen=True)
class PlainQuery:
    """An imported SQL query that is simple enough for a built-in check to replace it.

    It reads one table, and may filter it, aggregate it and group it by columns. It has no join, subquery or window.
    """

    table: str
    selected: list[exp.Expr]
    condition: str | None  # The SQL of the query's WHERE clause, if it has one.
    keys: list[str]  # The columns of the query's GROUP BY or SELECT DISTINCT.

    @property
    def lists_rows(self) -> bool:
        """Whether the query returns one row for each row of the table that its WHERE clause keeps."""
        functions = (function for each in self.selected for function in each.find_all(exp.Func))
        return not self.keys and all(isinstance(function, _OF_ONE_ROW) for function in functions)

    @property
    def counts_rows(self) -> bool:
        """Whether the query is just `SELECT count(*)`, with or without a WHERE clause."""
        return not self.keys and "".join((self.aggregate() or "").upper().split()) in ("COUNT(*)", "COUNT(1)")

    @property
    def row_test(self) -> dict[str, Any]:
        """The kwargs with which `expect_rows_to_satisfy` fails exactly the rows that the query's WHERE clause keeps."""
        return {"expression": f"{bracketed(self.condition or 'true')} IS NOT TRUE"}

    def aggregate(self, name: str | None = None) -> str | None:
        """The SQL of the aggregate, such as `sum(amount)`, that the query selects as `name` or as its only column.

        Returns None if that column is not an aggregate, or is a true-or-false test such as `count(*) > 0`.
        """
        found = self._named(name) if name else self.selected[0].unalias() if len(self.selected) == 1 else None
        is_test = found and isinstance(found.unnest(), exp.Predicate | exp.Connector | exp.Not)
        return found.meta[_WRITTEN] if found and found.find(exp.AggFunc) and not is_test else None

    def test_as_number(self) -> str | None:
        """If the query selects only a test such as `count(*) > 0`, SQL that gives 1 or 0 for it. Otherwise None."""
        test = self.selected[0].unalias()
        is_test = len(self.selected) == 1 and test.find(exp.AggFunc) and not self.aggregate()
        return f"CAST({test.meta[_WRITTEN]} AS INT)" if is_test else None

    def key(self, name: str) -> str | None:
        """The grouping column that the query selects as `name`, or None if `name` is not one.

        For `SELECT country AS c, count(*) FROM t GROUP BY country`, the name `c` gives `country`.
        """
        found = self._named(name)
        is_key = isinstance(found, exp.Column) and found.name.lower() in map(str.lower, self.keys)
        return found.name if found and is_key else None

    def _named(self, name: str) -> exp.Expr | None:
        return next((each.unalias() for each in self.selected if each.alias_or_name.lower() == name.lower()), None)


class RowCounter(NamedTuple):
    """A built-in check, with its kwargs, that counts the rows that an imported SQL query would return."""

    query: PlainQuery
    check: str
    kwargs: dict[str, Any]

    @property
    def finds_rows(self) -> bool:
        """Whether the check reports the query's row count as its number of unexpected rows.

        If not, the check reports that count as its observed value.
        """
        return self.check == "expect_rows_to_satisfy"


def row_counter(query: str) -> RowCounter | None:
    """Find a built-in check that counts the rows which an SQL query returns, or None if there is none.

    Two shapes of query have one: `SELECT ... FROM t WHERE ...`, and `SELECT ... FROM t GROUP BY ... HAVING ...`.
    """
    if plain := plain_query(query):
        is_filter = plain.lists_rows and plain.condition
        return RowCounter(plain, "expect_rows_to_satisfy", plain.row_test) if is_filter else None
    return _group_counter(query)


def _group_counter(query: str) -> RowCounter | None:
    select = _parsed(query)
    if not isinstance(select, exp.Select) or not {"from_", "group", "having"} <= _clauses(select) <= _WITH_HAVING:
        return None
    tokens = tokens_of(query)
    words = outer_words(tokens)
    if "HAVING" not in words:
        # sqlglot found a HAVING clause, but the word is not outside brackets. That happens if the whole query is in
        # brackets, and such a query is not converted.
        return None
    having = words.index("HAVING")
    before, end = query[: tokens[having].start], tokens[_end_of_condition(words, having) - 1].end
    if not (grouping := plain_query(before)):
        return None
    # HAVING may use an alias from the SELECT list, as in `SELECT count(*) AS n ... HAVING n > 1`. The check has no
    # SELECT list, so each alias is replaced with the SQL that it stands for.
    aliases = []
    for column in select.args["having"].find_all(exp.Column):
        if not column.find_ancestor(exp.AggFunc):
            is_key = column.name.lower() in map(str.lower, grouping.keys)
            if is_key or column.table or not (meant := grouping.aggregate(column.name)):
                return None
            aliases.append((column.this.meta["start"], column.this.meta["end"] + 1, bracketed(meant)))
    test = spliced(query[:end], sorted(aliases))[tokens[having].end :]
    # The HAVING condition is parsed as `SELECT <condition> FROM <table>`, because `plain_query` then strips the table's
    # name from its columns, turning `orders.id` into `id`.
    if not (testing := plain_query(f"SELECT {test} {select.args['from_'].sql('spark')}")):
        return None
    kwargs = {"summary": "count_if(here)", "keys": grouping.keys, "expression": testing.selected[0].meta[_WRITTEN]}
    rows = {"row_condition": grouping.condition} if grouping.condition else {}
    return RowCounter(grouping, "expect_group_summary_to_be_between", kwargs | rows)


def counted_subquery(query: str) -> str | None:
    """For a query of the form `SELECT count(*) FROM (subquery)`, the subquery's text. Otherwise None."""
    select = _parsed(query)
    if not isinstance(select, exp.Select) or _clauses(select) != {"expressions", "from_"}:
        return None
    source = select.args["from_"].this
    is_count = [each.unalias().sql() for each in select.selects] in (["COUNT(*)"], ["COUNT(1)"])
    if not (is_count and isinstance(source, exp.Subquery) and _clauses(source) <= {"this", "alias"}):
        return None
    tokens = tokens_of(query)
    words = outer_words(tokens)
    opening = words.index("FROM") + 1
    return query[tokens[opening].end : tokens[words.index(")", opening)].start]


def plain_query(query: str) -> PlainQuery | None:
    """Parse a Spark SQL query into its table, SELECT list, WHERE condition and grouping columns.

    Returns None if the query does more than filter, group and aggregate one table, as with a join or a subquery.
    """
    select = _parsed(query)
    if not isinstance(select, exp.Select) or not {"expressions", "from_"} <= _clauses(select) <= _PLAIN_CLAUSES:
        return None
    table = select.args["from_"].this
    if not isinstance(table, exp.Table) or not _clauses(table) <= {"this", "db", "catalog", "alias"}:
        return None
    has_more = select.find(exp.Window) or len([*select.find_all(exp.Select)]) > 1
    if has_more or table.alias_column_names or not isinstance(table.this, exp.Identifier):
        return None
    qualifiers = []
    for column in select.find_all(exp.Column):
        if column.table.lower() == table.alias_or_name.lower():
            qualifiers.append((column.parts[0].meta["start"], query.index(".", column.parts[-2].meta["end"] + 1) + 1))
            for qualifier in ("table", "db", "catalog"):
                column.set(qualifier, None)
        elif table.alias_or_name.lower() in (part.name.lower() for part in column.parts[:-1]):
            # The column is a struct's field with the table's name in front, as in `orders.address.city`. The table's
            # name is not stripped from that form, so the query is not replaced with a built-in check.
            return None
    keys = _keys(select)
    if not all(isinstance(key, exp.Column) and not key.table and not key.is_star for key in keys):
        return None
    written, condition = _as_written(query, select, sorted(qualifiers))
    if len(written) != len(select.selects):
        return None
    for selected, text in zip(select.selects, written, strict=True):
        selected.unalias().meta[_WRITTEN] = text
    return PlainQuery(_name_of(table), select.selects, condition, [key.name for key in keys])


def _as_written(query: str, select: exp.Select, omitted: list[tuple[int, int]]) -> tuple[list[str], str | None]:
    """The original SQL text of each selected expression, without its alias, and of the WHERE condition.

    The character ranges in `omitted`, which are the table's name in front of columns, are left out. The text is cut
    from the query because SQL that sqlglot regenerates can mean something else: it replaces an exact `percentile_cont`
    with `percentile_approx`.
    """
    tokens = tokens_of(query)
    words = outer_words(tokens)

    def text(first: int, after_last: int) -> str:
        start, end = tokens[first].start, tokens[after_last - 1].end
        return spliced(
            query[start:end], [(low - start, high - start, "") for low, high in omitted if start <= low < end]
        )

    if words[0] != "SELECT":
        return [], None
    table = [token.start for token in tokens].index(select.args["from_"].this.parts[0].meta["start"])
    cuts = [int(words[1] in ("DISTINCT", "ALL")), *(place for place in range(table) if words[place] == ","), table - 1]
    written = []
    aliased = {place for place, selected in enumerate(select.selects) if isinstance(selected, exp.Alias)}
    for place, (before, end) in enumerate(pairwise(cuts)):
        alias_length = 1 + (words[end - 2] == "AS") if place in aliased else 0
        written.append(text(before + 1, end - alias_length))
    if not select.args.get("where"):
        return written, None
    start = words.index("WHERE", table) + 1
    return written, text(start, _end_of_condition(words, start))


def _end_of_condition(words: list[str], start: int) -> int:
    ends = (at for at in range(start, len(words)) if words[at] == ";" or words[at : at + 2] in _AFTER_A_CONDITION)
    return next(ends, len(words))


def first_table(query: str) -> str | None:
    """The name of the first table that a Spark SQL query reads, or None if it reads none or cannot be parsed."""
    if not (tree := _parsed(query)):
        return None
    own_names = {"", *(each.alias.lower() for each in tree.find_all(exp.CTE))}
    tables = (each for each in tree.find_all(exp.Table) if each.parts)
    names = map(_name_of, sorted(tables, key=lambda each: each.parts[0].meta.get("start", 0)))
    return next((name for name in names if name.lower() not in own_names), None)


def _parsed(query: str) -> exp.Expr | None:
    try:
        return sqlglot.parse_one(query, "spark")
    except (sqlglot.errors.SqlglotError, RecursionError):
        return None


def _name_of(table: exp.Table) -> str:
    return ".".join(part.name for part in table.parts)


def _clauses(node: exp.Expr) -> set[str]:
    return {name for name, given in node.args.items() if given}


def _keys(select: exp.Select) -> list[exp.Expr]:
    """The expressions that a query groups by. `GROUP BY 1` or an alias gives the selected expression that it means."""
    group, is_distinct = select.args.get("group"), select.args.get("distinct")
    if not group:
        return [each.unalias() for each in select.selects] if is_distinct else []
    if _clauses(group) == {"all"}:
        # GROUP BY ALL groups by whatever is selected and is not an aggregate.
        return [each.unalias() for each in select.selects if not each.find(exp.AggFunc)] or [group]
    if _clauses(group) != {"expressions"}:
        # For GROUP BY ROLLUP or CUBE, the clause itself is returned. It is not a column, so `plain_query` rejects the
        # query.
        return [group]
    meant = {str(place): each.unalias() for place, each in enumerate(select.selects, start=1)}
    meant |= {each.alias.lower(): each.unalias() for each in select.selects if each.alias}
    return [
        meant.get(key.name.lower(), key) if isinstance(key, exp.Column | exp.Literal) else key
        for key in group.expressions
    ]
