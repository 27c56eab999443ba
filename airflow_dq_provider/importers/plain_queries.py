"""Recognising the queries that ordinary checks can replace, which have samples and need no `allow_sql_queries`."""

from dataclasses import dataclass

import sqlglot
from sqlglot import exp

_PLAIN_CLAUSES = {"expressions", "from_", "where", "group", "order", "distinct"}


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
        kinds = exp.Star | exp.Column | exp.Literal
        return not self.keys and all(isinstance(each.unalias(), kinds) for each in self.selected)

    def aggregate(self, name: str | None = None) -> str | None:
        """The SQL of the query's column `name`, or of its only column, if that column is an aggregated number."""
        found = self._named(name) if name else self.selected[0].unalias() if len(self.selected) == 1 else None
        is_test = found and isinstance(found.unnest(), exp.Predicate | exp.Connector | exp.Not)
        return found.sql("spark") if found and found.find(exp.AggFunc) and not is_test else None

    def test_as_number(self) -> str | None:
        """The SQL of 1 for true and 0 for false, if the query's only column is a test such as `count(*) > 0`."""
        test = self.selected[0].unalias()
        is_test = len(self.selected) == 1 and test.find(exp.AggFunc) and not self.aggregate()
        return f"CAST({test.sql('spark')} AS INT)" if is_test else None

    def key(self, name: str) -> str | None:
        """The table's column that the query selects under this name, if the query groups by that column."""
        found = self._named(name)
        is_key = isinstance(found, exp.Column) and found.name.lower() in map(str.lower, self.keys)
        return found.name if found and is_key else None

    def _named(self, name: str) -> exp.Expr | None:
        return next((each.unalias() for each in self.selected if each.alias_or_name.lower() == name.lower()), None)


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
    for column in select.find_all(exp.Column):
        if column.table.lower() == table.alias_or_name.lower():
            for qualifier in ("table", "db", "catalog"):
                column.set(qualifier, None)
        elif table.alias_or_name.lower() in (part.name.lower() for part in column.parts[:-1]):
            return None  # A struct's field behind the table's name, as in `orders.address.city`.
    keys = _keys(select)
    if not all(isinstance(key, exp.Column) and not key.table and not key.is_star for key in keys):
        return None
    condition = where.this.sql("spark") if (where := select.args.get("where")) else None
    return PlainQuery(_name_of(table), select.selects, condition, [key.name for key in keys])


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
