"""Checks on a table's columns and their types. In a table of several files, they must hold for every file."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Annotated, Any, ClassVar
from urllib.parse import unquote

from pydantic import AfterValidator, Field

from airflow_dq_provider.checks.base import CheckConfig, Conditional, Evaluation, Outcome, Ranged, judged
from airflow_dq_provider.checks.registry import register_check_config
from airflow_dq_provider.checks.sql.bounds import Bounds
from airflow_dq_provider.checks.sql.table import Detail, FileSchema, Table
from airflow_dq_provider.checks.sql.type_names import declared_type, is_named
from airflow_dq_provider.common.errors import RuleError

_TYPE_NAME_REMEDY = "name a class of pyspark.sql.types, such as IntegerType or NumericType"
_LIKE_A_NAME = re.compile(r"[^\W\d][\w ]*")


def _class_name(name: str) -> str:
    if not name.endswith("Type"):
        raise ValueError(_TYPE_NAME_REMEDY)
    return name


class SchemaCheck(CheckConfig):
    needs: ClassVar[Detail] = Detail.NAMES

    def judge(self, table: Table) -> Outcome:
        raise NotImplementedError

    def evaluate(self, table: Table) -> Evaluation:
        yield ()
        if not table.file_schemas or not (groups := table.file_schemas(self.needs)):
            return self.judge(table)
        outcomes = self._judge_files(table, groups)
        failures = [(group, outcome) for group, outcome in zip(groups, outcomes, strict=True) if not outcome.success]
        if not failures or sum(len(group.files) for group in groups) == 1:
            return outcomes[0]
        group, outcome = failures[0]
        if self.needs is Detail.TYPES and len(failures) == len(groups):
            # One text file can widen a column's type for all, so look for a file that fails by itself.
            alone = table.file_schemas(Detail.TYPES_OF_EACH_ALONE)
            blamed = [pair for pair in zip(alone, self._judge_files(table, alone), strict=True) if not pair[1].success]
            group, outcome = next((pair for pair in blamed if pair[1] == outcome), (blamed or failures)[0])
        return replace(outcome, message=f"in {unquote(group.files[0])}, {outcome.message}")

    def _judge_files(self, table: Table, groups: Sequence[FileSchema]) -> list[Outcome]:
        """The outcome for each group of files.

        A group that the rule cannot judge fails; if none can be judged, this raises.
        """
        outcomes, errors = [], []
        for group in groups:
            try:
                outcomes.append(self.judge(replace(table, schema=group.schema)))
            except RuleError as error:
                outcomes.append(Outcome(False, str(error)))
                errors.append(error)
        if errors and len(errors) == len(groups):
            raise errors[0]
        return outcomes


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
        return judged(len(table.column_names), Bounds.exactly(self.value), table)


@register_check_config("expect_table_columns_to_match_ordered_list")
class ColumnsInOrder(SchemaCheck):
    """The columns are exactly these, in this order."""

    column_list: list[str] = Field(min_length=1)

    def judge(self, table: Table) -> Outcome:
        faults = _name_faults(table, self.column_list, exact=True, ordered=True)
        return Outcome(not faults, "; ".join(faults), _shown_names(table, self.column_list))


@register_check_config("expect_table_columns_to_match_set")
class ColumnsInSet(SchemaCheck):
    """These columns are there, and with `exact_match` no others."""

    column_set: list[str] = Field(min_length=1)
    exact_match: bool = True

    def judge(self, table: Table) -> Outcome:
        faults = _name_faults(table, self.column_set, exact=self.exact_match, ordered=False)
        return Outcome(not faults, "; ".join(faults), sorted(_shown_names(table, self.column_set)))


@register_check_config("expect_table_schema_to_match")
class SchemaMatches(SchemaCheck):
    """`columns` maps each name to its SQL type, such as `bigint`, `decimal(10,2)` or `array<string>`."""

    columns: dict[str, str] = Field(min_length=1)
    exact_match: bool = True
    ordered: bool = False

    needs = Detail.TYPES

    def judge(self, table: Table) -> Outcome:
        faults = _name_faults(table, list(self.columns), exact=self.exact_match, ordered=self.ordered)
        actual = {table.folded(field.name): field for field in table.schema}
        for name, wanted in self.columns.items():
            found = actual.get(table.folded(name))
            # Spark reads VARCHAR(30) as a string, so a rule may name either type for such a column.
            if found and not any(
                is_named(wanted, each) for each in (declared_type([found]), found.dataType.simpleString())
            ):
                faults.append(f"{name} is {declared_type([found])}, not {wanted}")
        types = (declared_type([field]) for field in table.schema)
        return Outcome(not faults, "; ".join(faults), dict(zip(_shown_names(table, self.columns), types, strict=True)))


class TypeCheck(SchemaCheck):
    column: str

    needs = Detail.TYPES

    def judge_type(self, table: Table, names: list[str] | None) -> Outcome:
        from pyspark.sql import types

        steps = table.steps_to(self.column)
        actual = steps[-1].dataType
        padding = {"char": types.CharType, "varchar": types.VarcharType}.get(declared_type(steps).partition("(")[0])
        found: list[Any] = [getattr(types, name, None) for name in names or ()]
        classes = tuple(each for each in found if isinstance(each, type) and issubclass(each, types.DataType))
        if names is not None and not classes:
            raise RuleError(f"unknown type {', '.join(names)}; {_TYPE_NAME_REMEDY}")
        observed = type(actual).__name__
        message = f"the type is {observed}, not {' or '.join(names or ())}"
        return Outcome(names is None or isinstance(actual, classes) or padding in classes, message, observed)


@register_check_config("expect_column_type_to_be")
class ColumnTypeIs(TypeCheck):
    """The column's type is this class of `pyspark.sql.types`, or derives from it."""

    type_: Annotated[str, AfterValidator(_class_name)]

    def judge(self, table: Table) -> Outcome:
        return self.judge_type(table, [self.type_])


class TakesRowKwargs(Conditional):
    """Accepts and ignores the kwargs of a row check, which Great Expectations also allows on its type checks."""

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
    shown = _shown_names(table, names)
    missing = [name for name in names if table.folded(name) not in actual]
    extra = [label for name, label in zip(actual, shown, strict=True) if exact and name not in wanted]
    faults = [f"{fault}: {', '.join(found)}" for fault, found in (("missing", missing), ("extra", extra)) if found]
    if ordered and not faults and [name for name in actual if name in wanted] != wanted:
        faults.append(f"the order is {', '.join(shown)}")
    if missing and shown != table.column_names:
        faults.append("the first line may be a row of data, so it is not shown; check that the file has its header")
    return faults


def _shown_names(table: Table, expected: Collection[str]) -> list[str]:
    """The column names that a result may show.

    A CSV file that lost its header has cells of data as its names. Unless enough names are among those that the rule
    expects, the other names are therefore replaced by their positions.
    """
    names, wanted = table.column_names, set(map(table.folded, expected))
    found = len(wanted.intersection(map(table.folded, names)))
    # One matching name can be chance, as when a cell of data holds the word "email".
    is_header = 2 * found >= len(wanted) and (found > 1 or all(map(_LIKE_A_NAME.fullmatch, names)))
    if is_header or not table.names_may_be_cells:
        return names
    return [name if table.folded(name) in wanted else f"(column {place})" for place, name in enumerate(names, 1)]
