"""Recognising the queries that ordinary checks can replace, which have samples and need no `allow_sql_queries`."""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import sqlglot
from sqlglot import exp

from airflow_dq_provider.common.sql_tokens import Token, spliced, tokens_of
from airflow_dq_provider.importers.sql_text import bracketed

_WRITTEN = "written"  # The key in a selected expression's `meta` that holds the expression's text.
_PLAIN_CLAUSES = {"expressions", "from_", "where", "group", "order", "distinct"}
_WITH_HAVING = {"expressions", "from_", "where", "group", "having", "order"}
_AFTER_A_CONDITION = (["GROUP", "BY"], ["ORDER", "BY"])
# Functions that give one value for each row. Any other function might aggregate rows, or make several of one.
_OF_ONE_ROW = (
    *(exp.Abs, exp.Case, exp.Cast, exp.Coalesce, exp.Concat, exp.Connector, exp.If),
    *(exp.Length, exp.Lower, exp.Round, exp.Trim, exp.Upper),
)


@dataclass(frozen=True)
class PlainQuery:
    """A query that does no more than filter one table, and perhaps aggregate it or group it by columns."""

    table: str
    selected: list[exp.Expr]
    condition: str | None  # The text after WHERE.
    keys: list[str]  # The columns by which it groups.

    @property
    def lists_rows(self) -> bool:
        """Whether the query gives exactly one row for each row of the table that meets the condition."""
        functions = (function for each in self.selected for function in each.find_all(exp.Func))
        return not self.keys and all(isinstance(function, _OF_ONE_ROW) for function in functions)

    @property
    def counts_rows(self) -> bool:
        """Whether the query gives just the number of rows that meet the condition."""
        return not self.keys and "".join((self.aggregate() or "").upper().split()) in ("COUNT(*)", "COUNT(1)")

    @property
    def row_test(self) -> dict[str, Any]:
        """The kwargs of `expect_rows_to_satisfy` for which the rows that meet the condition are unexpected."""
        return {"expression": f"{bracketed(self.condition or 'true')} IS NOT TRUE"}

    def aggregate(self, name: str | None = None) -> str | None:
        """The SQL of the query's column `name`, or of its only column, if that column is an aggregated number."""
        found = self._named(name) if name else self.selected[0].unalias() if len(self.selected) == 1 else None
        is_test = found and isinstance(found.unnest(), exp.Predicate | exp.Connector | exp.Not)
        return found.meta[_WRITTEN] if found and found.find(exp.AggFunc) and not is_test else None

    def test_as_number(self) -> str | None:
        """The SQL of 1 for true and 0 for false, if the query's only column is a test such as `count(*) > 0`."""
        test = self.selected[0].unalias()
        is_test = len(self.selected) == 1 and test.find(exp.AggFunc) and not self.aggregate()
        return f"CAST({test.meta[_WRITTEN]} AS INT)" if is_test else None

    def key(self, name: str) -> str | None:
        """The table's column that the query selects under this name, if the query groups by that column."""
        found = self._named(name)
        is_key = isinstance(found, exp.Column) and found.name.lower() in map(str.lower, self.keys)
        return found.name if found and is_key else None

    def _named(self, name: str) -> exp.Expr | None:
        return next((each.unalias() for each in self.selected if each.alias_or_name.lower() == name.lower()), None)


class RowCounter(NamedTuple):
    """An ordinary check that finds how many rows a query gives."""

    query: PlainQuery
    check: str
    kwargs: dict[str, Any]

    @property
    def finds_rows(self) -> bool:
        """Whether the number is the check's count of unexpected rows. Otherwise it is the observed value."""
        return self.check == "expect_rows_to_satisfy"


def row_counter(query: str) -> RowCounter | None:
    """The check for a query that selects rows of one table by WHERE, or its groups by HAVING. None for any other."""
    if plain := plain_query(query):
        is_filter = plain.lists_rows and plain.condition
        return RowCounter(plain, "expect_rows_to_satisfy", plain.row_test) if is_filter else None
    return _group_counter(query)


