"""The kwarg `row_condition`, which limits a rule to some of the table's rows.

It may be Spark SQL, Great Expectations' text form such as `col("x") > 1`, or one of Great Expectations' condition
objects.
"""

import re
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from airflow_dq_provider.checks.sql import user_sql
from airflow_dq_provider.checks.sql.bounds import Bounds, read_bound
from airflow_dq_provider.checks.sql.columns import DOUBLE, MOMENTS, TIMESTAMP, ColumnType, Kind, Value
from airflow_dq_provider.checks.sql.comparisons import compared
from airflow_dq_provider.checks.sql.guard import ExpressionText
from airflow_dq_provider.checks.sql.patterns import matches
from airflow_dq_provider.checks.sql.row_errors import Refusal
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import FALSE, Sql, all_of, any_of, is_null, present, sql, untrue
from airflow_dq_provider.checks.sql.value_sets import among, is_unparsed
from airflow_dq_provider.common import exact_json
from airflow_dq_provider.common.errors import RuleError

ColumnReference = Annotated[str, BeforeValidator(lambda given: given.get("name") if isinstance(given, dict) else given)]
Operator = Literal["==", "!=", "<", "<=", ">", ">="]


class _Term(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Comparison(_Term):
    type: Literal["comparison"]
    column: ColumnReference
    operator: Literal[Operator, "IN", "NOT_IN"]
    parameter: Any

    @model_validator(mode="after")
    def _parameter_fits_operator(self) -> "Comparison":
        if self.parameter is None or isinstance(self.parameter, list) != self.operator.endswith("IN"):
            raise ValueError("parameter should be a list for IN and NOT_IN, and one value otherwise")
        return self

    def test(self, table: Table) -> Sql:
        column, given = table.column(self.column), self.parameter
        is_number = not isinstance(given, str | bool | list)
        if self.operator[0] in "<>":
            try:
                bound, strict = read_bound(given), "=" not in self.operator
            except ValueError as error:
                raise RuleError(f"row_condition: the value for {column.label} {error}; or use Spark SQL") from None
            bounds = Bounds(bound, None, strict) if ">" in self.operator else Bounds(None, bound, strict_high=strict)
            unreadable = _has_unknown_format(column, [TIMESTAMP if bounds.are_dates else DOUBLE])
            return _refusing_unreadable(unreadable, bounds.test(column, table.zone))
        if column.kind is Kind.TEXT and is_number:
            is_equal = Bounds(read_bound(given), read_bound(given)).test(column, table.zone)
        else:
            is_equal = among(column, given if isinstance(given, list) else [given], table.zone)
        return is_equal if self.operator in ("==", "IN") else all_of(present(column), untrue(is_equal))


class ColumnComparison(_Term):
    type: Literal["column_comparison"]
    column: ColumnReference
    operator: Operator
    other_column: ColumnReference

    def test(self, table: Table) -> Sql:
        a, b = table.column(self.column), table.column(self.other_column)
        test = compared(a, self.operator.replace("==", "="), b)
        if self.operator[0] not in "<>":
            return test
        kinds = {a.kind, b.kind}
        if kinds == {Kind.TEXT}:
            unreadable = [_has_unknown_format(each, [DOUBLE, TIMESTAMP]) for each in (a, b)]
            return _refusing_unreadable(any_of(*unreadable, all_of(is_unparsed(a), is_unparsed(b))), test)
        wanted = [DOUBLE if kinds.isdisjoint(MOMENTS) else TIMESTAMP]
        return _refusing_unreadable(any_of(_has_unknown_format(a, wanted), _has_unknown_format(b, wanted)), test)


def _has_unknown_format(value: Value, types: list[ColumnType]) -> Sql:
    """The SQL test for text that has a digit but parses as none of `types`, such as the date 12/31/2023.

    Such text probably is a number or date in another format, so a condition cannot safely compare it. Text without a
    digit is taken for a stray word, which simply does not meet the condition.
    """
    return all_of(is_unparsed(value, types), matches(value, r"\d")) if value.kind is Kind.TEXT else FALSE


def _refusing_unreadable(unreadable: Sql, test: Sql) -> Sql:
    """A row condition's `test`, made to raise an error on the rows for which `unreadable` is true.

    Treating those rows as not meeting the condition would let them pass unchecked.
    """
    return test if unreadable is FALSE else sql("IF({}, {}, {})", unreadable, Refusal.DQ_TEXT_WITHOUT_ORDER.test, test)


class Nullity(_Term):
    type: Literal["nullity"]
    column: ColumnReference
    is_null: bool

    def test(self, table: Table) -> Sql:
        return (is_null if self.is_null else present)(table.column(self.column))


class Junction(_Term):
    type: Literal["and", "or"]
    conditions: list["Condition"] = Field(min_length=1)

    def test(self, table: Table) -> Sql:
        return (all_of if self.type == "and" else any_of)(*(term.test(table) for term in self.conditions))


class SparkSql(_Term):
    type: Literal["pass_through"]
    sql: ExpressionText = Field(validation_alias=AliasChoices("sql", "pass_through_filter"))

    def test(self, table: Table) -> Sql:
        return user_sql.expression(self.sql, "row_condition", table)


Condition = Annotated[Comparison | ColumnComparison | Nullity | Junction | SparkSql, Field(discriminator="type")]

_TEXT = r"""(?:"[^"]*"|'[^']*')"""
_GX_TERM = re.compile(
    rf"""\s*(?P<bracket>\()?\s*col\(\s*(?P<column>{_TEXT})\s*\)\s*
    (?:\.(?P<nullity>(?:is)?notnull|isnull)\(\)
      |(?P<operator>[=!<>]=|[<>])\s*(?:date\(\s*(?P<date>{_TEXT})\s*\)|(?P<text>{_TEXT})|(?P<bare>[-+.\w]+)))
    \s*(?(bracket)\))\s*(?P<then>&|\||and\b|or\b|$)""",
    re.VERBOSE | re.IGNORECASE,
)


def _from_text(condition: Any) -> Any:
    if not isinstance(condition, str):
        return condition
    if not re.match(r"[\s(]*col\(", condition, re.IGNORECASE):
        return {"type": "pass_through", "sql": condition} if condition.strip() else None
    alternatives: list[list[dict[str, Any]]] = [[]]
    position = 0
    while found := _GX_TERM.match(condition, position):
        alternatives[-1].append(_gx_term(found))
        if not found["then"]:
            return {"type": "or", "conditions": [{"type": "and", "conditions": terms} for terms in alternatives]}
        if found["then"].lower() in ("|", "or"):
            alternatives.append([])
        position = found.end()
    raise ValueError(f'cannot be read from character {position + 1}; write terms such as col("x") > 1, or Spark SQL')


def _gx_term(found: re.Match[str]) -> dict[str, Any]:
    column = found["column"][1:-1]
    if found["nullity"]:
        return {"type": "nullity", "column": column, "is_null": found["nullity"].lower() == "isnull"}
    if bare := (found["bare"] or "").lower():
        parameter = bare == "true" if bare in ("true", "false") else exact_json.plain(read_bound(bare))
    else:
        parameter = (found["date"] or found["text"])[1:-1]
    return {"type": "comparison", "column": column, "operator": found["operator"], "parameter": parameter}


RowCondition = Annotated[Condition | None, BeforeValidator(_from_text)]
