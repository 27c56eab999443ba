"""Parsing a user's whole Spark SQL query, and translating it into SQL that gives the same answer on Sail.

Column names are resolved here, by Spark's rules. Each column is then given a unique name, such as `dq_7`, so that
Sail's different rules for resolving names never apply.
"""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from airflow_dq_provider.checks.sql.columns import Value
from airflow_dq_provider.checks.sql.dialect import not_on_sail
from airflow_dq_provider.checks.sql.row_errors import USE_JAVA
from airflow_dq_provider.checks.sql.sail.expressions import ExpressionReader, Named, columns_of
from airflow_dq_provider.checks.sql.sail.functions import call
from airflow_dq_provider.checks.sql.sail.operators import (
    Constant,
    comparison,
    junction,
    normalised,
    truth,
    typed,
    unified,
)
from airflow_dq_provider.checks.sql.tree import TRUE, Sql, all_of, listed, quoted, sql
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.common.names import distinct_names
from airflow_dq_provider.settings.settings import Settings

if TYPE_CHECKING:
    from pyspark.sql.types import StructType

_JOINS = {
    **dict.fromkeys(("JOIN", "INNER JOIN", "CROSS JOIN"), "INNER"),
    **{f"{side}{outer} JOIN": side for side in ("LEFT", "RIGHT", "FULL") for outer in ("", " OUTER")},
    **{f"{left}{kind} JOIN": f"LEFT {kind}" for kind in ("SEMI", "ANTI") for left in ("", "LEFT ")},
}
_SET_OPERATORS = ("UNION", "EXCEPT", "INTERSECT", "MINUS")
_ENDS_OF_A_SELECT = ("", ")", "ORDER", "LIMIT", *_SET_OPERATORS)
_NO_ALIASES = (
    *_ENDS_OF_A_SELECT,
    *(phrase.split()[0] for phrase in _JOINS),
    *(",", "FROM", "WHERE", "GROUP", "HAVING", "ON", "USING", "NATURAL", "LATERAL", "QUALIFY", "WINDOW", "OFFSET"),
)


# Takes a table's dotted name as a query writes it, with each part in backticks. Returns the name by which Sail knows
# the table, which may differ in letter case, and the table's schema.
TableFinder = Callable[[str], tuple[str, "StructType"]]


class Relation(NamedTuple):
    rows: Sql  # The SQL that stands after FROM: a table, a subquery or a join.
    columns: list[Named]


def query_for_sail(text: str, settings: Settings, find_table: TableFinder, *, needs_names: bool) -> str:
    """Rewrite a user's Spark SQL query so that it gives the same answer on Sail.

    A result column with no name, such as `a + 1`, is refused if `needs_names` is set, and is otherwise given a name.
    """
    reader = _QueryReader(text, settings, find_table)

    def read() -> Sql:
        rows, columns = reader.query()
        if needs_names and not all(each.name for each in columns):
            raise not_on_sail("the name of a computed column", "name it with AS")
        names = [each.name for each in columns]
        names = names if needs_names else distinct_names(names)
        named = (sql("{} AS {}", each.value, Sql(quoted(name))) for each, name in zip(columns, names, strict=True))
        return sql("SELECT {} FROM {}", listed(named), rows)

    return reader.whole(read)


def comparable_columns(first: "StructType", second: "StructType") -> list[list[str]]:
    """For each of two query results, the SQL of its columns in a form that Sail can compare with the other's.

    Columns are paired by position, and each pair is cast to the type in which Spark would compare it.
    """
    pairs = _in_pairs(columns_of(first), columns_of(second))
    return [[normalised(pair[side]).text for pair in pairs] for side in (0, 1)]


def _in_pairs(first: list[Named], second: list[Named]) -> list[list[Value]]:
    if len(first) != len(second):
        raise RuleError(f"one query has {len(first)} columns and the other {len(second)}; make them alike")
    return [unified(a.value, b.value) for a, b in zip(first, second, strict=True)]


