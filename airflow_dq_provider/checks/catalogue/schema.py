"""Columns and their types. These read no rows."""

import re
from decimal import Decimal
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from airflow_dq_provider.checks.base import CheckConfig, Conditional, Evaluation, Outcome, Ranged, judged
from airflow_dq_provider.checks.bounds import Bounds
from airflow_dq_provider.checks.registry import register_check_config
from airflow_dq_provider.checks.table import Table
from airflow_dq_provider.model.errors import RuleError

_TYPE_NAME_REMEDY = "name a class of pyspark.sql.types, such as IntegerType or NumericType"
_SQL_SYNONYMS = {"integer": "int", "long": "bigint", "short": "smallint", "byte": "tinyint", "real": "float"}
_SQL_SYNONYMS |= {"numeric": "decimal", "dec": "decimal", "timestamp_ltz": "timestamp"}


def _class_name(name: str) -> str:
    if not name.endswith("Type"):
        raise ValueError(_TYPE_NAME_REMEDY)
    return name


class SchemaCheck(CheckConfig):
    def judge(self, table: Table) -> Outcome:
        raise NotImplementedError

    def evaluate(self, table: Table) -> Evaluation:
        yield ()
        return self.judge(table)


@register_check_config("expect_column_to_exist")
class ColumnExists(SchemaCheck):
    """The column is there, at `column_index` (from 0) if that is given."""

    column: str
    column_index: Annotated[int, Field(ge=0)] | None = None

    def judge(self, table: Table) -> Outcome:
        if not (steps := table.find(self.column)):
            return Outcome(False, f"there is no column {self.column!r}{table.missing_column_hint}")
        index = table.column_names.index(steps[0].name)
        return Outcome(self.column_index in (None, index), f"it is at index {index}, not {self.column_index}")


@register_check_config("expect_table_column_count_to_be_between")
class ColumnCountBetween(Ranged, SchemaCheck):
    """The number of columns is in a range. A struct is one column."""

    def judge(self, table: Table) -> Outcome:
        return judged(len(table.column_names), self.bounds, table)


@register_check_config("expect_table_column_count_to_equal")
class ColumnCountEqual(SchemaCheck):
    """There are exactly this many columns."""

    value: int = Field(ge=0)

    def judge(self, table: Table) -> Outcome:
        return judged(len(table.column_names), Bounds(Decimal(self.value), Decimal(self.value)), table)


@register_check_config("expect_table_columns_to_match_ordered_list")
class ColumnsInOrder(SchemaCheck):
    """The columns are exactly these, in this order."""

    column_list: list[str] = Field(min_length=1)

    def judge(self, table: Table) -> Outcome:
        faults = _name_faults(table, self.column_list, exact=True, ordered=True)
        return Outcome(not faults, "; ".join(faults), table.column_names)


@register_check_config("expect_table_columns_to_match_set")
class ColumnsInSet(SchemaCheck):
    """These columns are there, and with `exact_match` no others."""

    column_set: list[str] = Field(min_length=1)
    exact_match: bool = True

    def judge(self, table: Table) -> Outcome:
        faults = _name_faults(table, self.column_set, exact=self.exact_match, ordered=False)
        return Outcome(not faults, "; ".join(faults), sorted(table.column_names))


@register_check_config("expect_table_schema_to_match")
class SchemaMatches(SchemaCheck):
    """`columns` maps each name to its SQL type, such as `bigint`, `decimal(10,2)` or `array<string>`."""

    columns: dict[str, str] = Field(min_length=1)
    exact_match: bool = True
    ordered: bool = False

    def judge(self, table: Table) -> Outcome:
        faults = _name_faults(table, list(self.columns), exact=self.exact_match, ordered=self.ordered)
        observed = {field.name: field.dataType.simpleString() for field in table.schema}
        actual = {table.folded(name): type_name for name, type_name in observed.items()}
        for name, wanted in self.columns.items():
            found = actual.get(table.folded(name))
            # A bare `decimal` or `array` stands for any of its kind.
            if found and _canonical(wanted) not in (_canonical(found), re.split("[(<]", found)[0]):
                faults.append(f"{name} is {found}, not {wanted}")
        return Outcome(not faults, "; ".join(faults), observed)


class TypeCheck(SchemaCheck):
    column: str

    def judge_type(self, table: Table, names: list[str] | None) -> Outcome:
        from pyspark.sql import types

        actual = table.steps_to(self.column)[-1].dataType
        found: list[Any] = [getattr(types, name, None) for name in names or ()]
        classes = tuple(each for each in found if isinstance(each, type) and issubclass(each, types.DataType))
        if names is not None and not classes:
            raise RuleError(f"unknown type {', '.join(names)}; {_TYPE_NAME_REMEDY}")
        observed = type(actual).__name__
        message = f"the type is {observed}, not {' or '.join(names or ())}"
        return Outcome(names is None or isinstance(actual, classes), message, observed)


@register_check_config("expect_column_type_to_be")
class ColumnTypeIs(TypeCheck):
    """The column's type is this class of `pyspark.sql.types`, or derives from it."""

    type_: Annotated[str, AfterValidator(_class_name)]

    def judge(self, table: Table) -> Outcome:
        return self.judge_type(table, [self.type_])


class TakesRowKwargs(Conditional):
    """GX gives its type checks the kwargs of a row check, which mean nothing where a column has one type."""

    mostly: float = Field(1.0, ge=0, le=1)


@register_check_config("expect_column_values_to_be_of_type")
class ValuesOfType(ColumnTypeIs, TakesRowKwargs):
    """The same as `expect_column_type_to_be`."""


@register_check_config("expect_column_values_to_be_in_type_list")
class ValuesInTypeList(TypeCheck, TakesRowKwargs):
    """The column's type is one of these classes. Names of other systems' types are passed over."""

    type_list: list[str] | None = None

    def judge(self, table: Table) -> Outcome:
        return self.judge_type(table, self.type_list)


def _name_faults(table: Table, names: list[str], *, exact: bool, ordered: bool) -> list[str]:
    wanted, actual = [*map(table.folded, names)], [*map(table.folded, table.column_names)]
    missing = [name for name in names if table.folded(name) not in actual]
    extra = [name for name in table.column_names if exact and table.folded(name) not in wanted]
    faults = [f"{fault}: {', '.join(found)}" for fault, found in (("missing", missing), ("extra", extra)) if found]
    if ordered and not faults and [name for name in actual if name in wanted] != wanted:
        faults.append(f"the order is {', '.join(table.column_names)}")
    return faults


def _canonical(type_name: str) -> str:
    bare = re.sub(r"[\s`]", "", type_name.lower())
    return re.sub(r"\w+\b(?!:)", lambda word: _SQL_SYNONYMS.get(word[0], word[0]), bare)
