"""Preparing the SQL and the pyspark Columns that users write for the engine in use, Spark or Sail."""

from collections.abc import Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from airflow_dq_provider.checks.sql import dialect
from airflow_dq_provider.checks.sql.clock import stopped_at
from airflow_dq_provider.checks.sql.columns import Value
from airflow_dq_provider.checks.sql.computed import Custom, Expression, Term
from airflow_dq_provider.checks.sql.elements import as_one_value
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import Sql, quoted
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.settings.settings import Settings

if TYPE_CHECKING:
    from pyspark.sql import Column
    from pyspark.sql.types import StructType

_INFIX = ("and", "or", "+", "-", "*", "/", "%", "==", "=", "!=", "<", "<=", ">", ">=", "<=>")


def expression(text: str, key: str, table: Table, *where: Sql, values: Sequence[Value] = ()) -> Expression:
    """Wrap `text`, a SQL expression that a user wrote in a rule, so that a check can use it in its own SQL.

    It is evaluated only on the rows that pass the SQL test `where`, if that is given. `key` names the kwarg that holds
    `text`, for error messages.
    """
    try:
        source = for_engine(text, table.exact_schema or table.schema, table.settings, values)
    except RuleError as error:
        raise RuleError(f"{key}: {error}") from None
    return Expression(args=where, source=source, key=key)


def term(text: str, key: str, table: Table, where: Sql) -> Value | Term:
    """The SQL for a kwarg, such as `order_by`, that may hold either a column's name or a SQL expression.

    An expression may give any type, and is evaluated only on the rows where `where` is true.
    """
    if table.find(text):
        return as_one_value(table.column(text))
    return Term(args=(where,), source=expression(text, key, table).source, key=key)


def custom(column: "Column", identity: str, table: Table, values: Sequence[Value], *where: Sql) -> Custom | Expression:
    """The SQL node for a pyspark Column that a user's own check built from the columns `values`.

    It is evaluated only on the rows for which `where` is true. On Sail, the Column is turned into SQL text and
    rewritten like any other SQL of a user's.
    """
    if not dialect.on_sail():
        return Custom(args=where, identity=identity, build=lambda: column)
    text = _as_sql(column._expr)
    for value in values:
        text = text.replace(f"({value.text}\n)", quoted(value.text))
    return expression(text, "the check's logic", table, *where, values=[each for each in values if each.args])


def for_engine(text: str, schema: "StructType", settings: Settings, values: Sequence[Value] = ()) -> str:
    """A user's SQL expression in the form for the run's engine: unchanged for Spark, and rewritten for Sail.

    RuleError is raised if Sail cannot give Spark's answer. The text may use the columns of `schema`. `values` are
    further inputs, such as nested fields that a user's own check looked up. The text refers to each of those as if it
    were a column whose name is that value's SQL.
    """
    if not dialect.on_sail():
        return text
    from airflow_dq_provider.checks.sql.sail.expressions import ExpressionReader, Named, columns_of

    names = [*columns_of(schema), *(Named(each.text, each) for each in values)]
    reader = ExpressionReader(stopped_at(datetime.now(UTC), text, schema.names), settings, names)
    return reader.whole(reader.expression)


def filter_for_engine(text: str, schema: "StructType", settings: Settings) -> str:
    """A source's SQL filter, in the form for the run's engine.

    On Sail, a filter with a lambda or a decimal column is kept out of the file reader. The reader fails on a lambda,
    and can wrongly skip rows by a file's statistics for decimals.
    """
    written = for_engine(text, schema, settings)
    has_decimal = any("decimal" in each.dataType.simpleString() and quoted(each.name) in written for each in schema)
    return dialect.above_the_scan(written) if dialect.on_sail() and (has_decimal or " -> " in written) else written


def _as_sql(node: Any) -> str:
    """Turn a pyspark Column into SQL text. `node` is the tree of objects that Spark Connect keeps in the Column."""
    match type(node).__name__:
        case "ColumnReference":
            return str(node.name() if "`" in node.name() else ".".join(map(quoted, node.name().split("."))))
        case "LiteralExpression":
            return _as_literal(node)
        case "SQLExpression":
            return f"({node._expr}\n)"
        case "ColumnAlias":
            return _as_sql(node._child)
        case "UnresolvedExtractValue":
            return f"{_as_sql(node._child)}[{_as_sql(node._extraction)}]"
        case "CastExpression":
            target = node._data_type if isinstance(node._data_type, str) else node._data_type.simpleString()
            return f"{'try_cast' if node._eval_mode == 'try' else 'CAST'}({_as_sql(node._expr)} AS {target})"
        case "CaseWhen":
            branches = "".join(f"WHEN {_as_sql(test)} THEN {_as_sql(value)} " for test, value in node._branches)
            return f"CASE {branches}ELSE {'NULL' if node._else_value is None else _as_sql(node._else_value)} END"
        case "UnresolvedStar":
            return "*"
        case "UnresolvedFunction":
            name, arguments = node._name, [*map(_as_sql, node._args)]
            if name == "in":
                return f"({arguments[0]} IN ({', '.join(arguments[1:])}))"
            call = f"{name}({'DISTINCT ' * node._is_distinct}{', '.join(arguments)})"
            return f"({f' {name} '.join(arguments) if name in _INFIX else call})"
    raise dialect.not_on_sail("a UDF, a lambda or a window in a check of your own")


def _as_literal(node: Any) -> str:
    value, type_name = node._value, node._dataType.simpleString()
    # Spark Connect's client holds a date as days since 1970, and a timestamp as microseconds since 1970.
    if type_name in ("date", "timestamp"):
        return f"(DATE '1970-01-01' + {value})" if type_name == "date" else f"timestamp_micros({value})"
    if isinstance(value, str):
        return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
    if isinstance(value, Decimal):
        return f"{value:f}BD"
    if isinstance(value, float):
        return f"CAST('{value!r}' AS DOUBLE)"
    if value is None or type_name in ("boolean", "int", "bigint"):
        return "NULL" if value is None else str(value)
    raise dialect.not_on_sail(f"a constant of the type {type_name}")