class _QueryReader(ExpressionReader):
    other_remedy = (
        f". Sail cannot use an outer query's column here, nor sort by one that is not selected; then {USE_JAVA}"
    )

    def __init__(self, text: str, settings: Settings, find_table: TableFinder) -> None:
        super().__init__(text, settings)
        self._find_table = find_table
        self._defined: dict[str, Relation] = {}  # The tables that WITH has defined.

    def _selected(self, columns: list[Named], rest: Sql, start: str = "SELECT") -> Relation:
        """A subquery that selects `columns`, each under a new unique name. `rest` is its SQL from FROM on."""
        renamed = [each._replace(value=typed(each.value.type, f"dq_{next(self.numbers)}")) for each in columns]
        items = listed(sql("{} AS {}", old.value, new.value) for old, new in zip(columns, renamed, strict=True))
        return Relation(sql(f"({start} {{}} {{}}) dq_{next(self.numbers)}", items, rest), renamed)

    def _changed(self, relation: Relation, change: Callable[[Value], Value], start: str = "SELECT") -> Relation:
        columns = [each._replace(value=change(each.value)) for each in relation.columns]
        return self._selected(columns, sql("FROM {}", relation.rows), start)

    def query(self) -> Relation:
        """Parse a query or subquery. It cannot refer to the columns of the queries around it."""
        outer = self.scopes, self._defined
        self.scopes, self._defined = [], dict(self._defined)
        if self.take("WITH"):
            self.several(self._definition)
        found = self._intersection()
        while word := self.take("UNION ALL", "UNION DISTINCT", "UNION", "EXCEPT DISTINCT", "EXCEPT", "MINUS"):
            found = self._combined(found, word.replace("MINUS", "EXCEPT"), self._intersection())
        start = self.place
        # The order of a query's rows matters to a check only if a LIMIT follows. So ORDER BY is skipped here, and the
        # parser goes back to it only if it finds a LIMIT.
        if self.take("ORDER BY"):
            self._skip_to("", ")", "LIMIT", "OFFSET")
        if self.peek() == "LIMIT":
            self.place = start
            with self.seeing(found.columns):
                order, _ = self._order(found.columns), self.expect("LIMIT")
            found = self._selected(found.columns, sql("FROM {}{} LIMIT {}", found.rows, order, self._whole_number()))
        self.scopes, self._defined = outer
        return found

    def _whole_number(self) -> int:
        if not (digits := self.peek()).isdigit():
            raise self.unknown()
        return int(self.expect(digits))

    def _definition(self) -> None:
        name, _ = self.folded(self.name()), self.expect("AS (")
        self._defined[name] = self.closed(self.query())

    def _intersection(self) -> Relation:
        found = self._select()
        while self.take("INTERSECT DISTINCT", "INTERSECT"):
            found = self._combined(found, "INTERSECT", self._select())
        return found

    def _combined(self, first: Relation, word: str, second: Relation) -> Relation:
        pairs = _in_pairs(first.columns, second.columns)
        pairs = pairs if word == "UNION ALL" else [[*map(normalised, pair)] for pair in pairs]
        columns = [Named(each.name, pair[0]) for each, pair in zip(first.columns, pairs, strict=True)]
        others = listed(sql(f"{{}} AS dq_{next(self.numbers)}", pair[1]) for pair in pairs)
        return self._selected(columns, sql(f"FROM {{}} {word} SELECT {{}} FROM {{}}", first.rows, others, second.rows))

    def _select(self) -> Relation:
        if self.take("("):
            return self.closed(self.query())
        is_distinct = self.expect("SELECT DISTINCT", "SELECT") != "SELECT"
        # The items of SELECT are parsed after the FROM clause, because their types depend on its tables.
        start = self.place
        self._skip_to("FROM", "WHERE", *_ENDS_OF_A_SELECT)
        end_of_items = self.place
        source = self._joined_tables() if self.take("FROM") else Relation(Sql("range(1)"), [])
        with self.seeing(source.columns):
            where = self._where() if self.take("WHERE") else TRUE
            rest, self.place = self.place, start
            items = [each for found in self.several(partial(self._items, source)) for each in found]
            if self.place != end_of_items:
                raise self.unknown()
            self.place = rest
            found = self._grouped(items, source, sql("FROM {} WHERE {}", source.rows, where))
        return self._changed(found, normalised, "SELECT DISTINCT") if is_distinct else found

    def _skip_to(self, *words: str) -> None:
        depth = 0
        while self.peek() and (depth or self.peek() not in words or self.peek(-1) == "."):
            depth += (self.peek() == "(") - (self.peek() == ")")
            if not self.take("IS DISTINCT FROM", "IS NOT DISTINCT FROM"):
                self.place += 1

    def _items(self, source: Relation) -> list[Named]:
        if self.take("*"):
            return [Named(each.name, each.value) for each in source.columns if not each.is_hidden]
        if (self.peek(1), self.peek(2)) == (".", "*"):
            table, _ = self.folded(self.name()), self.expect(". *")
            if found := [Named(each.name, each.value) for each in source.columns if each.table == table]:
                return found
            raise not_on_sail(f"{table}.*")
        start, value = self.place, self.expression()
        is_column = all(token == "." for token in self.tokens[start + 1 : self.place : 2])
        name = self.tokens[self.place - 1].strip("`") if is_column and not isinstance(value, Constant) else ""
        return [Named(self._alias() or name, value)]

    def _alias(self) -> str:
        return self.name() if self.take("AS") or self.peek() not in _NO_ALIASES else ""

    def _grouped(self, items: list[Named], source: Relation, rest: Sql) -> Relation:
        keys: list[Value] = []
        if self.take("GROUP BY"):
            # GROUP BY may name an alias from SELECT, but a column of the same name is preferred.
            self.scopes.insert(-1, items)
            keys = self.several(partial(self._key, items))
            del self.scopes[-2]
        # A floating-point key of GROUP BY is rewritten for Sail, so that -0.0 and 0.0 form one group. SELECT and HAVING
        # must use the same rewritten expression, or Sail would not recognise it as the key. `as_keys` maps each key to
        # that expression.
        as_keys: dict[Sql, Sql] = {form: normalised(key) for key in keys for form in (key, normalised(key))}
        if keys:
            rest = sql("{} GROUP BY {}", rest, listed(dict.fromkeys(as_keys.values())))
        if self.take("HAVING"):
            with self.seeing([*source.columns, *items]):
                rest = sql("{} HAVING {}", rest, truth(self.expression()).rewritten(as_keys.get))
        values = (typed(each.value.type, "{}", each.value.rewritten(as_keys.get)) for each in items)
        return self._selected([Named(each.name, value) for each, value in zip(items, values, strict=True)], rest)

    def _key(self, items: list[Named]) -> Value:
        """Parse a key of GROUP BY or ORDER BY. A number, as in `GROUP BY 1`, is a position in the selected `items`."""
        key = self.expression()
        if not isinstance(key, Constant):
            return key
        if not isinstance(key.given, int) or not 0 < key.given <= len(items):
            raise not_on_sail("a constant as a key", "leave it out")
        return items[key.given - 1].value

    def _order(self, items: list[Named]) -> Sql:
        def sorted_by() -> Sql:
            key, direction = normalised(self._key(items)), self.take("ASC", "DESC") or "ASC"
            nulls = self.take("NULLS FIRST", "NULLS LAST") or ("NULLS FIRST" if direction == "ASC" else "NULLS LAST")
            return sql(f"{{}} {direction} {nulls}", key)

        return sql(" ORDER BY {}", listed(self.several(sorted_by))) if self.take("ORDER BY") else Sql("")

    def window(self) -> Sql:
        self.expect("OVER (")
        keys = self.several(self.expression) if self.take("PARTITION BY") else []
        partition = sql("PARTITION BY {}", listed(map(normalised, keys))) if keys else Sql("")
        return self.closed(sql(" OVER ({}{})", partition, self._order([])))

    def _joined_tables(self) -> Relation:
        found = self._table()
        while word := self.take(",", *_JOINS):
            kind = _JOINS.get(word, "INNER")
            other = self._table()
            columns, on = [*found.columns, *other.columns], TRUE
            if self.take("USING ("):
                columns, on = self._using(self.closed(self.several(self.name)), found, kind, other)
            elif self.take("ON"):
                with self.seeing(columns):
                    on = truth(self.expression())
            rows = sql(f"{{}} {kind} JOIN {{}} ON {{}}", found.rows, other.rows, on)
            found = Relation(rows, found.columns if " " in kind else columns)
        return found

    def _using(self, names: list[str], left: Relation, kind: str, right: Relation) -> tuple[list[Named], Sql]:
        """The result's columns and the join condition for `left JOIN right USING (names)`.

        As in Spark, the columns in `names` come first, and `SELECT *` shows each of them once.
        """
        shared, tests, columns = [], [], [*left.columns, *right.columns]
        for name in names:
            sides = []
            for side in (left, right):
                with self.seeing(side.columns):
                    sides.append(self.column(name))
            tests.append(comparison(sides[0], "=", sides[1]))
            shared.append(Named(name, call("coalesce", sides) if kind == "FULL" else sides[kind == "RIGHT"]))
            columns = [each._replace(is_hidden=True) if each.value in sides else each for each in columns]
        return [*shared, *columns], all_of(*tests)

    def _table(self) -> Relation:
        if self.take("("):
            found, name = self.closed(self.query()), ""
        else:
            parts = self.several(self.name, ".")
            name, whole = parts[-1], ".".join(map(quoted, parts))
            if self.peek() == "(":
                raise not_on_sail(f"the function {name}")
            defined = self._defined.get(self.folded(name)) if len(parts) == 1 else None
            found = defined or self._stored_table(whole)
        found, table = self._changed(found, lambda value: value), self.folded(self._alias() or name)
        return found._replace(columns=[each._replace(table=table) for each in found.columns])

    def _stored_table(self, written: str) -> Relation:
        name, schema = self._find_table(written)
        return Relation(Sql(name), columns_of(schema))

    def _where(self) -> Sql:
        """Parse the condition of WHERE.

        `EXISTS (SELECT ...)` and `IN (SELECT ...)` are accepted only as the whole condition or joined to the rest by
        AND. Sail gives wrong answers for them anywhere else, such as under an OR.
        """
        start, plain, with_queries = self.place, [], []
        while self.place == start or self.take("AND"):
            if test := self._test_with_query():
                with_queries.append(test)
            else:
                plain.append(self.negation())
        if self.peek() == "OR":
            self.place = start
            return truth(self.expression())
        return all_of(*([junction("AND", plain)] if plain else []), *with_queries)

    def _test_with_query(self) -> Sql | None:
        start = self.place
        if self.peek(2 + (self.peek() == "NOT")) == "SELECT" and (word := self.take("EXISTS (", "NOT EXISTS (")):
            self.expect("SELECT * FROM", "SELECT 1 FROM")
            source = self._joined_tables()
            with self.seeing(source.columns):
                where = self._where() if self.take("WHERE") else TRUE
            return self.closed(sql(f"{word}SELECT 1 FROM {{}} WHERE {{}})", source.rows, where))
        if self.peek() not in ("NOT", "!"):
            value = self.compared()
            if self.peek(2 + (self.peek() == "NOT")) in ("SELECT", "WITH") and (word := self.take("IN (", "NOT IN (")):
                return self._is_in_query(value, word, self.closed(self.query()))
        self.place = start
        return None

    def _is_in_query(self, value: Value, word: str, query: Relation) -> Sql:
        tested, member = map(normalised, unified(value, _only_column(query)))
        members = self._selected([Named("", member)], sql("FROM {}", query.rows))
        (member,) = (each.value for each in members.columns)
        found = sql("EXISTS (SELECT 1 FROM {} WHERE {} = {})", members.rows, member, tested)
        if word == "IN (":
            return found
        # `x NOT IN (query)` is true if the query has no rows. Otherwise it is true only if x is not found, x is not
        # NULL, and the query gives no NULL. The SQL below spells that out.
        rows, non_nulls = (sql("(SELECT count({}) FROM {})", each, members.rows) for each in (1, member))
        return sql("NOT {0} AND {1} = {2} AND ({1} = 0 OR {3} IS NOT NULL)", found, rows, non_nulls, tested)

    def primary(self) -> Value:
        if self.peek(1) not in ("SELECT", "WITH") or not self.take("("):
            return super().primary()
        query = self.closed(self.query())
        value = _only_column(query)
        return typed(value.type, "(SELECT {} FROM {})", value, query.rows)


def _only_column(query: Relation) -> Value:
    if len(query.columns) > 1:
        raise not_on_sail("a subquery of several columns", "use a join")
    return query.columns[0].value