def _group_counter(query: str) -> RowCounter | None:
    select = _parsed(query)
    if not isinstance(select, exp.Select) or not {"from_", "group", "having"} <= _clauses(select) <= _WITH_HAVING:
        return None
    tokens = tokens_of(query)
    words = _outer_words(tokens)
    if "HAVING" not in words:
        return None  # The whole query is in brackets.
    having = words.index("HAVING")
    before, end = query[: tokens[having].start], tokens[_end_of_condition(words, having) - 1].end
    if not (grouping := plain_query(before)):
        return None
    # Outside an aggregate, HAVING may name a selected column. An ordinary check needs that column's SQL in its place.
    aliases = []
    for column in select.args["having"].find_all(exp.Column):
        if not column.find_ancestor(exp.AggFunc):
            is_key = column.name.lower() in map(str.lower, grouping.keys)
            if is_key or column.table or not (meant := grouping.aggregate(column.name)):
                return None
            aliases.append((column.this.meta["start"], column.this.meta["end"] + 1, bracketed(meant)))
    test = spliced(query[:end], sorted(aliases))[tokens[having].end :]
    # As the only column of a plain query, the test loses the table's name in front of its columns.
    if not (testing := plain_query(f"SELECT {test} {select.args['from_'].sql('spark')}")):
        return None
    kwargs = {"summary": "count_if(here)", "keys": grouping.keys, "expression": testing.selected[0].meta[_WRITTEN]}
    rows = {"row_condition": grouping.condition} if grouping.condition else {}
    return RowCounter(grouping, "expect_group_summary_to_be_between", kwargs | rows)


def counted_subquery(query: str) -> str | None:
    """The text in the brackets of `SELECT count(*) FROM (...)`, or None for any other query."""
    select = _parsed(query)
    if not isinstance(select, exp.Select) or _clauses(select) != {"expressions", "from_"}:
        return None
    source = select.args["from_"].this
    is_count = [each.unalias().sql() for each in select.selects] in (["COUNT(*)"], ["COUNT(1)"])
    if not (is_count and isinstance(source, exp.Subquery) and _clauses(source) <= {"this", "alias"}):
        return None
    tokens = tokens_of(query)
    words = _outer_words(tokens)
    opening = words.index("FROM") + 1
    return query[tokens[opening].end : tokens[words.index(")", opening)].start]


def plain_query(query: str) -> PlainQuery | None:
    """The parts of a query in Spark SQL, or None if it is not plain."""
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
            return None  # A struct's field behind the table's name, as in `orders.address.city`.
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
    """The text of each selected expression and of the condition, without aliases and the `omitted` ranges of the query.

    The text is cut out of the query, because the SQL that sqlglot writes can mean something else: it replaces an exact
    `percentile_cont` with `percentile_approx`.
    """
    tokens = tokens_of(query)
    words = _outer_words(tokens)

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


def _outer_words(tokens: list[Token]) -> list[str]:
    """Each token's word, or "" for an opening bracket and all that is inside the brackets."""
    depths = accumulate((token.word in ("(", "[")) - (token.word in (")", "]")) for token in tokens)
    return [token.word if not depth else "" for token, depth in zip(tokens, depths, strict=True)]


def _end_of_condition(words: list[str], start: int) -> int:
    ends = (at for at in range(start, len(words)) if words[at] == ";" or words[at : at + 2] in _AFTER_A_CONDITION)
    return next(ends, len(words))


def first_table(query: str) -> str | None:
    """The first table that a query in Spark SQL reads, if it can be told."""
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
    """What the query groups by, with a position or an alias replaced by what it stands for."""
    group, is_distinct = select.args.get("group"), select.args.get("distinct")
    if not group:
        return [each.unalias() for each in select.selects] if is_distinct else []
    if _clauses(group) != {"expressions"}:
        return [group]  # ROLLUP, CUBE and ALL are not columns, so the query is not plain.
    meant = {str(place): each.unalias() for place, each in enumerate(select.selects, start=1)}
    meant |= {each.alias.lower(): each.unalias() for each in select.selects if each.alias}
    return [
        meant.get(key.name.lower(), key) if isinstance(key, exp.Column | exp.Literal) else key
        for key in group.expressions
    ]
